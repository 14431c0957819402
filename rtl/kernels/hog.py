"""Histograms of oriented gradients, a pixel in each cycle. `compile.hog` has the arithmetic.

A patch is four pixels wide, so behind the votes there are four cycles for its eight bins. Cells
therefore travel as four words of two bins, and a block is normalised in sixteen cycles.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Const, Mux, Signal, signed

from posefab.boards.board import Resources
from posefab.compile import hog
from posefab.compile.backend import Timetable
from posefab.compile.fixed import PIXELS, Format
from posefab.compile.graph import Graph, Node, Shape
from posefab.compile.hog import BINS, CELL, PATCH
from posefab.compile.memory import Memory, Placement
from posefab.compile.ops.hog import Hog
from posefab.rtl import costs
from posefab.rtl.circuit import Bits, Circuit, Odometer, Outlet, Stream, counter, split
from posefab.rtl.dots import accumulated
from posefab.rtl.fifos import FIFO_CYCLES
from posefab.rtl.kernel import Placements, RtlKernel
from posefab.rtl.kernels import builds
from posefab.rtl.memories import line, line_memory, lookup
from posefab.rtl.walk import TAP_CYCLES, Loop, Taps, Walk, slide

_LANES = BINS // PATCH
_BLOCK_WORDS = hog.CHANNELS // _LANES

# The widths of a sum of votes along a patch, along a cell, and over a cell.
_RUN_BITS, _ROW_BITS, _AREA_BITS = (
    (3 * PIXELS.highest * weight).bit_length() for weight in (PATCH, 8 * PATCH, (8 * PATCH) ** 2)
)
_CELLS = Format(_AREA_BITS - hog.CELL_SHIFT, signed=False, exponent=0)
_ENERGY_BITS = 2 * _CELLS.bits + 2

_VOTE_CYCLES, _SQUARE_CYCLES, _GAIN_CYCLES, _SCALE_CYCLES = 4, 3, 4, 3
_CELL_CYCLES = _VOTE_CYCLES + PATCH + 8  # from the last pixel that a cell needs into the ring
_ARITHMETIC = Resources(lut=1200, lutram=94, ff=1000, dsp=2 * _LANES)  # as Yosys counts it


class _RowWalk(Walk):
    """A row of cells comes all at once, so the ring holds two."""

    @cached_property
    def capacity(self) -> int:
        return 2 * self.source.width


@dataclass(frozen=True, eq=False)
class HogKernel(RtlKernel):
    @property
    def label(self) -> str:
        return "gradient histograms"

    @property
    def picture(self) -> Shape:
        return self.sources[0].shape

    @property
    def cycles(self) -> int:
        """The last row's gradients follow it, while the input waits."""
        return (self.picture.height + 1) * self.picture.width

    @property
    def latency(self) -> int:
        normalising = _SQUARE_CYCLES + _BLOCK_WORDS + _GAIN_CYCLES + _SCALE_CYCLES
        return _CELL_CYCLES + TAP_CYCLES + normalising + 1 + FIFO_CYCLES

    @cached_property
    def walk(self) -> Walk:
        rows, columns, _ = self.node.shape
        cells = Shape(rows + 1, (columns + 1) * PATCH, _LANES)
        blocks = Loop(rows, down=1), Loop(columns, across=PATCH)
        words = Loop(2, down=1), Loop(2 * PATCH, across=1)
        return _RowWalk(cells, _CELLS, _LANES, (0, 0), blocks, words)

    def timetable(self) -> Timetable:
        """A block reaches a patch beyond its two cells, and then waits for those on its left."""
        ys, xs = (
            np.minimum(np.arange(2 * CELL, side + 1, CELL) + PATCH, side) - 1
            for side in self.picture[:2]
        )
        ready = np.add.outer((ys + 1) * self.picture.width, xs).ravel()
        turns = np.arange(len(ready)) * _BLOCK_WORDS
        writes = np.maximum.accumulate(ready - turns) + turns + _BLOCK_WORDS
        return Timetable((np.arange(self.picture.pixels),), writes)

    def memories(self) -> tuple[Memory, ...]:
        return (
            line_memory("pixels", self.picture.width - 1, 2 * PIXELS.bits),
            line_memory("sums", self.walk.source.width, 2 * _LANES * _AREA_BITS),
            self.walk.ring(),
        )

    def logic(self) -> Resources:
        height, width, _ = self.picture
        counts = height, height, width, width, width // 2, width // 2, width // 2
        return _ARITHMETIC + self.walk.logic() + costs.counters(*counts)

    def build(
        self, c: Circuit, inputs: Sequence[Stream], outputs: Sequence[Stream], places: Placements
    ) -> Bits:
        cells = Stream.named("cells", _LANES * _CELLS.bits)
        first, last = Outlet(c, cells), Outlet(c, outputs[0])
        busy, valid, gradient = self._gradients(first.circuit, inputs[0], places["pixels"])
        runs = _runs(first.circuit, valid, *gradient)
        first.fill(*self._cells(first.circuit, *runs, places["sums"]), 1)
        taps = slide(last.circuit, self.walk, cells, places["ring"])
        last.fill(*_normalised(last.circuit, taps), _BLOCK_WORDS)
        return busy

    def _gradients(
        self, c: Circuit, source: Stream, place: Placement
    ) -> tuple[Bits, Bits, list[Bits]]:
        """Whether it steps, and the gradient of the pixel above the one that it takes."""
        (height, width, _), step = self.picture, Signal()
        loops = Odometer(c, [height + 1, width], step)
        row, column = loops.digits
        beyond = Signal()
        c.set(beyond, row == height - 1, step & loops.ends[1])
        c.drive(step, source.valid | beyond)
        c.drive(source.ready, c.enable & ~beyond)
        moving, left = c.gated(c.wire(c.enable & step)), Signal(PIXELS.bits)
        right, above = split(line(moving, place, Cat(source.data, left), width - 1), 2)
        c.drive(left, moving.delay(right, 2))
        gx = Mux((column == 0) | loops.ends[1], 0, right - left)
        gy = Mux((row == 1) | beyond, 0, source.data - above)
        gradient = [c.hold(g, shape=signed(PIXELS.bits + 1)) for g in (gx, gy)]
        return moving.enable, c.delay(step & (row != 0), 1), gradient

    def _cells(
        self, c: Circuit, valid: Bits, runs: Bits, place: Placement
    ) -> tuple[Bits, list[Bits]]:
        height, words, _ = self.walk.source
        across = words // PATCH, 1, PATCH
        valid, rows = _shared(c, valid, runs, across, _ROW_BITS, lambda c, x: c.delay(x, PATCH))
        down = height, PATCH, words
        valid, areas = _shared(
            c, valid, rows, down, _AREA_BITS, lambda c, x: line(c, place, x, words)
        )
        return valid, [Cat(area[hog.CELL_SHIFT :] for area in split(areas, _LANES))]


def _votes(c: Circuit, gx: Bits, gy: Bits) -> list[Bits]:
    """Each bin's share of a gradient, `_VOTE_CYCLES` later."""
    x, y = (c.hold(abs(g), shape=PIXELS.bits) for g in (gx, gy))
    is_steep = c.wire(y > x)
    high, low = c.hold(Mux(is_steep, y, x)), c.hold(Mux(is_steep, x, y))
    flatness, rest, low = c.hold(high - 2 * low), c.hold(high - low), c.hold(low)
    slants, slant = flatness[-1], c.wire(-flatness, PIXELS.bits)
    axis = c.hold(Mux(slants, 0, flatness), shape=PIXELS.bits) << 1
    diagonal = c.hold(Mux(slants, _tripled(slant), 0))
    between = c.hold(Mux(slants, rest, low), shape=PIXELS.bits - 1) << 2
    steep, back = c.delay(is_steep, _VOTE_CYCLES - 1), c.delay(gx[-1] ^ gy[-1], _VOTE_CYCLES)
    return [
        Mux(chosen, share, 0)
        for share, chosen in (
            (axis, ~steep),
            (between, ~steep & ~back),
            (diagonal, ~back),
            (between, steep & ~back),
            (axis, steep),
            (between, steep & back),
            (diagonal, back),
            (between, ~steep & back),
        )
    ]


def _tripled(value: Bits) -> Bits:
    """As a sum, because synthesis would give a product a DSP."""
    return (value + value.shift_left(1))[: len(value) + 2]


def _runs(c: Circuit, valid: Bits, gx: Bits, gy: Bits) -> tuple[Bits, Bits]:
    """The votes of a patch's pixels in one row, summed, as words that follow each other."""
    valid = c.delay(valid, _VOTE_CYCLES)
    last = c.wire(valid & counter(c, PATCH, valid)[1])
    sums = Cat(accumulated(c, vote, _RUN_BITS, valid, last, PATCH) for vote in _votes(c, gx, gy))
    waiting = Signal(PATCH)
    c.set(waiting, Mux(last, -1, waiting[1:]))
    word, _ = counter(c, PATCH, waiting[0])
    return c.delay(waiting[0], 1), c.hold(sums.word_select(word, _LANES * _RUN_BITS))


def _shared(
    c: Circuit,
    valid: Bits,
    word: Bits,
    counts: tuple[int, int, int],
    bits: int,
    kept: Callable[[Circuit, Bits], Bits],
) -> tuple[Bits, Bits]:
    """Along one axis, give each patch three times to its own cell, and once to the next nearest.

    `counts` are the cells, the terms of a patch, and the words from one term to the next, for
    which the two cells' sums are `kept`.
    """
    loops = Odometer(c, [counts[0], 2, *counts[1:]], valid)
    cell, odd, term, _ = loops.digits
    ends = term == counts[1] - 1
    final = ends & odd & (cell == counts[0] - 1)
    flags = (cell == 0) & ~odd & (term == 0), ends, odd, final, final | ends & ~odd & (cell != 0)
    fresh, ends, odd, final, whole = (c.hold(flag) for flag in flags)
    valid, earlier, later, results = c.delay(valid, 1), Signal(2 * _LANES * bits), [], []
    for value, sums in zip(split(word, _LANES), split(earlier, _LANES), strict=True):
        shares = c.hold(_tripled(value)), c.hold(value)
        own, other = (
            c.wire(Mux(fresh, 0, total) + share, bits)
            for total, share in zip(split(sums, 2), shares, strict=True)
        )
        later += [Mux(ends & odd, other, own), Mux(ends, Mux(odd, own, 0), other)]
        results.append(c.hold(Mux(final, own, other)))
    c.drive(earlier, kept(c.gated(c.wire(c.enable & valid)), Cat(later)))
    return c.delay(valid & whole, 1), Cat(results)


def _normalised(c: Circuit, taps: Taps) -> tuple[Bits, list[Bits]]:
    """A block's words wait until its energy is known. The walk never pauses within a block."""
    (values,), lag = taps.values, TAP_CYCLES + _SQUARE_CYCLES
    operands = [c.hold(value) for value in values]
    squares = c.hold(sum(c.hold(x * x) for x in operands))
    valid, last = c.delay(taps.valid, lag), c.delay(taps.valid & taps.ends[0], lag)
    gain, scale = _gain(c, accumulated(c, squares, _ENERGY_BITS, valid, last, _BLOCK_WORDS))
    wait, results = _BLOCK_WORDS + _GAIN_CYCLES, []
    for operand in operands:
        product = c.hold(c.delay(operand, _SQUARE_CYCLES - 1 + wait) * gain)
        scaled = c.hold(product[2:] >> c.hold(scale))
        results.append(c.hold(Mux(scaled > hog.LIMIT, hog.LIMIT, scaled), shape=hog.BLOCKS.bits))
    return c.delay(valid, wait + _SCALE_CYCLES), [Cat(results)]


def _gain(c: Circuit, squares: Bits) -> tuple[Bits, Bits]:
    """The factor and the shift that normalise a block, `_GAIN_CYCLES` later."""
    energy, steps = c.hold(squares + hog.FLOOR, shape=_ENERGY_BITS), Const(0)
    for count, step in enumerate(hog.SCALE_STEPS.tolist(), 1):
        steps = Mux(energy[step.bit_length() - 1 :][:2].any(), count, steps)
    scale = c.hold(steps)
    index = c.hold(c.hold(energy) >> Cat(0, scale), shape=range(len(hog.GAINS)))
    gain = lookup(c, hog.GAINS.tolist(), int(hog.GAINS.max()).bit_length(), index)
    return c.hold(gain), c.delay(scale, 2)


@builds(Hog)
def _offer(node: Node, op: Hog, graph: Graph) -> Iterator[HogKernel]:
    yield HogKernel(node, graph.sources(node))
