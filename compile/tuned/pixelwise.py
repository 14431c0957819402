"""The operators that only move, add, compare or look up values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.graph import Shape
from posefab.compile.ops.add import Add
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.fork import Fork
from posefab.compile.ops.pick import Pick
from posefab.compile.ops.pool import MaxPool
from posefab.compile.ops.table import Table
from posefab.compile.ops.upsample import Upsample
from posefab.compile.tuned import Kernel, storage, tune
from posefab.compile.tuned.jit import jit, read_only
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
