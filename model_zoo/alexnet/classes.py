"""The classes of patches: a joint, with a type for each of its limbs. The last is background."""

from __future__ import annotations

import itertools

import torch
from torch import Tensor

from posefab.compile.maxsum import Skeleton
from posefab.errors import Refused
from posefab.model_zoo.people import LSP_BODY, Body

MAX_CLASSES = 8192

# LSP's joints without the neck. The shoulders hang from the head.
BODY = Body(
    joints=tuple(joint for joint in LSP_BODY.joints if joint != "neck"),
    parents=(1, 2, 8, 9, 3, 4, 7, 8, 12, 12, 9, 10, -1),
)


def count_classes(parents: tuple[int, ...], types: int) -> int:
    limbs = (parents.count(joint) + (parent >= 0) for joint, parent in enumerate(parents))
    count: int = 1 + sum(types**number for number in limbs)
    if count > MAX_CLASSES:
        raise Refused(
            f"With {types} types, this tree has {count:,} classes; the limit is {MAX_CLASSES:,}.",
            "Use fewer --types, or a skeleton in which fewer limbs meet at a joint.",
        )
    return count


def membership(skeleton: Skeleton) -> Tensor:
    """[J + 2 E K, classes], 1 where a class counts towards a map. Maps are in a tree's order."""
    joints, types = len(skeleton.parents), skeleton.types
    ends = [end for child in skeleton.children for end in (child, skeleton.parents[child])]
    table = torch.zeros(joints + len(ends) * types, count_classes(skeleton.parents, types))
    columns = itertools.count()
    for joint in range(joints):
        firsts = [joints + place * types for place, end in enumerate(ends) if end == joint]
        for rows in itertools.product(*(range(first, first + types) for first in firsts)):
            table[[joint, *rows], next(columns)] = 1
    return table


def limbs_of(cells: Tensor, skeleton: Skeleton) -> Tensor:
    """From joints [..., J, 2], how far each limb is from each type's offset: [..., E, K, 2]."""
    children = list(skeleton.children)
    limbs = cells[..., children, :] - cells[..., [skeleton.parents[c] for c in children], :]
    return limbs[..., None, :] - cells.new_tensor(skeleton.offsets)


def fitting_classes(cells: Tensor, skeleton: Skeleton, table: Tensor) -> Tensor:
    """[B, J, classes]: each joint's class, or all that it may be if a neighbour is unlabelled."""
    distances = limbs_of(cells, skeleton).norm(dim=-1)
    wrong = torch.arange(skeleton.types) != distances.argmin(-1, keepdim=True)
    wrong = (wrong & distances.isfinite())[:, :, None].expand(-1, -1, 2, -1)
    joints = len(skeleton.parents)
    clashes: Tensor = wrong.flatten(1).float() @ table[joints:]
    return table[:joints].bool() & (clashes == 0)[:, None]
