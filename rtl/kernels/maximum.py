"""Maxima over windows: pools, and max-convolutions. A parabola is swept across, then down."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from amaranth.hdl import Cat, Mux, Signal

from posefab.boards.board import Resources
from posefab.compile.backend import Timetable
from posefab.compile.fixed import Format, signed_bits
from posefab.compile.graph import Graph, Node, Shape
from posefab.compile.memory import Memory, Placement
from posefab.compile.offers import divisors
from posefab.compile.ops.max_conv import MaxConv
from posefab.compile.ops.pool import MaxPool
from posefab.compile.window import Pair, Window
from posefab.rtl import costs
from posefab.rtl.circuit import (
    Bits,
    Circuit,
    Outlet,
    Stream,
    counter,
    larger,
    rescaled,
    shape_of,
    split,
    tree_levels,
)
from posefab.rtl.fifos import FIFO_CYCLES, fifo
from posefab.rtl.kernel import Placements, RtlKernel
from posefab.rtl.kernels import builds
from posefab.rtl.memories import READ_CYCLES, in_luts, packed, rom, table_bits
from posefab.rtl.walk import TAP_CYCLES, Loop, Taps, Walk, slide, tap_groups, window_walk
from posefab.runtime.stream import Array


@dataclass(frozen=True, eq=False)
class _Sweep:
    """The maximum over a window of `x * 2**lift - prices`, as `result` after a shift."""

    walk: Walk
    result: Format
    prices: Array | None = None  # [channels, taps]
    lift: int = 0
    shift: int = 0

    @property
    def latency(self) -> int:
        return TAP_CYCLES + (self.prices is not None) + tree_levels(len(self.walk.readers)) + 3

    @cached_property
    def inner(self) -> Format:
        """Holds every candidate, and below them the value that stands for the padding."""
        numbers = self.walk.numbers
        if self.prices is None:
            return numbers
        lowest = (numbers.lowest << self.lift) - int(self.prices.max()) - 1
        highest = (numbers.highest << self.lift) - int(self.prices.min())
        return Format(signed_bits(lowest, highest), True, 0)

    def logic(self) -> Resources:
        walk, bits = self.walk, self.inner.bits
        readers, taps = len(walk.readers), walk.pixel_cycles // walk.words
        lane = costs.logic(2 * bits, bits) * (readers - (taps == 1))
        cost = walk.logic() + costs.counters(walk.words)
        if self.prices is not None:
            lane += costs.logic(bits, bits) * (readers + 1)
            cost += costs.lut_rom(walk.pixel_cycles, walk.lanes * readers * table_bits(self.prices))
        return cost + lane * walk.lanes + costs.logic(5, walk.source.channels * self.result.bits)

    def build(self, c: Circuit, source: Stream, sink: Stream, place: Placement) -> Bits:
        outlet = Outlet(c, sink)
        c, lag = outlet.circuit, self.latency - 3
        taps = slide(c, self.walk, source, place, self.walk.numbers.lowest)
        values = taps.values if self.prices is None else self._priced(c, taps, self.prices)
        valid, last = c.delay(taps.valid, lag), c.delay(taps.valid & taps.ends[1], lag)
        first = Signal(init=1)
        c.set(first, last, valid)
        results = []
        for lane in zip(*values, strict=True):
            fresh, best = c.reduced(lane, larger), Signal(shape_of(self.inner), reset_less=True)
            many = self.walk.pixel_cycles > self.walk.words
            c.set(best, fresh, valid & (first | (fresh > best)) if many else None)
            result = best if self.prices is None else rescaled(best, self.shift, self.result)
            results.append(c.hold(result, shape=shape_of(self.result)))
        outlet.fill(c.delay(last, 2), [Cat(results)], self.walk.words)
        return taps.valid & c.enable

    def _priced(self, c: Circuit, taps: Taps, prices: Array) -> list[list[Bits]]:
        walk, bits, readers = self.walk, table_bits(prices), len(self.walk.readers)
        rows = prices.reshape(walk.words, walk.lanes, -1, readers).transpose(0, 2, 3, 1)
        words = packed(rows.reshape(walk.pixel_cycles, -1), bits)
        step, _ = counter(c, len(words), c.delay(taps.valid, TAP_CYCLES - READ_CYCLES))
        word = rom(c, None, words, readers * walk.lanes * bits, step)
        priced, inner = [], self.inner
        for values, inside, own in zip(taps.values, taps.inside, split(word, readers), strict=True):
            pairs = zip(values, split(own, walk.lanes, signed=True), strict=True)
            less = [Mux(inside, x.shift_left(self.lift) - by, inner.lowest) for x, by in pairs]
            priced.append([c.hold(x, shape=shape_of(inner)) for x in less])
        return priced


@dataclass(frozen=True, eq=False)
class MaximumKernel(RtlKernel):
    sweeps: tuple[_Sweep, ...]

    @property
    def label(self) -> str:
        walk = self.sweeps[0].walk
        return f"maximum {len(walk.readers)}x{walk.lanes}"

    @property
    def cycles(self) -> int:
        return max(sweep.walk.cycles for sweep in self.sweeps)

    @property
    def latency(self) -> int:
        return sum(sweep.latency + FIFO_CYCLES for sweep in self.sweeps)

    def timetable(self) -> Timetable:
        times = [sweep.walk.times(self.cycles) for sweep in self.sweeps]
        lead = sum(int(done[0]) for _, done in times[:-1])
        return Timetable((times[0][0],), times[-1][1] + lead)

    def memories(self) -> tuple[Memory, ...]:
        return tuple(sweep.walk.ring(f"ring{i}") for i, sweep in enumerate(self.sweeps))

    def logic(self) -> Resources:
        return sum((sweep.logic() for sweep in self.sweeps), Resources())

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        source = inputs[0]
        for i, sweep in enumerate(self.sweeps[:-1]):
            width = self.node.shape.channels * sweep.result.bits
            swept, queued = Stream.named("swept", width), Stream.named("queued", width)
            sweep.build(c, source, swept, places[f"ring{i}"])
            fifo(c, in_luts(2), 2, swept, queued)
            source = queued
        return self.sweeps[-1].build(c, source, outputs[0], places[f"ring{len(self.sweeps) - 1}"])


def _walk(shape: Shape, numbers: Format, window: Window, lanes: int, together: Pair) -> Walk:
    outer = [Loop(shape.channels // lanes, words=1)]
    return window_walk(shape, numbers, window, lanes, together, outer)


@builds(MaxPool)
def _offer_pool(node: Node, op: MaxPool, graph: Graph) -> Iterator[MaximumKernel]:
    sources = graph.sources(node)
    for lanes in divisors(node.shape.channels):
        for together in tap_groups(op.window):
            walk = _walk(sources[0].shape, node.numbers, op.window, lanes, together)
            yield MaximumKernel(node, sources, (_Sweep(walk, node.numbers),))


@builds(MaxConv)
def _offer_max_conv(node: Node, op: MaxConv, graph: Graph) -> Iterator[MaximumKernel]:
    sources = graph.sources(node)
    for sweeps in (_tables if op.tables else _parabolas)(node, op, sources[0].numbers):
        yield MaximumKernel(node, sources, sweeps)


def _tables(node: Node, op: MaxConv, numbers: Format) -> Iterator[tuple[_Sweep, ...]]:
    channels, side = node.shape.channels, op.window.kernel[0]
    for lanes in divisors(channels):
        for rows, columns in tap_groups(op.window):
            walk = _walk(node.shape, numbers, op.window, lanes, (rows, columns))
            blocks = op.costs.reshape(channels, side // rows, rows, side // columns, columns)
            prices = blocks.swapaxes(2, 3).reshape(channels, -1)
            yield (_Sweep(walk, node.numbers, prices, op.lift, op.shift),)


def _parabolas(node: Node, op: MaxConv, numbers: Format) -> Iterator[tuple[_Sweep, ...]]:
    side, radius = op.window.kernel[0], op.window.before[0]
    across = Window((1, side), before=(0, radius), after=(0, radius))
    down = Window((side, 1), before=(radius, 0), after=(radius, 0))
    for lanes in divisors(node.shape.channels):
        for _, together in tap_groups(across):
            rows = _walk(node.shape, numbers, across, lanes, (1, together))
            middle = _Sweep(rows, node.numbers, op.cost_x, op.lift).inner
            columns = _walk(node.shape, middle, down, lanes, (together, 1))
            first = _Sweep(rows, middle, op.cost_x, op.lift)
            second = _Sweep(columns, node.numbers, op.cost_y, shift=op.shift)
            yield first, second
