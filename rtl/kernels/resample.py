"""Weighted sums of rows or columns, such as averages, pads and interpolation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat

from posefab.boards.board import Resources
from posefab.compile.fixed import Format
from posefab.compile.graph import Graph, Node
from posefab.compile.offers import divisors
from posefab.compile.ops.resample import Resample
from posefab.compile.window import Window
from posefab.rtl import costs
from posefab.rtl.circuit import (
    Bits,
    Circuit,
    Outlet,
    Stream,
    rescaled,
    shape_of,
    split,
    tree_levels,
)
from posefab.rtl.dots import Dots, accumulated
from posefab.rtl.fifos import FIFO_CYCLES
from posefab.rtl.kernel import Placements
from posefab.rtl.kernels import builds
from posefab.rtl.memories import READ_CYCLES, lookup, packed, rom
from posefab.rtl.walk import TAP_CYCLES, Loop, Taps, Walk, WalkKernel, slide, tap_groups
from posefab.runtime.stream import Array


@dataclass(frozen=True, eq=False)
class ResampleKernel(WalkKernel):
    op: Resample
    patterns: Array  # the distinct rows of weights
    choices: Array  # each line's pattern
    lanes: int
    taps: int  # in a cycle

    @property
    def label(self) -> str:
        return f"resample {self.taps}x{self.lanes}"

    @property
    def turns(self) -> int:
        return self.op.taps // self.taps

    @cached_property
    def walk(self) -> Walk:
        source, op = self.sources[0], self.op
        down, across = 1 - op.axis, op.axis
        pixels = [Loop(source.shape.height, down=1), Loop(source.shape.width, across=1)]
        pixels[op.axis] = Loop(len(op.starts), down, across, marks=op.starts - op.starts[0])
        taps = Loop(self.turns, down * self.taps, across * self.taps)
        steps = Loop(source.shape.channels // self.lanes, words=1), taps
        corner = down * int(op.starts[0]), across * int(op.starts[0])
        readers = tuple((down * tap, across * tap) for tap in range(self.taps))
        return Walk(source.shape, source.numbers, self.lanes, corner, tuple(pixels), steps, readers)

    @cached_property
    def dots(self) -> Dots:
        """With a sign bit the values are not centred, which would need a bias for each line."""
        numbers = self.sources[0].numbers
        wider = Format(numbers.bits + (not numbers.signed), True, numbers.exponent)
        return Dots(self.taps, 1, int(self.patterns.max()), wider)

    @property
    def latency(self) -> int:
        return TAP_CYCLES + self.dots.latency + 3 + FIFO_CYCLES

    def logic(self) -> Resources:
        bits, lines = self.op.sum_bits(self.sources[0].numbers), len(self.choices)
        rounding = (1 + (self.op.shift > 0)) * self.node.numbers.bits
        lane = self.dots.logic() + costs.logic(bits * (self.turns > 1) + rounding, 2 * bits)
        weights = costs.lut_rom(len(self.patterns) * self.turns, self.taps * self.dots.weight_bits)
        tables = weights + costs.lut_rom(lines, tree_levels(len(self.patterns)) + 8)
        return self.walk.logic() + self.outlet_logic() + lane * self.lanes + tables

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        outlet, numbers = Outlet(c, outputs[0]), self.node.numbers
        c, lag = outlet.circuit, TAP_CYCLES + self.dots.latency
        taps = slide(c, self.walk, inputs[0], places["ring"])
        weights, bits = self._weights(c, taps), self.op.sum_bits(self.sources[0].numbers)
        valid, last = c.delay(taps.valid, lag), c.delay(taps.valid & taps.ends[1], lag)
        results = []
        for lane in zip(*taps.values, strict=True):
            (partial,) = self.dots.build(
                c, [c.wire(x, self.dots.numbers.bits) for x in lane], weights
            )
            total = accumulated(c, partial, bits, valid, last, self.turns).as_signed()
            results.append(c.hold(rescaled(total, self.op.shift, numbers), shape=shape_of(numbers)))
        outlet.fill(c.delay(last, 2), [Cat(results)], self.walk.words)
        return taps.valid & c.enable

    def _weights(self, c: Circuit, taps: Taps) -> Bits:
        bits, rows = self.dots.weight_bits, self.patterns.reshape(-1, self.taps)
        firsts = (self.choices * self.turns).tolist()
        first = lookup(c, firsts, tree_levels(len(rows)), c.hold(taps.digits[self.op.axis]))
        address = c.hold(first) + c.delay(taps.digits[-1], 2)
        address = c.delay(c.wire(address, tree_levels(len(rows))), TAP_CYCLES - READ_CYCLES - 2)
        word = split(rom(c, None, packed(rows, bits), self.taps * bits, address), self.taps)
        return c.wire(Cat(map(c.delay, word, self.dots.lags)))


@builds(Resample)
def _offer(node: Node, op: Resample, graph: Graph) -> Iterator[ResampleKernel]:
    patterns, choices = np.unique(op.weights, axis=0, return_inverse=True)
    for lanes in divisors(node.shape.channels):
        for _, taps in tap_groups(Window((1, op.taps))):
            yield ResampleKernel(
                node, graph.sources(node), op, patterns, choices.ravel(), lanes, taps
            )
