"""Decision forests: the features load, and then eight trees at a time descend, a split a cycle."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Mux, Shape, Signal

from posefab.boards.board import Resources
from posefab.compile.backend import Timetable
from posefab.compile.graph import Graph, Node
from posefab.compile.memory import Memory, ceil_div
from posefab.compile.ops.forest import Forest
from posefab.rtl import costs
from posefab.rtl.circuit import (
    Bits,
    Circuit,
    Odometer,
    Outlet,
    Stream,
    below,
    counter,
    select,
    split,
    tree_levels,
)
from posefab.rtl.fifos import FIFO_CYCLES
from posefab.rtl.kernel import Placements, RtlKernel
from posefab.rtl.kernels import builds
from posefab.rtl.memories import READ_CYCLES, Records, Write, ram

_TOGETHER = 2 * READ_CYCLES + 4  # the cycles from one split to the next, which other trees fill
_LANES = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True, eq=False)
class ForestKernel(RtlKernel):
    """`lanes` features load in a cycle. A node's address is its tree, then its heap number."""

    op: Forest
    splits: Records
    leaves: Records
    lanes: int

    @property
    def label(self) -> str:
        return f"forest, loading {self.lanes}"

    @cached_property
    def feature(self) -> Shape:
        lifted = [(s.numbers, 2**lift) for s, lift in zip(self.sources, self.op.lifts, strict=True)]
        lowest = min(numbers.lowest * gain for numbers, gain in lifted)
        return Shape.cast(range(lowest, max(n.highest * gain for n, gain in lifted) + 1))

    @property
    def words(self) -> int:
        return sum(math.prod(source.shape) for source in self.sources) // self.lanes

    @property
    def loops(self) -> list[int]:
        return [ceil_div(self.node.shape.pixels, _TOGETHER), self.op.depth, _TOGETHER]

    @property
    def cycles(self) -> int:
        return self.words + math.prod(self.loops) + _TOGETHER

    @property
    def latency(self) -> int:
        return READ_CYCLES + 1 + FIFO_CYCLES

    def timetable(self) -> Timetable:
        reads, start = [], 0
        for source in self.sources:
            words = source.shape.channels // self.lanes
            reads.append(start + np.arange(source.shape.pixels) * words)
            start += source.shape.pixels * words
        group, slot = np.divmod(np.arange(self.node.shape.pixels), _TOGETHER)
        return Timetable(tuple(reads), start + (group + 1) * self.op.depth * _TOGETHER + slot)

    def memories(self) -> tuple[Memory, ...]:
        return (
            Memory("features", self.words, self.lanes * self.feature.width, "ram", copies=2),
            Memory("splits", len(self.splits), self.splits.width, "rom"),
            Memory("leaves", len(self.leaves), self.leaves.width, "rom"),
        )

    def logic(self) -> Resources:
        bits, address = self.feature.width, tree_levels(len(self.splits))
        words = [source.shape.channels // self.lanes for source in self.sources]
        counts = *self.loops, *words, *(s.shape.pixels for s in self.sources), self.words
        choosing = costs.mux(sum(words), self.lanes * bits) + 2 * costs.mux(self.lanes, bits)
        registers = (self.lanes + 4) * bits + 2 * address + self.node.word_bits + 20
        delays = Resources(lut=address + bits, lutram=address + bits)
        return costs.counters(*counts) + costs.logic(choosing + 3 * bits + 10, registers) + delays

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        outlet, loading, walking = Outlet(c, outputs[0]), Signal(init=1), Signal()
        write, loaded = self._load(c, inputs, loading)
        c.set(loading, 0, loaded)
        c.set(walking, 1, loaded)
        c = outlet.circuit
        loops = Odometer(c, self.loops, walking)
        c.set(walking, 0, walking & loops.ends[0])
        c.set(loading, 1, c.delay(walking & loops.ends[0], _TOGETHER))
        group, level, slot = loops.digits
        tree = c.wire(Cat(slot, group))
        reached = self._descend(c, tree, level == 0, write, places)
        leaf = self.leaves.read(c, places["leaves"], reached)
        is_leaf = walking & (level == self.op.depth - 1) & below(tree, self.node.shape.pixels)
        pixel = Cat(c.wire(value, self.node.numbers.bits) for value in vars(leaf).values())
        outlet.fill(c.delay(is_leaf, _TOGETHER + READ_CYCLES), [pixel], 1)
        return write.when | walking & c.enable

    def _load(self, c: Circuit, inputs: Sequence[Stream], loading: Bits) -> tuple[Write, Bits]:
        """The maps, one after another. Also returns whether their last word is taken."""
        map_ends, ends, words = Signal(), [], []
        turn, last_map = counter(c, len(inputs), map_ends)
        moves = c.wire(loading & select(turn, [stream.valid for stream in inputs]))
        for index, (source, stream) in enumerate(zip(self.sources, inputs, strict=True)):
            count, chosen = source.shape.channels // self.lanes, loading & (turn == index)
            loops = Odometer(c, [source.shape.pixels, count], moves & chosen)
            c.drive(stream.ready, chosen & loops.ends[1])
            word = c.wire(select(loops.digits[1], split(stream.data, count)))
            values = split(word, self.lanes, source.numbers.signed)
            lifted = (x.shift_left(self.op.lifts[index]) for x in values)
            words.append(Cat(c.wire(x, self.feature) for x in lifted))
            ends.append(loops.ends[0])
        c.drive(map_ends, moves & select(turn, ends))
        writing = c.delay(moves, 1)
        address, _ = counter(c, self.words, writing)
        return Write(address, c.hold(select(turn, words)), writing), map_ends & last_map

    def _descend(
        self, c: Circuit, tree: Bits, at_root: Bits, write: Write, places: Placements
    ) -> Bits:
        """The address of the node below, `_TOGETHER` cycles later, when its turn comes again."""
        child = Signal(self.op.depth)
        node = c.wire(Mux(at_root, 1, child), self.op.depth)
        record = self.splits.read(c, places["splits"], c.hold(Cat(node, tree)))
        first, second = (self._feature(c, index, write, places) for index in record.pair)
        right = c.hold(c.hold(first - second) > c.delay(record.threshold, READ_CYCLES + 2))
        c.drive(child, Cat(right, c.delay(node, _TOGETHER)))
        return Cat(child, c.delay(tree, _TOGETHER))

    def _feature(self, c: Circuit, index: Bits, write: Write, places: Placements) -> Bits:
        bits = tree_levels(self.lanes)
        word = ram(c, places["features"], self.words, write, index[bits:])
        lane = c.delay(c.wire(index, max(1, bits)), READ_CYCLES)
        return c.hold(select(lane, split(word, self.lanes)), shape=self.feature)


@builds(Forest)
def _offer(node: Node, op: Forest, graph: Graph) -> Iterator[ForestKernel]:
    # Heap numbers start at 1, so each tree has an unused first row.
    pairs = np.insert(op.pairs, 0, 0, axis=2).reshape(-1, 2)
    splits = Records(pair=pairs, threshold=np.insert(op.thresholds, 0, 0, axis=2).ravel())
    values = op.leaves.reshape(len(pairs), -1).T
    leaves = Records(**{f"value{index}": column for index, column in enumerate(values)})
    sources = graph.sources(node)
    for lanes in _LANES:
        if not any(source.shape.channels % lanes for source in sources):
            yield ForestKernel(node, sources, op, splits, leaves, lanes)
