"""Max pools and max-convolutions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from posefab.boards.board import Resources
from posefab.compile.fixed import signed_bits
from posefab.compile.graph import Graph, Node
from posefab.compile.memory import Memory
from posefab.compile.offers import divisors
from posefab.compile.ops.max_conv import MaxConv
from posefab.compile.ops.pool import MaxPool
from posefab.hls.costs import lut_rom
from posefab.hls.kernels import builds
from posefab.hls.kernels.window import WindowKernel
from posefab.hls.layers import Layer, Placements, TemplateCall, table_bits
from posefab.runtime.stream import Array


@dataclass(frozen=True, eq=False)
class MaximumKernel(WindowKernel):
    costs: Array  # [channels, taps], or a single zero
    lift: int
    shift: int

    @property
    def label(self) -> str:
        return f"window_maximum {self.lanes}"

    @property
    def latency(self) -> int:
        return 7

    @property
    def sum_bits(self) -> int:
        inputs = self.sources[0].numbers.magnitude << self.lift
        bound = inputs + int(np.abs(self.costs).max()) + (1 << self.shift)
        return signed_bits(-bound, bound)

    def logic(self) -> Resources:
        lane = Resources(lut=2 * self.sum_bits, ff=2 * self.sum_bits)
        if self.costs.any():
            lane = lane * 2 + lut_rom(self.steps, table_bits(self.costs))
        return self.window_logic() + lane * self.lanes

    def memories(self) -> tuple[Memory, ...]:
        return (self.ring(),)

    def layers(self, placements: Placements) -> Sequence[Layer]:
        costs = np.zeros((1, self.lanes), int)
        if has_costs := bool(self.costs.any()):
            by_fold = self.costs.reshape(self.folds, self.lanes, -1)
            costs = by_fold.swapaxes(1, 2).reshape(-1, self.lanes)
        constants = self.window_constants() | {"has_costs": int(has_costs)}
        constants |= {"sum_bits": self.sum_bits, "lift": self.lift, "shift": self.shift}
        tables = {"costs": costs}
        return [TemplateCall("window_maximum", "pf_maximum.h", constants, placements, tables)]


@builds(MaxPool, MaxConv)
def _offer(node: Node, op: MaxPool | MaxConv, graph: Graph) -> Iterator[MaximumKernel]:
    channels, sources = node.shape.channels, graph.sources(node)
    costs, lift, shift = np.zeros((1, 1), int), 0, 0
    if isinstance(op, MaxConv):
        costs = op.costs.reshape(channels, -1)
        lift, shift = op.lift, op.shift
    for lanes in divisors(channels):
        yield MaximumKernel(node, sources, op.window, channels, lanes, lanes, costs, lift, shift)
