"""The sizes, tables and pipeline times of a pose tree's circuit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.graph import Shape
from posefab.compile.ops.tree import Tree
from posefab.rtl.dots import ROUNDING_CYCLES, Dots, Rounding, magnitude
from posefab.rtl.memories import READ_CYCLES, Records
from posefab.rtl.tree_passes import Pass, passes
from posefab.runtime.stream import Array

LOOKUP_CYCLES = READ_CYCLES + 1  # to find where a candidate's joint is
FLAGS = ("spreads", "combines", "dequeues", "first", "gathers", "fresh", "ranks", "traces")
PICK_CYCLES = 2  # to choose a term's own map, where the tree has no heads


@dataclass(frozen=True, eq=False)
class TreeLayout:
    op: Tree
    shape: Shape  # of the features
    numbers: Format
    engines: int
    buffers: int  # frames of features

    @property
    def border(self) -> int:
        return 2 * self.op.skeleton.radius

    @property
    def coordinate_bits(self) -> int:
        reach = int(np.abs(self.op.skeleton.offsets).max()) + 2 * self.border + 1
        return (max(self.shape[:2]) + reach).bit_length() + 1

    @property
    def cell_bits(self) -> int:
        return max(1, (self.shape.pixels - 1).bit_length())

    @cached_property
    def dots(self) -> Dots:
        """The multipliers of all terms or, where each has a map of its own, of one."""
        terms = 1 if self.op.selects else 2 * self.engines
        return Dots(self.op.heads.fan_in, terms, magnitude(self.op.heads), self.numbers)

    @cached_property
    def choices(self) -> list[list[int]]:
        """For each of the engines' terms, the maps that it ever takes: few, with many engines."""
        rows = zip(*(p.rows for p in self.passes), strict=True)
        return [sorted(set(own) - {self.op.heads.outputs}) or [0] for own in rows]

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding.of(self.op.heads, self.op.term_format)

    @cached_property
    def passes(self) -> list[Pass]:
        return passes(self.op, self.shape, self.engines)

    @property
    def term_time(self) -> int:
        """From a cell of the scan to its terms."""
        return 1 + READ_CYCLES + PICK_CYCLES * self.op.selects + self.dots.latency + ROUNDING_CYCLES

    @property
    def fetch_cycles(self) -> int:
        return 2 * READ_CYCLES + 1 + 2 * self.engines

    @property
    def drain_cycles(self) -> int:
        return self.term_time + 7

    @cached_property
    def cycles(self) -> int:
        """From whole features to the last word of the poses."""
        between, count = self.fetch_cycles + self.drain_cycles + 1, self.op.candidates
        scans = sum(
            count * (p.height * p.width + LOOKUP_CYCLES + 2) if p.traces else p.height * p.width
            for p in self.passes
        )
        return 1 + scans + between * len(self.passes) + self.emit_cycles

    @property
    def emit_cycles(self) -> int:
        return self.word_cycles * self.op.candidates * (1 + 2 * self.op.joints)

    @property
    def word_cycles(self) -> int:
        return LOOKUP_CYCLES + 2

    @cached_property
    def pass_table(self) -> Records:
        def column(name: str) -> Array:
            return np.array([getattr(p, name) for p in self.passes], np.int64)

        names = [*FLAGS, *["refines"] * self.op.refines, "joint", "parent", "rows", "types"]
        picks = np.transpose(list(map(np.searchsorted, self.choices, column("rows").T)))
        return Records(
            **{name: column(name) for name in names},
            # A term of zero may take any map.
            **({"picks": picks % list(map(len, self.choices))} if self.op.selects else {}),
            base=column("joint") * self.shape.pixels,
            last_row=column("height") - 1,
            last_column=column("width") - 1,
            skip=self.shape.width - column("width") + 1,
        )

    @cached_property
    def head_table(self) -> Records:
        heads = self.op.heads
        weights = np.pad(heads.weights.reshape(heads.outputs, -1), [(0, 1), (0, 0)])
        # Any row may be the lower of a pair, so the start of packed sums is taken off elsewhere.
        bias = np.append(heads.rounding_bias, 0) + self.dots.centre * weights.sum(axis=1)
        shift = np.append(heads.right_shifts - self.rounding.least, 0)
        return Records(weights=weights, bias=bias, shift=shift)

    @cached_property
    def type_table(self) -> Records:
        """`corner` leads from a parent to the first place of its child, and `far` to the last."""
        offsets, radius = np.reshape(self.op.skeleton.offsets, (-1, 2)), self.op.skeleton.radius
        return Records(
            costs=self.op.kernels,
            corner=offsets - radius,
            corner_cell=(offsets - radius) @ [1, self.shape.width],
            far=offsets + radius,
        )
