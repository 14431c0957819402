"""The operators that move, add, multiply, compare or look up values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.graph import Shape
from posefab.compile.ops.add import Add
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.fork import Fork
from posefab.compile.ops.multiply import Multiply
from posefab.compile.ops.pick import Pick
from posefab.compile.ops.pool import MaxPool
from posefab.compile.ops.resample import Resample
from posefab.compile.ops.table import Table
from posefab.compile.ops.upsample import Upsample
from posefab.compile.tuned import Kernel, storage, tune
from posefab.compile.tuned.jit import inlined, jit, read_only
from posefab.runtime.stream import Array


@tune.register
def _tune_fork(op: Fork, inputs: Sequence[Format], output: Format) -> Kernel:
    return lambda x: x


@tune.register
def _tune_upsample(op: Upsample, inputs: Sequence[Format], output: Format) -> Kernel:
    return lambda x: x.repeat(op.factors[1], axis=2).repeat(op.factors[0], axis=1)


@tune.register
def _tune_pick(op: Pick, inputs: Sequence[Format], output: Format) -> Kernel:
    if op.among.size == 1:
        return lambda x: x[..., op.among[0, 0], None].copy()
    return lambda x: reduce(np.maximum, (x.take(column, axis=3) for column in op.among.T))


@tune.register
def _tune_max_pool(op: MaxPool, inputs: Sequence[Format], output: Format) -> Kernel:
    window = op.window
    sides = [(0, 0), *zip(window.before, window.after, strict=True), (0, 0)]

    def pool(x: Array) -> Array:
        shape = window.shape(Shape(*x.shape[1:]), x.shape[3])
        x = np.pad(x, sides, constant_values=output.lowest) if window.padded else x
        for axis in (0, 1):
            starts = range(0, window.extent(axis), window.dilation[axis])
            lines = (x.swapaxes(0, 1 + axis)[at :: window.stride[axis]] for at in starts)
            x = reduce(np.maximum, (line[: shape[axis]] for line in lines)).swapaxes(0, 1 + axis)
        return np.ascontiguousarray(x)

    return pool


@tune.register
def _tune_table(op: Table, inputs: Sequence[Format], output: Format) -> Kernel:
    values = op.values.astype(storage(output))

    def look_up(x: Array) -> Array:
        result = np.empty(x.shape, values.dtype)
        _look_up(_flat(x), values, op.first, result.reshape(-1))
        return result

    return look_up


@tune.register
def _tune_add(op: Add, inputs: Sequence[Format], output: Format) -> Kernel | None:
    return _weighted_sum((1, -1 if op.subtract else 1), op.shifts, inputs, output)


@tune.register
def _tune_concat(op: Concat, inputs: Sequence[Format], output: Format) -> Kernel | None:
    a, b = (
        _weighted_sum((1, 0), (shift, shift), (source, source), output)
        for shift, source in zip(op.shifts, inputs, strict=True)
    )
    return (lambda x, y: np.concatenate([a(x, x), b(y, y)], axis=3)) if a and b else None


@tune.register
def _tune_multiply(op: Multiply, inputs: Sequence[Format], output: Format) -> Kernel:
    def multiply(a: Array, b: Array) -> Array:
        result = np.empty(a.shape, storage(output))
        _multiply(_flat(a), _flat(b), _rounding(op.shift, output), result.reshape(-1))
        return result

    return multiply


@tune.register
def _tune_resample(op: Resample, inputs: Sequence[Format], output: Format) -> Kernel:
    starts, weights = (np.array(part, np.int64, order="C") for part in (op.starts, op.weights))

    def resample(x: Array) -> Array:
        result = np.empty((len(x), *op.shape(Shape(*x.shape[1:]))), storage(output))
        outer, inner = math.prod(x.shape[: 1 + op.axis]), math.prod(x.shape[2 + op.axis :])
        lines, results = read_only(x.reshape(outer, -1, inner)), result.reshape(outer, -1, inner)
        sums = np.empty(inner, np.int64)
        _resample(lines, starts, weights, _rounding(op.shift, output), sums, results)
        return result

    return resample


def _rounding(shift: int, output: Format) -> tuple[int, ...]:
    return max(-shift, 0), 1 << max(shift, 0) >> 1, max(shift, 0), output.lowest, output.highest


def _weighted_sum(
    signs: Sequence[int], shifts: Sequence[int], inputs: Sequence[Format], output: Format
) -> Kernel | None:
    shift, kind = max(0, *shifts), storage(output)
    gains = [sign << (shift - own) for sign, own in zip(signs, shifts, strict=True)]
    reach = sum(abs(gain) * source.magnitude for gain, source in zip(gains, inputs, strict=True))
    if reach + (1 << shift) >= 2**31:
        return None
    numbers = tuple(map(np.int32, (*gains, 1 << shift >> 1, shift, output.lowest, output.highest)))

    def add(a: Array, b: Array) -> Array:
        result = np.empty(a.shape, kind)
        _add(_flat(a), _flat(b), numbers, result.reshape(-1).view(f"u{kind.itemsize}"))
        return result

    return add


def _flat(x: Array) -> Array:
    return read_only(x.reshape(-1))


@jit
def _look_up(x: Array, values: Array, first: int, result: Array) -> None:
    for i in range(len(x)):
        result[i] = values[min(np.uint64(x[i] - first), np.uint64(len(values) - 1))]


@jit
def _add(a: Array, b: Array, numbers: Any, result: Array) -> None:
    gain_a, gain_b, half, shift, lowest, highest = numbers
    for i in range(len(result)):
        total = np.int32(np.int32(a[i] * gain_a + b[i] * gain_b + half) >> (shift & 31))
        result[i] = min(max(total, lowest), highest)


@jit
def _multiply(a: Array, b: Array, rounding: Any, result: Array) -> None:
    for i in range(len(result)):
        result[i] = _rounded(np.int64(a[i]) * np.int64(b[i]), rounding)


@jit
def _resample(
    lines: Array, starts: Array, weights: Array, rounding: Any, sums: Array, result: Array
) -> None:
    for n, place in np.ndindex(result.shape[:2]):
        for i in range(len(sums)):
            sums[i] = 0
        for tap in range(weights.shape[1]):
            line, weight = lines[n, starts[place] + tap], weights[place, tap]
            for i in range(len(sums)):
                sums[i] += weight * np.int64(line[i])
        for i in range(len(sums)):
            result[n, place, i] = _rounded(sums[i], rounding)


@inlined
def _rounded(total: Any, rounding: Any) -> Any:
    up, half, down, lowest, highest = rounding
    return min(max((total << up) + half >> down, lowest), highest)
