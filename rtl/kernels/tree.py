"""The pose tree. With two frames of features, the layers before it need not wait for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from posefab.boards.board import Resources
from posefab.compile.backend import Timetable
from posefab.compile.graph import Graph, Node
from posefab.compile.memory import Memory, ceil_div
from posefab.compile.ops.tree import Tree
from posefab.rtl import costs
from posefab.rtl.circuit import Bits, Circuit, Stream, tree_levels
from posefab.rtl.fifos import FIFO_CYCLES
from posefab.rtl.kernel import Placements, RtlKernel
from posefab.rtl.kernels import builds
from posefab.rtl.memories import line_memory
from posefab.rtl.tree_circuit import TreeCircuit
from posefab.rtl.tree_layout import TreeLayout

_MOST_ENGINES = 15  # whose best offer is found before a pass has drained

# Bits, in 16 blocks. Features this small always get a second buffer. With one, the rows that
# earlier layers finish while they wait are much of such a map, and the plan's cycles are too high.
_SMALL_FEATURES = 16 * 18 * 1024


@dataclass(frozen=True, eq=False)
class TreeKernel(RtlKernel):
    layout: TreeLayout

    @property
    def overlaps(self) -> bool:
        return self.layout.buffers > 1

    @property
    def label(self) -> str:
        return f"pose tree {self.layout.engines}" + " overlapped" * self.overlaps

    @property
    def cycles(self) -> int:
        return self.layout.cycles if self.overlaps else self.layout.shape.pixels

    @property
    def stall(self) -> int:
        """The next features load while the poses leave."""
        loading = min(self.layout.emit_cycles, self.layout.shape.pixels)
        return 0 if self.overlaps else self.layout.cycles - loading

    @property
    def latency(self) -> int:
        return 2 + FIFO_CYCLES

    def timetable(self) -> Timetable:
        """Without a second buffer, the poses leave during the stall, which takes no time here."""
        cells, words = self.layout.shape.pixels, self.node.shape.pixels
        early = np.arange(words)[::-1] * self.layout.word_cycles * self.overlaps
        return Timetable(
            (np.arange(cells) * self.cycles // cells,), self.cycles * self.layout.buffers - early
        )

    def memories(self) -> tuple[Memory, ...]:
        layout, op, engines = self.layout, self.layout.op, self.layout.engines
        cells, length = layout.shape.pixels, layout.shape.width + layout.border
        return (
            Memory("features", layout.buffers * cells, self.sources[0].word_bits, "ram"),
            Memory("scores", op.joints * cells, op.score_bits, "ram"),
            Memory("message", cells, op.score_bits, "ram"),
            Memory("queues", cells + 2, op.score_bits, "ram", engines),
            line_memory("lines", length - 1, layout.border * (op.score_bits + 2), engines),
            Memory("heads", len(layout.head_table), layout.head_table.width, "rom"),
        )

    def logic(self) -> Resources:
        layout, op = self.layout, self.layout.op
        wide, side = op.score_bits + 2, layout.border + 1
        place = 2 * layout.coordinate_bits + layout.cell_bits
        weights = layout.dots.lanes * layout.dots.weight_bits
        sweep = costs.logic(wide, 2 * wide) * side + costs.logic(2 * wide) * (side - 1)
        sweeps = sweep * (side + 1) + Resources(lut=-wide * side) if op.tables else sweep * 2
        engine = sweeps + layout.rounding.logic() * 2 + costs.counters(*[layout.shape.pixels] * 2)
        engine += costs.logic(
            7 * wide + 6 * layout.coordinate_bits, 7 * wide + 2 * weights + layout.type_table.width
        )
        ranking = costs.logic(1.5 * wide + 1.3 * place, wide + place) * op.candidates
        tables = [costs.lut_rom(len(t), t.width) for t in (layout.pass_table, layout.type_table)]
        tables += [costs.lut_ram(layout.shape.width, op.score_bits) * 2]
        tables += [costs.lut_ram(op.candidates << tree_levels(op.joints), place)]
        if op.refines:
            shifts = 2 * op.term_format.bits
            tables += [costs.lut_ram(op.candidates << tree_levels(op.joints), shifts)]
        borrowing = weights * layout.dots.packs
        shared = costs.logic(borrowing + 8 * wide + 4 * place + 50, 12 * wide + 4 * place + 100)
        return sum(tables, self._multipliers() + engine * layout.engines + ranking + shared)

    def _multipliers(self) -> Resources:
        layout, bits = self.layout, self.layout.numbers.bits
        if not layout.op.selects:
            return layout.dots.logic()
        ways = [len(rows) for rows in layout.choices]
        picks = [costs.logic(costs.mux(n, bits), bits * (n**0.5 + 1)) for n in ways]
        return sum(picks, layout.dots.logic() * len(ways))

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        return TreeCircuit(c, self.layout, places).build(inputs[0], outputs[0])


@builds(Tree)
def _offer(node: Node, op: Tree, graph: Graph) -> Iterator[TreeKernel]:
    (source,) = sources = graph.sources(node)
    small = source.shape.pixels * source.word_bits <= _SMALL_FEATURES
    counts = {ceil_div(op.types, rounds) for rounds in range(1, op.types + 1)}
    for engines in sorted(count for count in counts if count <= _MOST_ENGINES):
        for buffers in (2,) if small else (1, 2):
            layout = TreeLayout(op, source.shape, source.numbers, engines, buffers)
            yield TreeKernel(node, sources, layout)
