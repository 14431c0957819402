"""A head start for a new skeleton, from the joints and limbs that a trained network has too.

Joints are matched by where they lie in the labelled pictures, since users' names vary.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from posefab.compile.maxsum import Skeleton
from posefab.model_zoo.batches import Batch
from posefab.model_zoo.pose_edge import PoseEdge

NEAR = 2.0  # cells between a label and a trained joint that stands for it
LEAST_SHARE = 0.2  # of the labels that must be so near


@torch.no_grad()
def inherit(model: PoseEdge, start: PoseEdge, sample: Batch) -> None:
    """Copies the backbone, and the rows of the heads that fit. `start`'s gains are unfolded."""
    for ours, trained in zip(model.backbone, start.backbone, strict=True):
        ours.load_state_dict(trained.state_dict())
    twins = matching_joints(start, sample)
    for own, twin in twins.items():
        _copy(model.appearance, own, start.appearance, twin)
        if model.shifts is not None and start.shifts is not None:
            for axis in (0, 1):
                _copy(model.shifts, 2 * own + axis, start.shifts, 2 * twin + axis)
    known = _types(start.tree.skeleton)
    for (joint, other), (first, offsets) in _types(model.tree.skeleton).items():
        if theirs := known.get((twins.get(joint, -1), twins.get(other, -1))):
            nearest = torch.cdist(offsets, theirs[1]).argmin(1)
            for row, twin in enumerate(nearest.tolist(), first):
                _copy(model.pairwise, row, start.pairwise, theirs[0] + twin)


def matching_joints(start: PoseEdge, sample: Batch) -> dict[int, int]:
    """For each labelled joint that has one, the network's joint that is most often near it."""
    maps, labels = start.maps(sample.pixels)[0], sample.cells[~sample.is_empty]
    rows, columns = torch.unravel_index(maps.flatten(2).argmax(2), maps.shape[2:])
    found = torch.stack([columns, rows], -1)[~sample.is_empty]
    distances = (labels[:, :, None] - found[:, None]).norm(dim=-1)
    shares = (distances <= NEAR).sum(0) / distances.isfinite().sum(0)
    twins = (-distances.square() / NEAR**2).exp().nansum(0).argmax(1).tolist()
    return {own: twin for own, twin in enumerate(twins) if shares[own, twin] >= LEAST_SHARE}


def _types(skeleton: Skeleton) -> dict[tuple[int, int], tuple[int, Tensor]]:
    """For a joint and a neighbour: the first of its pairwise maps, and where each points."""
    types, row = {}, 0
    for child, own in zip(skeleton.children, skeleton.offsets, strict=True):
        parent, offsets = skeleton.parents[child], torch.tensor(own).float()
        types[child, parent], types[parent, child] = (row, -offsets), (row + len(own), offsets)
        row += 2 * len(own)
    return types


def _copy(head: nn.Conv2d, row: int, source: nn.Conv2d, source_row: int) -> None:
    for ours, theirs in zip(head.parameters(), source.parameters(), strict=True):
        ours[row] = theirs[source_row]
