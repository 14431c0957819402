"""Decision forests, at one feature and then one split a cycle."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from posefab.boards.board import Resources
from posefab.compile.backend import Timetable
from posefab.compile.fixed import Format
from posefab.compile.graph import Graph, Node, Shape
from posefab.compile.memory import Memory, mux_luts
from posefab.compile.ops.forest import Forest
from posefab.hls.costs import CONTROL, counters
from posefab.hls.kernels import builds
from posefab.hls.kernels.conv import banked
from posefab.hls.layers import HlsKernel, Layer, Placements, TemplateCall, table_bits
from posefab.runtime.stream import Array

_STEP_CYCLES = 16  # from reading where a tree stands to writing where it goes, with room to spare
_HEADER = "pf_forest.h"


@dataclass(frozen=True, eq=False)
class ForestKernel(HlsKernel):
    op: Forest

    @property
    def label(self) -> str:
        return "forest"

    @property
    def trees(self) -> int:
        return self.node.shape.pixels

    @property
    def turns(self) -> int:
        return max(self.trees, _STEP_CYCLES)

    @property
    def starts(self) -> list[int]:
        """The number of each map's first feature, and then the count of all."""
        return [0, *accumulate(math.prod(source.shape) for source in self.sources)]

    @property
    def between(self) -> Node:
        """The features, one a word, in a format that holds those of every map."""
        maps = [source.numbers for source in self.sources]
        signed = any(numbers.signed for numbers in maps)
        widths = (n.bits - n.signed + lift for n, lift in zip(maps, self.op.lifts, strict=True))
        numbers = Format(max(widths) + signed, signed, 0)
        return replace(self.node, shape=Shape(1, self.starts[-1], 1), format=numbers)

    @property
    def latency(self) -> int:
        return 8

    @property
    def first_leaf(self) -> int:
        """The cycle in which it leaves. Each map's process and the descent have a pipeline."""
        draining = _STEP_CYCLES * (len(self.sources) + 1)
        return self.starts[-1] + self.op.depth * self.turns + draining

    @property
    def cycles(self) -> int:
        return self.first_leaf + self.trees + self.latency

    def logic(self) -> Resources:
        bits = self.between.numbers.bits
        total = CONTROL * 3 + counters(self.starts[-1], self.cycles, *[self.turns] * 2)
        for source in self.sources:
            picking = mux_luts(source.shape.channels, source.numbers.bits)
            total += CONTROL * 2 + counters(*[self.starts[-1]] * 2, source.shape.channels)
            total += Resources(lut=picking + 2 * bits, ff=source.word_bits + 3 * bits)
        carried = sum(memory.width for memory in self.memories())
        return total + Resources(lut=3 * bits, ff=4 * carried)

    def memories(self) -> tuple[Memory, ...]:
        roms = (
            Memory(name, len(table), table[0].size * table_bits(table), "rom")
            for name, table in self._tables().items()
        )
        features = Memory("features", self.starts[-1], self.between.numbers.bits, "dual")
        return *roms, features, Memory("nodes", self.trees, self.op.depth, "ram")

    def timetable(self) -> Timetable:
        reads = tuple(
            start + np.arange(source.shape.pixels) * source.shape.channels
            for start, source in zip(self.starts, self.sources, strict=False)
        )
        return Timetable(reads, self.first_leaf + np.arange(self.trees))

    def layers(self, placements: Placements) -> Sequence[Layer]:
        starts = self.starts
        joining = [
            TemplateCall(
                "append" if start else "flatten",
                _HEADER,
                {"earlier": start, "values": end - start, "lift": lift},
            )
            for start, end, lift in zip(starts, starts[1:], self.op.lifts, strict=False)
        ]
        constants = {"values": starts[-1], "trees": self.trees, "turns": self.turns}
        constants["depth"] = self.op.depth
        tables = {name: banked(table, placements[name]) for name, table in self._tables().items()}
        return [*joining, TemplateCall("forest", _HEADER, constants, placements, tables)]

    def _tables(self) -> dict[str, Array]:
        """Each tree has 2^depth rows of each, so that an address needs no adder."""
        op, unused = self.op, [(0, 0), (0, 0), (1, 0)]
        return {
            "pairs": np.pad(op.pairs, [*unused, (0, 0)]).reshape(-1, 2),
            "thresholds": np.pad(op.thresholds, unused).ravel(),
            "leaves": op.leaves.reshape(-1, self.node.shape.channels),
        }


@builds(Forest)
def _offer(node: Node, op: Forest, graph: Graph) -> Iterator[ForestKernel]:
    yield ForestKernel(node, graph.sources(node), op)
