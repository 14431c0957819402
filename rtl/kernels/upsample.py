"""Upsampling: a walk that reads each pixel, and each row, several times."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from amaranth.hdl import Cat

from posefab.boards.board import Resources
from posefab.compile.graph import Graph, Node
from posefab.compile.offers import divisors
from posefab.compile.ops.upsample import Upsample
from posefab.rtl.circuit import Bits, Circuit, Outlet, Stream
from posefab.rtl.fifos import FIFO_CYCLES
from posefab.rtl.kernel import Placements
from posefab.rtl.kernels import builds
from posefab.rtl.walk import TAP_CYCLES, Loop, Walk, WalkKernel, slide


@dataclass(frozen=True, eq=False)
class UpsampleKernel(WalkKernel):
    op: Upsample
    lanes: int

    @cached_property
    def walk(self) -> Walk:
        shape, (down, across) = self.sources[0].shape, self.op.factors
        pixels = Loop(shape.height, down=1), Loop(down), Loop(shape.width, across=1), Loop(across)
        steps = (Loop(shape.channels // self.lanes, words=1),)
        return Walk(shape, self.node.numbers, self.lanes, (0, 0), pixels, steps)

    @property
    def label(self) -> str:
        return f"upsample {self.lanes}"

    @property
    def latency(self) -> int:
        return TAP_CYCLES + 1 + FIFO_CYCLES

    def logic(self) -> Resources:
        return self.walk.logic() + self.outlet_logic()

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        outlet = Outlet(c, outputs[0])
        c = outlet.circuit
        taps = slide(c, self.walk, inputs[0], places["ring"])
        outlet.fill(c.delay(taps.valid, TAP_CYCLES), [Cat(taps.values[0])], self.walk.words)
        return taps.valid & c.enable


@builds(Upsample)
def _offer(node: Node, op: Upsample, graph: Graph) -> Iterator[UpsampleKernel]:
    for lanes in divisors(node.shape.channels):
        yield UpsampleKernel(node, graph.sources(node), op, lanes)
