"""From the camera's frame to the model's input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from posefab.compile.fixed import PIXELS, Format, signed_bits
from posefab.compile.graph import Op, Precision, Shape
from posefab.compile.lazy import F, Tensor, torch
from posefab.runtime.stream import Array


@dataclass(frozen=True)
class Shrink(Op):
    """Pads a frame with black, averages each `factor` x `factor` block, and subtracts `centre`.

    The average is rounded halves up. With the model's mean as the centre, a layer that pads with
    zeros pads with what the float model does.
    """

    centre: tuple[int, ...]
    factor: int = 1
    after: tuple[int, int] = (0, 0)  # black rows below, black columns to the right

    rounds: ClassVar[bool] = False

    def shape(self, *inputs: Shape) -> Shape:
        height, width, channels = inputs[0]
        down, across = height + self.after[0], width + self.after[1]
        return Shape(down // self.factor, across // self.factor, channels)

    def times(self, source: Shape) -> tuple[Array, Array]:
        """The cycle of each pixel read and written, at one pixel of the padded frame a cycle."""
        factor, result = self.factor, self.shape(source)
        times = np.arange(result.pixels * factor**2).reshape(-1, result.width * factor)
        writes = times[factor - 1 :: factor, factor - 1 :: factor]
        return times[: source.height, : source.width].ravel(), writes.ravel()

    def evaluate(self, *inputs: Tensor) -> Tensor:
        x = inputs[0]
        if any(self.after):
            x = F.pad(x, (0, self.after[1], 0, self.after[0]))
        if self.factor > 1:
            area = self.factor**2
            # Adding slices is several times faster than a pool over so few channels.
            n = self.factor
            rows = reduce(torch.add, (x[:, :, i::n] for i in range(n)))
            sums = reduce(torch.add, (rows[..., i::n] for i in range(n)))
            x = sums.add_(area // 2).div_(area, rounding_mode="floor")
        return x - x.new_tensor(self.centre).view(1, -1, 1, 1)

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        if not any(self.centre):
            return self, PIXELS
        bits = signed_bits(-max(self.centre), PIXELS.highest - min(self.centre))
        return self, Format(bits, signed=True, exponent=0)

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return not any(self.centre)
