"""Weights that lie exactly where the compiler would round them to."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn.utils import parametrize

from posefab.compile.fixed import quantise_weights
from posefab.compile.widths import EVERY_LAYER, Widths

# The compiler makes the two heads part of the layer "tree".
WIDTHS = Widths(weights={EVERY_LAYER: 6, "stem": 8, "narrow16": 8, "narrow8": 8, "tree": 8})


class Grid(nn.Module):
    """Rounds a weight, with fixed steps, and lets its gradient through as if it did not."""

    steps: Tensor

    def __init__(self, weight: Tensor, bits: int) -> None:
        super().__init__()
        _, exponents = quantise_weights(weight.numpy(force=True), bits)
        self.register_buffer("steps", weight.new_tensor(2.0**exponents).reshape(-1, 1, 1, 1))
        self.limit = 2 ** (bits - 1) - 1

    def forward(self, weight: Tensor) -> Tensor:
        integers = (weight.detach() / self.steps).round().clamp(-self.limit, self.limit)
        return integers * self.steps + (weight - weight.detach())


def attach(conv: nn.Conv2d, layer: str) -> None:
    parametrize.register_parametrization(
        conv, "weight", Grid(conv.weight, WIDTHS.weight_bits(layer))
    )


def settle(conv: nn.Conv2d) -> None:
    """Makes the rounded weights the weights."""
    parametrize.remove_parametrizations(conv, "weight")
