"""Operators on one pixel of each input, which they take in a few words, and forks."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Signal

from posefab.boards.board import Resources
from posefab.compile.backend import Timetable
from posefab.compile.fixed import Format
from posefab.compile.graph import Graph, Node
from posefab.compile.memory import Memory
from posefab.compile.offers import divisors
from posefab.compile.ops.add import Add
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.fork import Fork
from posefab.compile.ops.multiply import Multiply
from posefab.compile.ops.pick import Pick
from posefab.compile.ops.table import Table
from posefab.rtl import costs
from posefab.rtl.circuit import (
    Bits,
    Circuit,
    Outlet,
    Stream,
    counter,
    larger,
    rescaled,
    select,
    shape_of,
    split,
    tree_levels,
)
from posefab.rtl.dots import Dots
from posefab.rtl.fifos import FIFO_CYCLES
from posefab.rtl.kernel import Placements, RtlKernel
from posefab.rtl.kernels import builds
from posefab.rtl.memories import READ_CYCLES, packed, rom

Lanes = Sequence[Sequence[Bits]]


@dataclass(frozen=True, eq=False)
class _Pixelwise(RtlKernel):
    words: int

    @property
    @abstractmethod
    def depth(self) -> int:
        """The cycles that `compute` takes."""

    @abstractmethod
    def compute(self, c: Circuit, lanes: Lanes, places: Placements) -> Lanes:
        """From a word of each input to a word of each run of the result's channels."""

    @abstractmethod
    def lane_luts(self) -> float: ...

    @property
    def lanes(self) -> int:
        return self.node.shape.channels // self.words

    @property
    def label(self) -> str:
        return f"{self.node.kind.lower()} {self.lanes}"

    @property
    def cycles(self) -> int:
        return self.node.shape.pixels * self.words

    @property
    def latency(self) -> int:
        return self.depth + 2 + FIFO_CYCLES

    def timetable(self) -> Timetable:
        starts = np.arange(self.node.shape.pixels) * self.words
        return Timetable((starts,) * len(self.sources), starts + self.words - 1)

    def logic(self) -> Resources:
        width = sum(source.word_bits for source in self.sources) // self.words
        luts = costs.mux(self.words, width) + self.lanes * self.lane_luts() + 10
        registers = width + self.node.word_bits + self.depth * self.node.word_bits // self.words
        return costs.counters(self.words, self.words) + costs.logic(luts, registers)

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        outlet = Outlet(c, outputs[0])
        c = outlet.circuit
        valid = c.wire(Cat(stream.valid for stream in inputs).all())
        turn, last = counter(c, self.words, valid)
        lanes = []
        for stream, source in zip(inputs, self.sources, strict=True):
            c.drive(stream.ready, valid & last & c.enable)
            word = c.hold(select(turn, split(stream.data, self.words)))
            lanes.append(split(word, source.shape.channels // self.words, source.numbers.signed))
        results = [Cat(run) for run in self.compute(c, lanes, places)]
        outlet.fill(c.delay(valid, 1 + self.depth), results, self.words)
        return valid & c.enable


@dataclass(frozen=True, eq=False)
class TableKernel(_Pixelwise):
    op: Table

    @property
    def depth(self) -> int:
        return READ_CYCLES

    def lane_luts(self) -> float:
        return 0

    def memories(self) -> tuple[Memory, ...]:
        return (Memory("values", len(self.op.values), self.node.numbers.bits, "rom", self.lanes),)

    def compute(self, c: Circuit, lanes: Lanes, places: Placements) -> Lanes:
        bits = self.node.numbers.bits
        by_bits = packed(np.roll(self.op.values, self.op.first)[:, None], bits)
        return [[rom(c, places["values"], by_bits, bits, x.as_unsigned()) for x in lanes[0]]]


@dataclass(frozen=True, eq=False)
class AddKernel(_Pixelwise):
    op: Add

    @property
    def depth(self) -> int:
        return 2

    def lane_luts(self) -> float:
        bits = self.node.numbers.bits
        return (
            max(s.numbers.bits for s in self.sources) + bits * (1 + (max(self.op.shifts) > 0)) + 3
        )

    def compute(self, c: Circuit, lanes: Lanes, places: Placements) -> Lanes:
        shift, numbers, results = max(self.op.shifts), self.node.numbers, []
        for pair in zip(*lanes, strict=True):
            a, b = (x.shift_left(shift - own) for x, own in zip(pair, self.op.shifts, strict=True))
            total = c.hold(a - b if self.op.subtract else a + b)
            results.append(c.hold(rescaled(total, shift, numbers), shape=shape_of(numbers)))
        return [results]


@dataclass(frozen=True, eq=False)
class ConcatKernel(_Pixelwise):
    op: Concat

    @property
    def depth(self) -> int:
        return 1

    def lane_luts(self) -> float:
        result = self.node.numbers
        luts = [
            source.shape.channels * (source.numbers != result) * result.bits * (1 + (shift > 0))
            for source, shift in zip(self.sources, self.op.shifts, strict=True)
        ]
        return sum(luts) / self.node.shape.channels

    def compute(self, c: Circuit, lanes: Lanes, places: Placements) -> Lanes:
        numbers = self.node.numbers
        return [
            [c.hold(rescaled(x, shift, numbers), shape=shape_of(numbers)) for x in run]
            for run, shift in zip(lanes, self.op.shifts, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class MultiplyKernel(_Pixelwise):
    op: Multiply

    @property
    def dots(self) -> Dots:
        """The first input stands in for the weights, and the second gets a sign bit."""
        first, second = (source.numbers for source in self.sources)
        return Dots(1, 1, first.magnitude, Format(second.bits + 1, True, second.exponent))

    @property
    def depth(self) -> int:
        return self.dots.latency + 1

    def lane_luts(self) -> float:
        return (1 + (self.op.shift > 0)) * self.node.numbers.bits + 3

    def logic(self) -> Resources:
        return super().logic() + self.dots.logic() * self.lanes

    def compute(self, c: Circuit, lanes: Lanes, places: Placements) -> Lanes:
        dots, numbers, results = self.dots, self.node.numbers, []
        for a, b in zip(*lanes, strict=True):
            (product,) = dots.build(c, [c.wire(b, dots.numbers.bits)], c.wire(a, dots.weight_bits))
            results.append(
                c.hold(rescaled(product, self.op.shift, numbers), shape=shape_of(numbers))
            )
        return [results]


@dataclass(frozen=True, eq=False)
class PickKernel(_Pixelwise):
    op: Pick

    @property
    def depth(self) -> int:
        return tree_levels(self.op.among.shape[1])

    def lane_luts(self) -> float:
        return 2 * (len(self.op.among[0]) - 1) * self.node.numbers.bits

    def compute(self, c: Circuit, lanes: Lanes, places: Placements) -> Lanes:
        return [[c.reduced([lanes[0][i] for i in row], larger) for row in self.op.among.tolist()]]


@dataclass(frozen=True, eq=False)
class ForkKernel(RtlKernel):
    readers: int

    @property
    def label(self) -> str:
        return f"fork to {self.readers}"

    @property
    def cycles(self) -> int:
        return self.node.shape.pixels

    @property
    def latency(self) -> int:
        return FIFO_CYCLES

    def timetable(self) -> Timetable:
        return Timetable((np.arange(self.cycles),), np.arange(self.cycles))

    def logic(self) -> Resources:
        return costs.logic(2 * self.readers + 1, self.readers)

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        source, sent = inputs[0], Signal(self.readers)
        served = c.wire(sent | Cat(stream.ready for stream in outputs))
        c.drive(source.ready, served.all())
        c.set(sent, served, source.valid)
        c.set(sent, 0, source.ready)
        for stream, done in zip(outputs, sent, strict=True):
            c.drive(stream.data, source.data)
            c.drive(stream.valid, source.valid & ~done)
        return source.valid & source.ready


def _words(node: Node, graph: Graph) -> list[int]:
    return divisors(math.gcd(*(source.shape.channels for source in graph.sources(node))))


@builds(Table)
def _offer_table(node: Node, op: Table, graph: Graph) -> Iterator[TableKernel]:
    return (TableKernel(node, graph.sources(node), words, op) for words in _words(node, graph))


@builds(Add)
def _offer_add(node: Node, op: Add, graph: Graph) -> Iterator[AddKernel]:
    return (AddKernel(node, graph.sources(node), words, op) for words in _words(node, graph))


@builds(Concat)
def _offer_concat(node: Node, op: Concat, graph: Graph) -> Iterator[ConcatKernel]:
    return (ConcatKernel(node, graph.sources(node), words, op) for words in _words(node, graph))


@builds(Multiply)
def _offer_multiply(node: Node, op: Multiply, graph: Graph) -> Iterator[MultiplyKernel]:
    return (MultiplyKernel(node, graph.sources(node), words, op) for words in _words(node, graph))


@builds(Pick)
def _offer_pick(node: Node, op: Pick, graph: Graph) -> Iterator[PickKernel]:
    yield PickKernel(node, graph.sources(node), 1, op)


@builds(Fork)
def _offer_fork(node: Node, op: Fork, graph: Graph) -> Iterator[ForkKernel]:
    yield ForkKernel(node, graph.sources(node), graph.uses(node.name))
