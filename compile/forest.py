"""Decision forests whose splits compare two features.

This is the one statement of the arithmetic. The PyTorch layer and the reference both call it.
"""

from __future__ import annotations

from posefab.compile.lazy import Tensor, torch

MAX_DEPTH = 16


def depth_of(leaves: int) -> int:
    return leaves.bit_length() - 1


def reached_leaves(features: Tensor, pairs: Tensor, thresholds: Tensor) -> Tensor:
    """The number of the leaf [N, F, T] that each row of `features` reaches in each tree.

    Trees are complete, and in heap order: split n leads to 2n + 2 if the first of its `pairs`
    [F, T, splits, 2] exceeds the second by more than its threshold, and otherwise to 2n + 1.
    """
    forests, trees, splits = thresholds.shape
    roots = torch.arange(forests * trees, device=features.device) * splits
    first, second = pairs.reshape(-1, 2).long().unbind(1)
    nodes = roots.new_zeros(len(features), len(roots))
    for _ in range(depth_of(splits + 1)):
        at = roots + nodes
        difference = features.gather(1, first[at]) - features.gather(1, second[at])
        nodes = 2 * nodes + 1 + (difference > thresholds.reshape(-1)[at])
    return (nodes - splits).reshape(-1, forests, trees)


def forest(features: Tensor, pairs: Tensor, thresholds: Tensor, leaves: Tensor) -> Tensor:
    """What each tree's leaf holds: [N, V, F, T], for `leaves` of [F, T, splits + 1, V]."""
    forests, trees, count, values = leaves.shape
    first = torch.arange(forests * trees, device=features.device).view(forests, trees) * count
    reached = first + reached_leaves(features, pairs, thresholds)
    return leaves.reshape(-1, values)[reached].permute(0, 3, 1, 2)
