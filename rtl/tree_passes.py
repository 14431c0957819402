"""A pose tree as passes over its maps, each of which serves several types at once.

A pass reads each cell's features once. From them, an engine computes the child's term of one type,
whose max-convolution it queues, and the parent's term of the type that it queued in the last pass.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from posefab.compile.graph import Shape
from posefab.compile.ops.tree import Tree
from posefab.compile.tree_jobs import Job, Mode, downward_jobs, upward_jobs


@dataclass(frozen=True)
class Pass:
    joint: int  # whose scores it reads, and may write
    height: int
    width: int
    rows: tuple[int, ...]  # of the heads: for each engine, a child's term and a parent's
    types: tuple[int, ...]  # for each engine
    parent: int = 0  # of `joint`, when tracing
    spreads: bool = False  # queue the max-convolution of scores + child's term
    combines: bool = False  # message = the best of the parents' terms and the message so far
    dequeues: bool = False  # those terms have the queued max-convolutions added
    first: bool = False  # there is no message, or no best child, so far
    gathers: bool = False  # scores = scores + the first child's term + message
    fresh: bool = False  # there are no scores so far
    ranks: bool = False  # find the best local maxima
    traces: bool = False  # find the child of each candidate's parent, among one type's places
    refines: bool = False  # a trace of no steps, whose two terms are the shifts of `joint`


def passes(op: Tree, shape: Shape, engines: int) -> list[Pass]:
    """The row after the heads' last stands for a term of zero."""
    zero, border = op.heads.outputs, 2 * op.skeleton.radius
    blank = Pass(0, shape.height, shape.width, (zero,) * 2 * engines, (0,) * engines)
    wide = replace(blank, height=shape.height + border, width=shape.width + border)
    tied = op.skeleton.pairing == "tied"
    found: list[Pass] = []
    waiting: list[Job] = []
    for job in upward_jobs(op.skeleton):
        if job.mode in (Mode.SEED, Mode.GATHER):
            found += _message(waiting, job, blank, wide, tied)
            waiting = []
        else:
            waiting.append(job)
    # The first pass is long enough to flush what a reset left in the engines' lines.
    found[0] = replace(found[0], height=wide.height, width=wide.width)
    around = replace(blank, height=shape.height + 1, width=shape.width + 1)
    found.append(replace(around, joint=op.skeleton.root, ranks=True))
    patch = replace(blank, height=border + 1, width=border + 1, traces=True)
    found += [_trace(job, patch, tied) for job in downward_jobs(op.skeleton)]
    cell = replace(patch, height=1, width=1, refines=True)
    return found + [
        replace(cell, joint=joint, parent=joint, rows=(row, row + 1, *blank.rows[2:]))
        for joint, row in enumerate(op.shift_rows[::2])
    ]


def _message(
    jobs: Sequence[Job], gather: Job, blank: Pass, wide: Pass, tied: bool
) -> Iterator[Pass]:
    """An engine with no type left repeats the last one, which leaves the maximum as it is."""
    engines = len(blank.types)
    filled = [*jobs, *list(jobs[-1:]) * (-len(jobs) % engines)]
    groups = [filled[start : start + engines] for start in range(0, len(filled), engines)]
    spreads = bool(jobs) and jobs[0].mode == Mode.TRANSFORM
    present = blank
    for index, group in enumerate(groups):
        if spreads:
            rows = _with(present.rows, 0, [job.child_row for job in group] if tied else [])
            types, size = tuple(job.type for job in group), (wide.height, wide.width)
            present = replace(present, rows=rows, types=types, height=size[0], width=size[1])
        if index or spreads:
            yield replace(present, joint=group[0].child, spreads=spreads)
        rows = _with(blank.rows, 1, [job.parent_row for job in group])
        present = replace(blank, rows=rows, combines=True, dequeues=spreads, first=index == 0)
    rows = _with(present.rows, 0, [gather.parent_row] if gather.first else [])
    yield replace(present, joint=gather.parent, rows=rows, gathers=True, fresh=gather.first)


def _trace(job: Job, patch: Pass, tied: bool) -> Pass:
    rows = _with(_with(patch.rows, 0, [job.child_row] if tied else []), 1, [job.parent_row])
    types = (job.type,) * len(patch.types)
    return replace(
        patch, joint=job.child, parent=job.parent, rows=rows, types=types, first=job.first
    )


def _with(rows: tuple[int, ...], side: int, chosen: Sequence[int]) -> tuple[int, ...]:
    changed = list(rows)
    changed[side : 2 * len(chosen) : 2] = chosen
    return tuple(changed)
