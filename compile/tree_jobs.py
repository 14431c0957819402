"""A pose tree as a list of scans for one engine, from which each back end makes its own."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from posefab.compile.maxsum import Skeleton


class Mode(IntEnum):
    SEED = 0  # scores[parent] = appearance
    GATHER = 1  # scores[parent] = (appearance if first else scores[parent]) + message
    BEST_TYPE = 2  # message = the best pairwise term so far, for the cartesian pairing
    TRANSFORM = 3  # message = the best so far of each type's max-convolution
    TRACE = 4  # redo that maximum at one parent position, to find the child's
    SHIFT = 5  # one term at a joint's position, which refines one of its coordinates


class Job(NamedTuple):
    """One scan. It reads the scores of `child`, from (dx, dy) away, and may write `parent`'s."""

    mode: Mode
    first: bool  # nothing from earlier jobs is kept
    child: int
    parent: int
    child_row: int = 0  # of the heads: the term at the child's position
    parent_row: int = 0  # the term at the parent's position
    type: int = 0  # edge * types + k, which selects the kernel
    dx: int = 0  # the type's offset, less the radius
    dy: int = 0


def upward_jobs(skeleton: Skeleton) -> list[Job]:
    """The jobs that leave each joint's subtree score in its map."""
    jobs, seeded = [], set()
    for edge in skeleton.order:
        child = skeleton.children[edge]
        parent = skeleton.parents[child]
        transforms = list(_type_jobs(skeleton, edge, Mode.TRANSFORM))
        if child not in seeded:
            jobs.append(Job(Mode.SEED, True, child, child, parent_row=child))
        if skeleton.pairing == "cartesian":
            # The best of the child's terms does not depend on the type, so it joins the scores.
            jobs += [Job(Mode.BEST_TYPE, t.first, child, child, 0, t.child_row) for t in transforms]
            jobs.append(Job(Mode.GATHER, False, child, child))
        jobs += transforms
        jobs.append(Job(Mode.GATHER, parent not in seeded, parent, parent, parent_row=parent))
        seeded.add(parent)
    return jobs


def downward_jobs(skeleton: Skeleton) -> list[Job]:
    """The jobs that find every joint from one root."""
    edges = reversed(skeleton.order)
    return [job for edge in edges for job in _type_jobs(skeleton, edge, Mode.TRACE)]


def shift_jobs(rows: range) -> list[Job]:
    """The jobs that read dx and dy of each joint that has been found, from these rows."""
    return [Job(Mode.SHIFT, True, i // 2, i // 2, parent_row=row) for i, row in enumerate(rows)]


def _type_jobs(skeleton: Skeleton, edge: int, mode: Mode) -> Iterator[Job]:
    child, types, radius = skeleton.children[edge], skeleton.types, skeleton.radius
    for k, (dx, dy) in enumerate(skeleton.offsets[edge]):
        row = len(skeleton.parents) + 2 * edge * types + k
        joints = child, skeleton.parents[child]
        yield Job(
            mode, k == 0, *joints, row, row + types, edge * types + k, dx - radius, dy - radius
        )
