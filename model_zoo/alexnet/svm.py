"""The tree's weights and parabolas, from a linear SVM with hard negatives."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from sklearn.svm import LinearSVC
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from tqdm import tqdm

from posefab.errors import Refused
from posefab.model_zoo.alexnet.classes import limbs_of
from posefab.model_zoo.alexnet.network import PoseAlexNet
from posefab.model_zoo.batches import Batches
from posefab.model_zoo.layers import PoseTree
from posefab.model_zoo.losses import squared_distances

ROUNDS = 3
DRAWS = 48  # batches a round, of which every crop of nobody and a few people are used
PEOPLE = 4
STRENGTH = 0.25
SLACK = 1.5  # cells: a positive is the best pose this near to the labels
PENALTY = 1e-4  # the paper's C
# The SVM is drawn towards a multiple of these weights, not to zero: to tell people from
# background, it needs far less of a tree than finding their joints does.
FIRST_APPEARANCE, FIRST_PAIRWISE, FIRST_PARABOLA = 1.0, (0.1, 0.5), (0, 0.03, 0, 0.03)
FIRST_UNIT = 2.5  # how cheaply that multiple changes
PARABOLA_UNITS = (0.1, 0.03, 0.1, 0.03)  # a step and its square, as large as a log-probability
LEAST = 1e-3


@torch.no_grad()
def fit_tree(model: PoseAlexNet, batches: Batches) -> None:
    """Each round adds people, and the poses that the tree so far finds in pictures of nobody."""
    tree = model.tree
    tree.appearance_weights[:] = FIRST_APPEARANCE
    tree.pairwise_weights[:] = torch.tensor(FIRST_PAIRWISE)
    tree.deformation[:] = torch.tensor(FIRST_PARABOLA)
    first = parameters_to_vector(parameters(tree))
    examples: list[tuple[Tensor, Tensor]] = []
    for start in tqdm(range(0, ROUNDS * DRAWS, DRAWS), "hard negatives", leave=False):
        examples += _examples(model, batches, range(start, start + DRAWS))
        people, nobody = (torch.cat(part) for part in zip(*examples, strict=True))
        separate(tree, people, nobody, first)


def parameters(tree: PoseTree) -> list[Tensor]:
    return [tree.appearance_weights, tree.pairwise_weights, tree.deformation]


@torch.no_grad()
def separate(tree: PoseTree, people: Tensor, nobody: Tensor, first: Tensor) -> None:
    """Gives the tree the SVM's weights, at the scale of `first`. The threshold is its bias."""
    if not len(people) or not len(nobody):
        raise Refused(
            f"The SVM has {len(people)} people with every joint labelled, and {len(nobody)} poses "
            "from pictures of nobody.",
            "Label every joint of more people, hidden ones too.",
        )
    count = len(first) - tree.deformation.numel()
    units = torch.ones_like(first)
    units[count:] = torch.tensor(PARABOLA_UNITS).expand_as(tree.deformation).flatten()
    basis = torch.column_stack([units.diag(), FIRST_UNIT * first])
    terms = torch.cat([people, nobody]) @ basis
    svm = LinearSVC(C=PENALTY, dual=False, class_weight="balanced", intercept_scaling=100)
    svm.fit((terms - terms.mean(0)).numpy(), np.arange(len(terms)) < len(people))
    weights = basis @ basis.new_tensor(svm.coef_[0])
    weights *= first[:count].sum() / weights[:count].abs().sum().clamp(min=1e-12)
    vector_to_parameters(weights, parameters(tree))
    # A negative weight would seek out the least likely places.
    for positive in (tree.appearance_weights, tree.pairwise_weights, tree.deformation[..., 1::2]):
        positive.clamp_(min=LEAST)


def _examples(
    model: PoseAlexNet, batches: Batches, steps: range
) -> Iterator[tuple[Tensor, Tensor]]:
    for step in steps:
        batch = batches.draw(step, 32, STRENGTH, evenly=True)
        is_empty = batch.is_empty
        is_whole = batch.cells.isfinite().flatten(1).all(1) & ~is_empty
        chosen = is_empty | (is_whole & (is_whole.cumsum(0) <= PEOPLE))
        if chosen.any():
            maps, cells = model.maps(batch.pixels[chosen]), batch.cells[chosen]
            yield _mined(model.tree, *maps, cells, is_empty[chosen])


def _mined(
    tree: PoseTree, appearance: Tensor, pairwise: Tensor, cells: Tensor, is_empty: Tensor
) -> tuple[Tensor, Tensor]:
    """The terms of each person's pose, and of every candidate in the crops of nobody."""
    across, down = squared_distances(cells, appearance)
    is_far = across[..., None, :] + down[..., None] > SLACK**2
    rows = tree(
        appearance.masked_fill(is_far & ~is_empty[:, None, None, None], -math.inf), pairwise
    )
    terms = energy_terms(tree, appearance, pairwise, rows[..., 1:].unflatten(-1, (-1, 2)))
    found = rows[..., 0].isfinite()
    return terms[found[:, 0] & ~is_empty, 0], terms[found & is_empty[:, None]]


def energy_terms(tree: PoseTree, appearance: Tensor, pairwise: Tensor, poses: Tensor) -> Tensor:
    """For poses [B, N, J, 2] in whole cells, what each of the tree's parameters multiplies.

    The types are those that the tree would choose, so that terms times parameters is its score.
    """
    skeleton, (x, y) = tree.skeleton, poses.long().unbind(-1)
    batch = torch.arange(len(poses))[:, None, None]
    seen = appearance[batch, torch.arange(len(tree.joints)), y, x]
    ends = [end for child in skeleton.children for end in (child, skeleton.parents[child])]
    by_end = torch.unflatten(pairwise, 1, (len(ends), -1))
    beliefs = by_end[batch, torch.arange(len(ends)), :, y[..., ends], x[..., ends]]
    from_child, from_parent = torch.unflatten(beliefs, 2, (-1, 2)).unbind(3)  # [B, N, E, K]

    steps = limbs_of(poses, skeleton)
    bends = -torch.stack([steps, steps**2], -1).flatten(-2)
    scores = tree.pairwise_weights[:, 1:] * from_parent + (bends * tree.deformation).sum(-1)
    is_beyond = steps.abs().amax(-1) > skeleton.radius
    chosen = torch.eye(skeleton.types)[scores.masked_fill(is_beyond, -math.inf).argmax(-1)]
    pairs = torch.stack([from_child.amax(-1), (from_parent * chosen).sum(-1)], -1)
    return torch.cat([seen, pairs.flatten(2), (bends * chosen[..., None]).flatten(2)], -1)
