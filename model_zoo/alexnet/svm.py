"""The tree's weights and parabolas, from a linear SVM with hard negatives."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from posefab.model_zoo.alexnet.classes import limbs_of
from posefab.model_zoo.layers import PoseTree

ROUNDS = 3


class Scene(NamedTuple):
    appearance: Tensor
    pairwise: Tensor
    cells: Tensor  # [B, J, 2]


def energy_terms(tree: PoseTree, appearance: Tensor, pairwise: Tensor, poses: Tensor) -> Tensor:
    """For poses [B, N, J, 2] in whole cells, what each of the tree's parameters multiplies.

    The types are those that the tree would choose, so that terms times parameters is its score.
    """
    skeleton, (x, y) = tree.skeleton, poses.long().unbind(-1)
    batch = torch.arange(len(poses))[:, None, None]
    seen = appearance[batch, torch.arange(len(tree.joints)), y, x]
    ends = [end for child in skeleton.children for end in (child, skeleton.parents[child])]
    by_end = pairwise.unflatten(1, (len(ends), -1))
    beliefs = by_end[batch, torch.arange(len(ends)), :, y[..., ends], x[..., ends]]
    from_child, from_parent = beliefs.unflatten(2, (-1, 2)).unbind(3)  # [B, N, E, K]

    steps = limbs_of(poses, skeleton)
    bends = -torch.stack([steps, steps**2], -1).flatten(-2)
    scores = tree.pairwise_weights[:, 1:] * from_parent + (bends * tree.deformation).sum(-1)
    beyond = (steps.abs().amax(-1) - skeleton.radius).clamp(min=0)
    chosen = torch.eye(skeleton.types)[(scores - 1e3 * beyond).argmax(-1)]
    pairs = torch.stack([from_child.amax(-1), (from_parent * chosen).sum(-1)], -1)
    return torch.cat([seen, pairs.flatten(2), (bends * chosen[..., None]).flatten(2)], -1)
