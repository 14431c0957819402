"""Every convolution, folded over pixels, groups, outputs, taps and inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from amaranth.hdl import Cat, Mux, Signal

from posefab.boards.board import Resources
from posefab.compile.backend import Timetable
from posefab.compile.fixed import Format
from posefab.compile.graph import Graph, Node
from posefab.compile.memory import Memory, ceil_div
from posefab.compile.offers import divisors
from posefab.compile.ops.conv import Conv
from posefab.compile.window import Pair
from posefab.rtl import costs
from posefab.rtl.circuit import Bits, Circuit, Outlet, Stream, chunks, counter, select, split
from posefab.rtl.dots import ROUNDING_CYCLES, Dots, Rounding, accumulated, magnitude
from posefab.rtl.fifos import FIFO_CYCLES, fifo
from posefab.rtl.kernel import Placements
from posefab.rtl.kernels import builds
from posefab.rtl.memories import READ_CYCLES, in_luts, packed, rom
from posefab.rtl.walk import TAP_CYCLES, Loop, Walk, WalkKernel, slide, tap_groups, window_walk
from posefab.runtime.stream import Array

_MOST_PRODUCTS = 4096  # in a cycle, which is more than any Zynq has DSPs for


@dataclass(frozen=True, eq=False)
class ConvKernel(WalkKernel):
    """In a cycle, `groups` groups each take `lanes` channels of `taps` taps into `outputs` sums."""

    op: Conv
    magnitude: int
    rounding: Rounding
    groups: int
    taps: Pair
    lanes: int
    outputs: int

    pixels: ClassVar[int] = 1  # results side by side

    @property
    def label(self) -> str:
        groups = f"{self.groups}x" if self.groups > 1 else ""
        packing = (" packed" if self.pixels == 1 else " on 2 pixels") * self.dots.packs
        return f"convolve {groups}{self.dots.lanes}x{self.outputs}{packing}"

    @cached_property
    def dots(self) -> Dots:
        lanes = self.taps[0] * self.taps[1] * self.lanes
        return Dots(lanes, self.outputs, self.magnitude, self.sources[0].numbers)

    @property
    def weight_bits(self) -> int:
        return self.dots.weight_bits

    @property
    def sums(self) -> int:
        return self.groups * self.outputs * self.pixels

    @property
    def folds(self) -> int:
        """The turns that the outputs of one group take."""
        return ceil_div(self.op.outputs // self.op.groups, self.outputs)

    @property
    def fold_cycles(self) -> int:
        return self.op.fan_in // self.dots.lanes

    @cached_property
    def walk(self) -> Walk:
        # The weights of later lanes are stored later, so their ROM runs on into a pause.
        walk = self._window_walk()
        return replace(walk, rest=self.dots.length - 1 if walk.pixel_cycles > 1 else 0)

    def _window_walk(self) -> Walk:
        source, words = self.sources[0], self.op.group_inputs // self.lanes
        outer = Loop(self.op.groups // self.groups, words=words), Loop(self.folds)
        geometry = source.shape, source.numbers, self.op.window, self.groups * self.lanes, self.taps
        return window_walk(*geometry, outer, [Loop(words, words=1)])

    @cached_property
    def rounders(self) -> int:
        """The fewest that finish one fold's sums before the next fold's are there."""
        return next(n for n in divisors(self.sums) if self.sums // n <= self.fold_cycles)

    @property
    def drain_cycles(self) -> int:
        return self.sums // self.rounders

    @property
    def pixel_words(self) -> int:
        return self.op.groups // self.groups * self.folds * self.drain_cycles

    @property
    def latency(self) -> int:
        draining = self.drain_cycles + READ_CYCLES + ROUNDING_CYCLES
        return TAP_CYCLES + self.dots.latency + draining + 1 + FIFO_CYCLES

    @property
    def _weight_word_bits(self) -> int:
        return self.groups * self.outputs * self.dots.lanes * self.weight_bits

    def memories(self) -> tuple[Memory, ...]:
        weights = Memory("weights", self.walk.pixel_cycles, self._weight_word_bits, "rom")
        return weights, self.walk.ring()

    def logic(self) -> Resources:
        bits, turns = self.rounding.sum_bits, self.drain_cycles
        accumulators = costs.logic((bits + 1) * (self.fold_cycles > 1), 2 * bits) * self.sums
        draining = costs.logic(costs.mux(turns, bits), 2 * bits) + self.rounding.logic()
        settings = costs.lut_rom(self.pixel_words, self.rounders * sum(self.rounding.widths))
        counts = self.walk.pixel_cycles, turns, self.pixel_words, self.pixel_words, self.walk.rest
        control = costs.counters(*counts) + costs.logic(10, self.node.word_bits + 30)
        arithmetic = self.dots.logic() * self.groups + accumulators + draining * self.rounders
        return self.walk.logic() + arithmetic + settings + control

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        outlet = Outlet(c, outputs[0])
        c, step = outlet.circuit, Signal(range(self.walk.pixel_cycles))
        taps = slide(c, self.walk, inputs[0], places["ring"])
        self._count(c, step, taps.valid)
        words = packed(self._stored(self._weights_in_time()), self.weight_bits)
        weights = rom(c, places["weights"], words, self._weight_word_bits, step)
        sums = []
        for group, own in enumerate(split(weights, self.groups)):
            sums += self._sums(c, [chunks(word, self.lanes)[group] for word in taps.values], own)
        lag, bits = TAP_CYCLES + self.dots.latency, self.rounding.sum_bits
        valid, last = c.delay(taps.valid, lag), c.delay(taps.valid & taps.ends[2], lag)
        totals = [accumulated(c, x, bits, valid, last, self.fold_cycles) for x in sums]
        outlet.fill(*self._drain(c, totals, last), self.pixel_words)
        return taps.valid & c.enable

    def _sums(self, c: Circuit, values: Sequence[Sequence[Bits]], weights: Bits) -> list[Bits]:
        """Of one group, from its channels in each reader's word."""
        return self.dots.build(c, [x for word in values for x in word], weights)

    def _count(self, c: Circuit, step: Bits, valid: Bits) -> None:
        """The ROM's address. It never stops, but starts afresh when the steps do."""
        early, count = c.delay(valid, TAP_CYCLES - READ_CYCLES - 1), self.walk.pixel_cycles
        c.set(step, Mux(early & ~c.delay(early, 1) | (step == count - 1), 0, step + 1))

    def _drain(self, c: Circuit, totals: Sequence[Bits], fresh: Bits) -> tuple[Bits, list[Bits]]:
        """Round a fold's sums, a few in each cycle, while the next fold accumulates."""
        draining = Signal()
        turn, last = counter(c, self.drain_cycles, draining)
        c.set(draining, fresh | draining & ~last)
        widths = self.rounding.widths * self.rounders
        words = packed(self._settings().reshape(self.pixel_words, -1), widths)
        settings = rom(c, None, words, sum(widths), counter(c, self.pixel_words, draining)[0])
        results = []
        for rounder, own in enumerate(split(settings, self.rounders)):
            total = c.delay(select(turn, totals[rounder :: self.rounders]), READ_CYCLES)
            results.append(self.rounding.build(c, total, own))
        return c.delay(draining, READ_CYCLES + ROUNDING_CYCLES), [Cat(results)]

    def _padded(self, by_output: Array) -> Array:
        """With zeros for the outputs that fill the last fold."""
        missing = self.op.groups * self.folds * self.outputs - len(by_output)
        return np.pad(by_output, [(0, missing)] + [(0, 0)] * (by_output.ndim - 1))

    def _weights_in_time(self) -> Array:
        """[step, group, output, lane]"""
        (height, width), (rows, columns) = self.op.window.kernel, self.taps
        by_output = -1, self.groups, self.folds, self.outputs
        by_input = height // rows, rows, width // columns, columns
        by_lane = self.op.group_inputs // self.lanes, self.lanes
        weights = self._padded(self.op.weights).reshape(*by_output, *by_input, *by_lane)
        in_time = weights.transpose(0, 2, 4, 6, 8, 1, 3, 5, 7, 9)
        return in_time.reshape(-1, self.groups, self.outputs, self.dots.lanes)

    def _stored(self, weights: Array) -> Array:
        words = self.dots.arranged(weights)
        lanes = [np.roll(words[:, :, :, i], lag, axis=0) for i, lag in enumerate(self.dots.lags)]
        return np.asarray(np.stack(lanes, axis=3).reshape(len(words), -1))

    def _settings(self) -> Array:
        """The bias and the shift of each sum, in the order in which they are rounded."""
        weights, bias, shifts = (
            self._padded(part).repeat(self.pixels, axis=0)
            for part in (
                self.op.weights,
                self.op.rounding_bias,
                self.op.right_shifts - self.rounding.least,
            )
        )
        return np.column_stack([bias - self._excess(weights.reshape(len(bias), -1)), shifts])

    def _excess(self, weights: Array) -> Array:
        return self.dots.excess(weights)


@dataclass(frozen=True, eq=False)
class PairKernel(ConvKernel):
    """Where no two outputs share their inputs, as in a depthwise layer, two pixels share a weight.

    So values and weights trade places in the DSPs. The values are made unsigned, and then the lower
    one borrows nothing from the upper.
    """

    pixels: ClassVar[int] = 2

    @cached_property
    def dots(self) -> Dots:
        lanes, bits = self.taps[0] * self.taps[1] * self.lanes, self.sources[0].numbers.bits
        return Dots(lanes, 2, (1 << bits) - 1, Format(self.weight_bits, True, 0))

    @property
    def weight_bits(self) -> int:
        return max(2, self.magnitude.bit_length() + 1)

    @cached_property
    def walk(self) -> Walk:
        walk, stride = self._window_walk(), self.op.window.stride[1]
        pairs = Loop(self.node.shape.width // 2, across=2 * stride)
        readers = sorted({(y, x + by) for y, x in walk.readers for by in (0, stride)})
        return replace(walk, pixels=(walk.pixels[0], pairs), readers=tuple(readers))

    @property
    def latency(self) -> int:
        return super().latency + FIFO_CYCLES

    def timetable(self) -> Timetable:
        table = super().timetable()
        return Timetable(table.reads, table.writes.repeat(2))

    def logic(self) -> Resources:
        late = 2 * self.groups * self.sources[0].numbers.bits * sum(n > 2 for n in self.dots.lags)
        unpairing = costs.logic(self.node.word_bits + 10, 5 * self.node.word_bits)
        return super().logic() + unpairing + Resources(lut=late, lutram=late)

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        made, queued = (Stream.named(name, 2 * self.node.word_bits) for name in ("made", "queued"))
        busy, sink = super().build(c, inputs, [made], places), outputs[0]
        fifo(c, in_luts(2), 2, made, queued)
        second, _ = counter(c, 2, sink.valid & sink.ready)
        values = split(queued.data, 2 * self.node.shape.channels)
        c.drive(sink.data, Mux(second, Cat(values[1::2]), Cat(values[::2])))
        c.drive(sink.valid, queued.valid)
        c.drive(queued.ready, sink.ready & second)
        return busy

    def _sums(self, c: Circuit, values: Sequence[Sequence[Bits]], weights: Bits) -> list[Bits]:
        read, stride = dict(zip(self.walk.readers, values, strict=True)), self.op.window.stride[1]
        lanes = [
            pair
            for y, x in self._window_walk().readers
            for pair in zip(read[y, x], read[y, x + stride], strict=True)
        ]
        operands = [
            c.wire(c.delay((x + self._lift)[: len(x)], lag), self.dots.weight_bits)
            for pair, lag in zip(lanes, self.dots.lags, strict=True)
            for x in pair
        ]
        return self.dots.build(c, split(weights, len(lanes)), Cat(operands))

    @property
    def _lift(self) -> int:
        return -self.sources[0].numbers.lowest

    def _stored(self, weights: Array) -> Array:
        return weights.reshape(len(weights), -1)

    def _excess(self, weights: Array) -> Array:
        return np.asarray(self.dots.excess(weights) + self._lift * weights.sum(axis=1))


def _output_counts(op: Conv) -> list[int]:
    """A dense layer may leave its last fold part empty. For each number of folds, the least."""
    if op.groups > 1:
        return divisors(op.outputs // op.groups)
    counts = {ceil_div(op.outputs, folds) for folds in range(1, op.outputs + 1)}
    return sorted({1} | {count + count % 2 for count in counts})


@builds(Conv)
def _offer(node: Node, op: Conv, graph: Graph) -> Iterator[ConvKernel]:
    common = node, graph.sources(node), op, magnitude(op), Rounding.of(op, node.numbers)
    within = [(1, lanes, n) for lanes in divisors(op.group_inputs) for n in _output_counts(op)]
    across = [(n, op.group_inputs, op.outputs // op.groups) for n in divisors(op.groups)[1:]]
    for taps in tap_groups(op.window):
        for groups, lanes, outputs in within + across:
            if groups * lanes * outputs * taps[0] * taps[1] > _MOST_PRODUCTS:
                continue
            yield ConvKernel(*common, groups, taps, lanes, outputs)
            if outputs == 1 and op.outputs // op.groups % 2 and node.shape.width % 2 == 0:
                pair = PairKernel(*common, groups, taps, lanes, outputs)
                # Its two pixels leave one after the other.
                if pair.dots.packs and pair.walk.pixel_cycles > 2:
                    yield pair
