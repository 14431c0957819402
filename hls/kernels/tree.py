"""The pose tree, on one engine. The layers before it wait while it works."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posefab.boards.board import Resources
from posefab.compile.backend import Timetable
from posefab.compile.graph import Graph, Node
from posefab.compile.memory import Memory, in_luts, mux_luts
from posefab.compile.ops.tree import Tree
from posefab.compile.tree_jobs import Job, Mode, downward_jobs, shift_jobs, upward_jobs
from posefab.hls.costs import CONTROL, counters, dot_product, lut_rom, rounding
from posefab.hls.kernels import builds
from posefab.hls.kernels.conv import banked
from posefab.hls.layers import HlsKernel, Layer, Placements, TemplateCall, table_bits
from posefab.runtime.stream import Array

_JOB_CYCLES = 40  # fetching a job and its two rows of weights, and draining the engine's pipeline
_ADDRESS_DSPS = 4


@dataclass(frozen=True, eq=False)
class TreeKernel(HlsKernel):
    op: Tree

    @property
    def label(self) -> str:
        return "pose_tree"

    @property
    def side(self) -> int:
        return 2 * self.op.skeleton.radius + 1

    @cached_property
    def jobs(self) -> tuple[list[Job], list[Job]]:
        skeleton = self.op.skeleton
        return upward_jobs(skeleton), downward_jobs(skeleton) + shift_jobs(self.op.shift_rows)

    @property
    def cycles(self) -> int:
        return self.sources[0].shape.pixels + self.latency

    @cached_property
    def stall(self) -> int:
        (height, width, _), border = self.sources[0].shape, self.side - 1
        sizes = {Mode.TRANSFORM: (height + border) * (width + border), Mode.TRACE: self.side**2}
        sizes[Mode.SHIFT] = 1
        upward, downward = (
            sum(sizes.get(job.mode, height * width) + _JOB_CYCLES for job in jobs)
            for jobs in self.jobs
        )
        roots = (height + 1) * (width + 1) + _JOB_CYCLES
        return (
            upward + roots + self.op.candidates * (downward + _JOB_CYCLES) + self.node.shape.pixels
        )

    def timetable(self) -> Timetable:
        """The poses leave during the stall, which takes no time here."""
        cells = self.sources[0].shape.pixels
        return Timetable((np.arange(cells),), np.full(self.node.shape.pixels, cells))

    def memories(self) -> tuple[Memory, ...]:
        op, source = self.op, self.sources[0]
        cells, delays = source.shape.pixels, max(1, self.side - 1)
        return (
            Memory("features", cells, source.word_bits, "dual"),
            Memory("scores", op.joints * cells, op.score_bits, "ram"),
            Memory("message", cells, op.score_bits, "ram"),
            Memory("lines", source.shape.width + delays, delays * (op.score_bits + 2), "ram"),
            Memory("weights", op.heads.outputs, op.heads.fan_in * op.heads.weight_bits, "rom"),
        )

    def logic(self) -> Resources:
        op, heads, source = self.op, self.op.heads, self.sources[0]
        wide, dots = op.score_bits + 2, 2 if op.skeleton.pairing == "tied" else 1
        term = (
            dot_product(heads.fan_in, heads.weight_bits, source.numbers.bits)
            + rounding(heads.sum_bits, op.term_format.bits, heads.shift_range + 1)
            + Resources(lut=heads.sum_bits, ff=heads.fan_in * heads.weight_bits + source.word_bits)
            + Resources(lut=mux_luts(heads.outputs, source.numbers.bits) * op.selects)
        )
        # Each cost of a kernel is subtracted, compared and selected.
        size, cost_bits = len(op.kernels[0]), table_bits(op.kernels)
        taps = Resources(lut=3 * wide, ff=3 * wide + cost_bits) * size
        choosing = mux_luts(size, cost_bits) if op.tables else 2 * mux_luts(self.side, wide)
        sums = Resources(lut=16 * wide + choosing, ff=16 * wide) + self._moves()
        walking = counters(*[op.joints * source.shape.pixels] * 12) + Resources(dsp=_ADDRESS_DSPS)
        return CONTROL * 5 + term * dots + taps + sums + walking + self._roots() + self._tables()

    def _moves(self) -> Resources:
        """The shifts of one pose, and their addition to its cells."""
        op, bits = self.op, self.op.term_format.bits
        held = in_luts(2 * op.joints, bits, "ram")
        return (held + Resources(lut=2 * op.score_bits, ff=bits)) * op.refines

    def _roots(self) -> Resources:
        op, shape = self.op, self.sources[0].shape
        place = op.score_bits + shape.height.bit_length() + shape.width.bit_length()
        lines = 4 * (2 * op.score_bits // 3 + 1) * (shape.width // 64 + 1) + 2 * place
        ranking = Resources(lut=op.score_bits + 2 * place, ff=place) * op.candidates
        return ranking + Resources(
            lut=lines + 9 * op.score_bits, lutram=lines, ff=9 * op.score_bits
        )

    def _tables(self) -> Resources:
        heads = self.op.heads
        wide = sum((lut_rom(len(t), t.shape[1] * table_bits(t)) for t in self._rows), Resources())
        return wide + lut_rom(heads.outputs, heads.sum_bits + heads.shift_range.bit_length())

    @property
    def _rows(self) -> tuple[Array, Array]:
        return self.op.kernels, np.array(self.jobs[0] + self.jobs[1], int)

    def layers(self, placements: Placements) -> Sequence[Layer]:
        op, heads, shape = self.op, self.op.heads, self.sources[0].shape
        shift, (costs, jobs) = int(heads.right_shifts.min()), self._rows
        constants = {
            "height": shape.height,
            "width": shape.width,
            "joints": op.joints,
            "root": op.skeleton.root,
            "radius": op.skeleton.radius,
            "tied": int(op.skeleton.pairing == "tied"),
            "tables": int(op.tables),
            "selects": int(op.selects),
            "cell_steps": op.cell_steps,
            "candidates": op.candidates,
            "heads": heads.outputs,
            "kernels": len(costs),
            "longest_offset": int(np.abs(op.skeleton.offsets).max()),
            "upward_jobs": len(self.jobs[0]),
            "downward_jobs": len(self.jobs[1]),
            "sum_bits": heads.sum_bits,
            "shift": shift,
            "term_bits": op.term_format.bits,
            "score_bits": op.score_bits,
        }
        tables = {
            "weights": banked(heads.weights.reshape(heads.outputs, -1), placements["weights"]),
            "biases": heads.rounding_bias,
            "shifts": heads.right_shifts - shift,
            "costs": costs,
            "jobs": jobs,
        }
        return [TemplateCall("pose_tree", "pf_tree.h", constants, placements, tables)]


@builds(Tree)
def _offer(node: Node, op: Tree, graph: Graph) -> Iterator[TreeKernel]:
    yield TreeKernel(node, graph.sources(node), op)
