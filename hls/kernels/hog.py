"""Histograms of oriented gradients, at one pixel a cycle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from posefab.boards.board import Resources
from posefab.compile import hog
from posefab.compile.backend import Timetable
from posefab.compile.graph import Graph, Node
from posefab.compile.memory import Memory, mux_luts
from posefab.compile.ops.hog import Hog
from posefab.hls.costs import CONTROL, counters, lut_rom, rounding
from posefab.hls.kernels import builds
from posefab.hls.layers import HlsKernel, Layer, Placements, TemplateCall
from posefab.runtime.stream import Array

_STRIP_BITS, _PARTIAL_BITS, _CELL_BITS = 15, 20, 15  # of one direction, as in pf_hog.h
_ENERGY_BITS = 33
_BLOCK_CYCLES = 8  # from a cell's last pixel to the block that it completes


@dataclass(frozen=True, eq=False)
class HogKernel(HlsKernel):
    @property
    def label(self) -> str:
        return "hog"

    @property
    def latency(self) -> int:
        return 20

    @property
    def delay(self) -> int:
        """A pixel's gradient waits for the pixel below it."""
        return self.sources[0].shape.width + 1 + _BLOCK_CYCLES

    @property
    def cycles(self) -> int:
        return self.sources[0].shape.pixels + self.delay + self.latency

    def logic(self) -> Resources:
        cell = hog.BINS * _CELL_BITS
        voting = Resources(lut=180, ff=160)
        # Each of two sums has a choice of weight, an adder, and a way to start again.
        sharing = Resources(lut=5, ff=3) * (hog.BINS * (_STRIP_BITS + _PARTIAL_BITS))
        energy = Resources(lut=2 * mux_luts(4, _CELL_BITS) + 7 * _ENERGY_BITS, dsp=2)
        gain = rounding(_ENERGY_BITS, 8, len(hog.SCALE_STEPS)) + lut_rom(len(hog.GAINS), 8)
        scaling = (rounding(_CELL_BITS + 6, 8, len(hog.SCALE_STEPS)) + Resources(dsp=1)) * hog.BINS
        held = Resources(lut=3 * cell, ff=7 * cell + 5 * _ENERGY_BITS + self.node.word_bits)
        walking = counters(self.cycles, *self.sources[0].shape[:2] * 2)
        return CONTROL + walking + voting + sharing + energy + gain + scaling + held

    def memories(self) -> tuple[Memory, ...]:
        width = self.sources[0].shape.width
        return (
            Memory("lines", width, 2 * 8, "ram"),
            Memory("sums", width // hog.CELL, 2 * hog.BINS * _PARTIAL_BITS, "ram"),
            Memory("above", width // hog.CELL, hog.BINS * _CELL_BITS + _ENERGY_BITS, "ram"),
        )

    def timetable(self) -> Timetable:
        shape = self.sources[0].shape
        ends = _block_ends(shape.height)[:, None] * shape.width + _block_ends(shape.width)
        return Timetable((np.arange(shape.pixels),), ends.ravel() + self.delay)

    def layers(self, placements: Placements) -> Sequence[Layer]:
        height, width, _ = self.sources[0].shape
        constants = {"height": height, "width": width, "cell_shift": hog.CELL_SHIFT}
        constants |= {"energy_bits": _ENERGY_BITS, "floor": hog.FLOOR, "limit": hog.LIMIT}
        return [TemplateCall("hog", "pf_hog.h", constants, placements, {"gains": hog.GAINS})]


def _block_ends(side: int) -> Array:
    """The last row or column that each block reads: the middle of the cell after it."""
    ends = (np.arange(hog.blocks_along(side)) + 2) * hog.CELL + hog.PATCH
    return np.asarray(np.minimum(ends, side) - 1)


@builds(Hog)
def _offer(node: Node, op: Hog, graph: Graph) -> Iterator[HogKernel]:
    yield HogKernel(node, graph.sources(node))
