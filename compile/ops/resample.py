"""Weighted sums of whole rows or columns: pads, crops, averages and interpolation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from posefab.compile.fixed import Format, nearest, signed_bits, trailing_zeros
from posefab.compile.graph import Op, Precision, Shape, Unsupported
from posefab.compile.lazy import Tensor, torch
from posefab.compile.onnx_node import Map, OnnxNode
from posefab.compile.ops.upsample import Upsample
from posefab.runtime.stream import Array

WEIGHT_BITS = 14
MAX_WEIGHTS = 2**20
_FURTHEST_SHIFT = 46  # no sum reaches half of 2**46


@dataclass(frozen=True, eq=False)
class Resample(Op):
    """Output line `i` is `sum(weights[i, t] * line[starts[i] + t]) / 2**shift`.

    Lines are rows if `axis` is 0 and columns if it is 1. `starts` never falls, and no weight is
    negative.
    """

    axis: int
    starts: Array
    weights: Array
    shift: int = 0

    @property
    def taps(self) -> int:
        return int(self.weights.shape[1])

    @property
    def copies(self) -> bool:
        return bool(np.isin(self.weights, (0, 1)).all() and self.weights.sum(axis=1).max() <= 1)

    def sum_bits(self, source: Format) -> int:
        """The width of a sum, with the half that rounds it."""
        bound = int(self.weights.sum(axis=1).max()) * source.magnitude + (1 << max(self.shift, 0))
        return signed_bits(-bound, bound)

    def program(self, lines: int) -> tuple[Array, Array]:
        """The steps of a kernel that holds the last `taps` lines, and its distinct weights.

        A step of 0 takes a line. Any other gives a line, with that row of the weights.
        """
        patterns, rows = np.unique(self.weights, axis=0, return_inverse=True)
        steps = np.zeros(lines + len(self.starts), np.int64)
        steps[self.starts + self.taps + np.arange(len(self.starts))] = rows.ravel() + 1
        return steps, np.pad(patterns, ((1, 0), (0, 0)))

    def shape(self, *inputs: Shape) -> Shape:
        if self.starts[-1] + self.taps > inputs[0][self.axis]:
            raise Unsupported(f"it reaches beyond its {inputs[0]} input")
        return inputs[0]._replace(**{Shape._fields[self.axis]: len(self.starts)})

    def evaluate(self, *inputs: Tensor) -> Tensor:
        x = inputs[0].double() if self.weights.dtype.kind == "i" else inputs[0]
        starts, weights = torch.tensor(self.starts, device=x.device), x.new_tensor(self.weights)
        windows = x.unfold(2 + self.axis, self.taps, 1).index_select(2 + self.axis, starts)
        sums = (windows * (weights if self.axis else weights[:, None])).sum(dim=-1)
        return sums.mul_(2.0**-self.shift)

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        exponent = math.frexp(self.weights.max())[1] - WEIGHT_BITS
        weights = nearest(np.ldexp(self.weights, -exponent))
        spare = int(trailing_zeros(weights.reshape(1, -1))[0])
        shift = precision.output.exponent - precision.inputs[0].exponent - exponent - spare
        shift = min(max(shift, -precision.output.bits), _FURTHEST_SHIFT)
        return replace(self, weights=weights >> spare, shift=shift), precision.output

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return inputs[0]


class Lines(NamedTuple):
    """For each line of a result, the input lines that it sums and their weights: [lines, terms].

    A place outside the map stands for zeros.
    """

    places: Array
    weights: Array

    @classmethod
    def copied(cls, places: Array) -> Lines:
        return cls(places[:, None], np.ones((len(places), 1)))

    def repeats(self, size: int) -> int:
        """How often each of `size` lines comes in a row, if nothing else happens. Else zero."""
        times = len(self.places) // size
        plain = np.array_equal(self.places, np.arange(size).repeat(times)[:, None])
        return times if plain and (self.weights == 1).all() else 0

    def banded(self, axis: int, size: int) -> Resample:
        live = (self.weights != 0) & (self.places >= 0) & (self.places < size)
        ends = np.maximum.accumulate(np.where(live, self.places, -1).max(axis=1)) + 1
        taps = max(1, int((ends - np.where(live, self.places, size).min(axis=1)).max()))
        if len(ends) * taps > MAX_WEIGHTS:
            raise Unsupported(f"it needs more than {MAX_WEIGHTS} weights", "Use a smaller map.")
        starts, weights = np.maximum(ends - taps, 0), np.zeros((len(ends), taps))
        lines = live.nonzero()[0]
        np.add.at(weights, (lines, self.places[live] - starts[lines]), self.weights[live])
        return Resample(axis, starts, weights)


def resampled(node: OnnxNode, source: Map, rows: Lines, columns: Lines) -> Map:
    """Emit the fewest and cheapest nodes that give these rows and columns."""
    lines, shape = (rows, columns), source.shape
    down, across = times = rows.repeats(shape.height), columns.repeats(shape.width)
    # Rows are stored whole, so they are worked on where they are shortest.
    order = (1, 0) if len(columns.places) < shape.width else (0, 1)
    ops: list[Op] = [lines[axis].banded(axis, shape[axis]) for axis in order if not times[axis]]
    if max(times) > 1:
        ops.append(Upsample((down or 1, across or 1)))
    for op in ops:
        source = node.emit(op, source, suffix="" if op is ops[-1] else ".lines")
    return source
