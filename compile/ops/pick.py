"""Choosing among the channels of each pixel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from posefab.compile.graph import Op, Shape, Unsupported
from posefab.compile.lazy import Tensor, torch
from posefab.runtime.stream import Array


@dataclass(frozen=True, eq=False)
class Pick(Op):
    """Output channel `c` is the largest of the input channels `among[c]`.

    With one channel in each row it is only wiring: a slice, a shuffle or a broadcast.
    """

    among: Array

    rounds: ClassVar[bool] = False

    def shape(self, *inputs: Shape) -> Shape:
        if self.among.max() >= inputs[0].channels:
            raise Unsupported(f"it takes channel {self.among.max()} of its {inputs[0]} input")
        return inputs[0]._replace(channels=len(self.among))

    def evaluate(self, *inputs: Tensor) -> Tensor:
        x = inputs[0]
        return x[:, torch.tensor(self.among, device=x.device)].amax(dim=2)
