"""Where an input enters the graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from posefab.compile.fixed import PIXELS, Format
from posefab.compile.graph import Op, Precision, Shape
from posefab.compile.lazy import Tensor


@dataclass(frozen=True)
class Input(Op):
    """An input of the model: a camera's 8-bit pixels, or numbers that the host rounds."""

    size: tuple[int, int, int]
    pixels: bool = False

    def shape(self, *inputs: Shape) -> Shape:
        return Shape(*self.size)

    def evaluate(self, *inputs: Tensor) -> Tensor:
        return inputs[0]

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        return self, PIXELS if self.pixels else precision.output

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return self.pixels
