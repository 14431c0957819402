"""Averaging the camera's frame down, a pixel in each cycle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, Mux, Signal

from posefab.boards.board import Resources
from posefab.compile.backend import Timetable
from posefab.compile.fixed import PIXELS
from posefab.compile.graph import Graph, Node
from posefab.compile.memory import Memory
from posefab.compile.ops.shrink import Shrink
from posefab.rtl import costs
from posefab.rtl.circuit import Bits, Circuit, Odometer, Outlet, Stream, below, split
from posefab.rtl.fifos import FIFO_CYCLES
from posefab.rtl.kernel import Placements, RtlKernel
from posefab.rtl.kernels import builds
from posefab.rtl.memories import line, line_memory


@dataclass(frozen=True, eq=False)
class ShrinkKernel(RtlKernel):
    op: Shrink

    @property
    def label(self) -> str:
        return f"shrink by {self.op.factor}"

    @property
    def area(self) -> int:
        return self.op.factor**2

    @property
    def sum_bits(self) -> int:
        return (PIXELS.highest * self.area + self.area // 2).bit_length()

    @property
    def division_cycles(self) -> int:
        return 0 if self.area.bit_count() == 1 else PIXELS.bits

    @property
    def cycles(self) -> int:
        return self.node.shape.pixels * self.area

    @property
    def latency(self) -> int:
        return self.division_cycles + 5 + FIFO_CYCLES

    def timetable(self) -> Timetable:
        reads, writes = self.op.times(self.sources[0].shape)
        return Timetable((reads,), writes)

    def memories(self) -> tuple[Memory, ...]:
        shape = self.node.shape
        above = line_memory("above", shape.width, shape.channels * self.sum_bits)
        return (above,) if self.op.factor > 1 else ()

    def logic(self) -> Resources:
        height, width, channels = self.node.shape
        dividing = self.division_cycles * 2 * self.area.bit_length()
        sums = 3 * self.sum_bits * (self.op.factor > 1)
        channel = costs.logic(sums + dividing + 4, sums + dividing + 24)
        counts = height, width, width, self.op.factor, self.op.factor
        return costs.counters(*counts) + costs.logic(20, 20) + channel * channels

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        outlet, source, factor = Outlet(c, outputs[0]), inputs[0], self.op.factor
        c, (height, width, channels) = outlet.circuit, self.node.shape
        valid = Signal()
        loops = Odometer(c, [height, factor, width, factor], valid)
        real = c.wire(self._on_frame(loops, 0) & self._on_frame(loops, 1))
        # Black that pads a frame does not wait, but a new frame starts with a real pixel.
        c.drive(valid, source.valid | ~real)
        c.drive(source.ready, real & c.enable)
        sums, done = split(c.hold(Mux(real, source.data, 0)), channels), c.delay(valid, 1)
        if factor > 1:
            sums, done = self._blocks(c, sums, done, loops, places)
        results = [
            c.hold(self._averaged(c, total) - centre, shape=self.node.numbers.bits)
            for total, centre in zip(sums, self.op.centre, strict=True)
        ]
        outlet.fill(c.delay(done, self.division_cycles + 1), [Cat(results)], 1)
        return valid & c.enable

    def _on_frame(self, loops: Odometer, axis: int) -> Bits:
        if not self.op.after[axis]:
            return 1
        blocks, rest = divmod(self.sources[0].shape[axis], self.op.factor)
        block, within = loops.digits[2 * axis : 2 * axis + 2]
        return below(block, blocks) | (block == blocks) & below(within, rest)

    def _blocks(
        self, c: Circuit, pixel: Sequence[Bits], valid: Bits, loops: Odometer, places: Placements
    ) -> tuple[list[Bits], Bits]:
        """Sum along each block's row, then add the sum of the rows above it."""
        left, right = c.delay(loops.digits[3] == 0, 1), c.delay(loops.ends[3], 1)
        top, bottom = (c.delay(loops.digits[1] == row, 2) for row in (0, self.op.factor - 1))
        summed = c.delay(valid & right, 1)
        above, totals = Signal(len(pixel) * self.sum_bits), []
        for x, earlier in zip(pixel, split(above, len(pixel)), strict=True):
            row = Signal(range(PIXELS.highest * self.op.factor + 1), reset_less=True)
            c.set(row, Mux(left, 0, row) + x, valid)
            totals.append(c.wire(Mux(top, self.area // 2, earlier) + row, self.sum_bits))
        blocks = c.gated(c.wire(c.enable & summed))
        c.drive(above, line(blocks, places["above"], Cat(totals), self.node.shape.width))
        return [c.hold(total) for total in totals], c.delay(summed & bottom, 1)

    def _averaged(self, c: Circuit, total: Bits) -> Bits:
        """Long division, a bit in each cycle."""
        if not self.division_cycles:
            return total.shift_right(self.area.bit_length() - 1)
        bits = self.area.bit_length()
        rest, digits = c.wire(total[PIXELS.bits :], bits), total[: PIXELS.bits]
        for _ in range(PIXELS.bits):
            trial = c.wire(Cat(digits[-1], rest))
            over = c.wire(trial - self.area, bits + 1)
            rest = c.hold(Mux(over[-1], trial, over), shape=bits)
            digits = c.hold(Cat(~over[-1], digits[:-1]))
        return digits


@builds(Shrink)
def _offer(node: Node, op: Shrink, graph: Graph) -> Iterator[ShrinkKernel]:
    yield ShrinkKernel(node, graph.sources(node), op)
