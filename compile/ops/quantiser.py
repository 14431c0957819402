"""A rounding that the model itself asks for."""

from __future__ import annotations

import math
from dataclasses import dataclass

from posefab.compile.fixed import Format, signed_bits
from posefab.compile.graph import Unsupported
from posefab.compile.lazy import Tensor
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.ops.table import RELU, Pointwise
from posefab.compile.widths import WIDEST


@dataclass(frozen=True)
class Levels:
    """Rounds to `step` times a whole number from `low` to `high`, halves to even."""

    step: float
    low: int
    high: int

    def __call__(self, x: Tensor) -> Tensor:
        held = (x / self.step).clamp(self.low, self.high)
        # The gradient passes straight through, so that earlier layers can be blamed.
        return (held.round() + (held - held.detach())) * self.step

    @property
    def format(self) -> Format | None:
        """The narrowest format that holds every level, if there is one."""
        (fraction, exponent), signed = math.frexp(self.step), self.low < 0
        bits = max(2, signed_bits(self.low, self.high) - (not signed))
        return Format(bits, signed, exponent - 1) if fraction == 0.5 and bits <= WIDEST else None

    @property
    def fills_format(self) -> bool:
        format = self.format
        return format is not None and (format.lowest, format.highest) == (self.low, self.high)


@reads("Levels", domain="posefab")
def _read_levels(node: OnnxNode) -> Map:
    """Integers, with one scale for each map."""
    numbers = [node.attribute(name, (0.0,)) for name in ("scale", "zero", "low", "high")]
    step, zero, low, high = (values[0] for values in numbers)
    if any(len(values) != 1 for values in numbers) or not 0 < step < math.inf or zero % 1:
        raise Unsupported(
            "it needs one positive scale and one whole zero point for the map",
            "Quantise activations by tensor, not by channel.",
        )
    levels, source = Levels(step, int(low - zero), int(high - zero)), node.map(0)
    if levels.low >= 0 and levels.format is None:
        source = node.emit(RELU, source, suffix=".relu")
    op = Pointwise(levels, levels.low >= 0, max(-levels.low, levels.high) * step)
    return node.emit(op, source)
