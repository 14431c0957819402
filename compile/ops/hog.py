"""Histograms of oriented gradients of a grey picture."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posefab.compile.fixed import PIXELS, Format
from posefab.compile.graph import Hint, Op, Precision, Shape, Unsupported
from posefab.compile.hog import BLOCKS, CELL, CHANNELS, LEAST_SIDE, blocks_along, hog
from posefab.compile.lazy import Tensor
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.ops.quantiser import Levels
from posefab.compile.ops.table import Pointwise
from posefab.compile.ops.views import gathered

_GREY_LEVELS = Pointwise(Levels(1.0, 0, PIXELS.highest), True, PIXELS.highest)


@dataclass(frozen=True)
class Hog(Op):
    """`compile.hog` of one channel of 8-bit pixels, over `2**shift`. In integers that is 1."""

    shift: int = -BLOCKS.exponent

    def shape(self, *inputs: Shape) -> Shape:
        height, width, channels = inputs[0]
        if channels != 1 or min(height, width) < LEAST_SIDE or height % CELL or width % CELL:
            raise Unsupported(
                f"its input is {inputs[0]}",
                f"Give it one channel, at least {LEAST_SIDE} pixels a side.",
            )
        return Shape(blocks_along(height), blocks_along(width), CHANNELS)

    def evaluate(self, *inputs: Tensor) -> Tensor:
        return hog(inputs[0][:, 0]).float() * 2.0**-self.shift

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        if precision.inputs[0] != PIXELS:
            raise Unsupported(f"its input is {precision.inputs[0]}, not 8-bit grey levels")
        return Hog(0), BLOCKS

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return True


@reads("Hog", domain="posefab")
def _read_hog(node: OnnxNode) -> Map:
    """One channel, at least 16 pixels a side."""
    source = node.emit(_GREY_LEVELS, node.image(0), suffix=".levels")
    height, width, channels = source.shape
    if min(height, width) >= LEAST_SIDE:
        kept = (np.arange(n) for n in (channels, height - height % CELL, width - width % CELL))
        source = gathered(node.inner(".cells"), source, *kept)
    return node.emit(Hog(), source, hint=Hint(BLOCKS))
