"""Nearest-neighbour upsampling by whole factors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from posefab.compile.graph import Op, Shape
from posefab.compile.lazy import F, Tensor


@dataclass(frozen=True)
class Upsample(Op):
    """Repeats each pixel `factors[0]` times down and `factors[1]` times across."""

    factors: tuple[int, int]

    rounds: ClassVar[bool] = False

    def shape(self, *inputs: Shape) -> Shape:
        height, width, channels = inputs[0]
        return Shape(height * self.factors[0], width * self.factors[1], channels)

    def evaluate(self, *inputs: Tensor) -> Tensor:
        size = [side * times for side, times in zip(inputs[0].shape[2:], self.factors, strict=True)]
        result: Tensor = F.interpolate(inputs[0], size, mode="nearest-exact")
        return result
