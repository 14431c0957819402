"""One stream for several readers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from posefab.compile.graph import Op, Shape
from posefab.compile.lazy import Tensor


@dataclass(frozen=True)
class Fork(Op):
    """Copies each pixel to all of its readers. In a planned graph, only a fork has several."""

    rounds: ClassVar[bool] = False

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def evaluate(self, *inputs: Tensor) -> Tensor:
        return inputs[0]
