"""Two maps side by side along the channels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.graph import Op, Precision, Shape, Unsupported
from posefab.compile.lazy import Tensor, torch
from posefab.compile.onnx_node import Map, OnnxNode, Value, Vector, reads
from posefab.compile.ops.add import Add, alignment
from posefab.compile.ops.resample import Lines


@dataclass(frozen=True)
class Concat(Op):
    """The channels of `a / 2**shifts[0]`, then those of `b / 2**shifts[1]`."""

    shifts: tuple[int, ...] = (0, 0)

    def shape(self, *inputs: Shape) -> Shape:
        a, b = inputs
        if a[:2] != b[:2]:
            raise Unsupported(f"its {a} and {b} inputs differ in size")
        return a._replace(channels=a.channels + b.channels)

    def evaluate(self, *inputs: Tensor) -> Tensor:
        return torch.cat([x * 2.0**-shift for x, shift in zip(inputs, self.shifts, strict=True)], 1)

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        return Concat(alignment(precision)), precision.output


@reads("Concat")
def _read_concat(node: OnnxNode) -> Value:
    """Along channels, height or width. Flattened maps of different sizes, before a Linear."""
    values = [node.value(index) for index in range(node.input_count)]
    images = all(isinstance(value, Map) and value.is_image for value in values)
    axis = node.attribute("axis", 1)
    if images and axis in (2, 3, -2, -1):
        return _end_to_end(node, [value.plain() for value in values], axis % 2)
    if axis not in (1, -3 if images else -1):
        raise Unsupported(f"axis={axis} is not supported", "Concatenate along the channels.")
    maps = [value for value in values if isinstance(value, Map) and value.places is None]
    if len(maps) < len(values) or len({source.shape[:2] for source in maps}) > 1:
        return Vector.joined([node.vector(index) for index in range(len(values))], node.name)
    result = node.map(0)
    for index in range(1, node.input_count):
        result = node.emit(Concat(), result, node.map(index, [result.layout]))
    return result


def _end_to_end(node: OnnxNode, maps: list[Map], axis: int) -> Map:
    """The sum of the maps, each padded with zeros into its place."""
    *starts, total = np.cumsum([0, *(source.shape[axis] for source in maps)])
    padded = [
        node.emit(lines.banded(axis, source.shape[axis]), source, suffix=".pad")
        for source, start in zip(maps, starts, strict=True)
        for lines in [Lines.copied(np.arange(total) - start)]
    ]
    return reduce(lambda first, second: node.emit(Add(), first, second), padded)
