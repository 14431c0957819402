"""What training minimises. Joint positions are in map cells, NaN where unlabelled."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from posefab.compile.maxsum import Skeleton, best_poses
from posefab.model_zoo.batches import NOWHERE
from posefab.model_zoo.layers import PoseTree
from posefab.model_zoo.pose_edge import PoseEdge

SPREAD = 1.1  # of the Gaussian target round a joint, in cells
TYPE_SPREAD = 1.5  # how softly a limb is shared between neighbouring types, in cells
LOGIT_BOUND = 20.0
RIGHT_WITHIN = 2.4  # cells
MARGIN = 1.0
TRUST = 3.0  # the most that a label outweighs the picture by, since some labels are wrong
SCATTERED = 2
RIVALS = 12
OUT_OF_REACH = 8.0  # a limb's cost where the tree would rule it out
SHIFT_REACH = 3.0  # cells
PAIRWISE_SHARE, POSE_SHARE, SHIFT_SHARE = 0.3, 1.0, 1.0
NEAR = ((0, 0), (1, 1), (-1, 1), (1, -1), (-1, -1))


def inside(cells: Tensor, maps: Tensor) -> Tensor:
    """Which joints are labelled and lie on the map."""
    (x, y), (height, width) = cells.unbind(-1), maps.shape[-2:]
    return (cells > -0.5).all(-1) & (x < width - 0.5) & (y < height - 0.5)


def squared_distances(cells: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
    """From each joint to every column [B, J, W] and to every row [B, J, H]."""
    x, y = cells.nan_to_num().unsqueeze(-1).unbind(-2)
    rows, columns = (torch.arange(size, device=cells.device) for size in maps.shape[-2:])
    return (columns - x) ** 2, (rows - y) ** 2


def appearance_loss(logits: Tensor, cells: Tensor) -> Tensor:
    """Cross-entropy over all cells and one more class, "absent", whose logit is 0.

    That class anchors the logits, so that a pose's score can meet a fixed threshold.
    """
    columns, rows = ((-d / (2 * SPREAD**2)).softmax(-1) for d in squared_distances(cells, logits))
    target = (rows * inside(cells, logits)[..., None])[..., None] * columns[..., None, :]
    flat = logits.flatten(2)
    surprise = functional.softplus(flat.logsumexp(-1)) - (flat * target.flatten(2)).sum(-1)
    excess = functional.softshrink(flat, LOGIT_BOUND).square().mean()
    return _mean(surprise, cells.isfinite().all(-1)) + 0.01 * excess


def total_loss(model: PoseEdge, pixels: Tensor, cells: Tensor, bfloat16: bool) -> Tensor:
    """All that the backbone, the heads and the tree learn from together.

    Only the appearance head covers the whole map: the others would double the cost of a step.
    """
    with torch.autocast(pixels.device.type, torch.bfloat16, enabled=bfloat16):
        features = model.features(pixels)
        logits = model.appearance(features)
    logits = logits.float().contiguous()
    seen = _look(features, _places(logits.detach(), cells))
    return (
        appearance_loss(logits, cells)
        + PAIRWISE_SHARE * _pairwise_loss(model, seen, cells, inside(cells, logits))
        + POSE_SHARE * _pose_loss(model, seen, cells, inside(cells, logits))
        + SHIFT_SHARE * _shift_loss(model, seen, cells)
    )


class _Seen(NamedTuple):
    """For each joint, the cells round its label, a few anywhere, and its rivals."""

    places: Tensor  # [B, J, N, 2]
    features: Tensor  # [B, J, N, C]


def _places(logits: Tensor, cells: Tensor) -> Tensor:
    """The rivals are the best cells of the best 3x3 blocks, so that they cover several peaks."""
    height, width = logits.shape[-2:]
    best, where = functional.max_pool2d(logits, 3, ceil_mode=True, return_indices=True)
    rivals = where.flatten(2).gather(2, best.flatten(2).topk(RIVALS).indices)
    column, row = cells.nan_to_num().round().long().unbind(-1)
    x = torch.stack([column + dx for dx, _ in NEAR], -1)
    y = torch.stack([row + dy for _, dy in NEAR], -1)
    near = torch.stack([x.clamp(0, width - 1), y.clamp(0, height - 1)], -1)
    scattered = (rivals[..., :SCATTERED] * 577 + 191) % (height * width)
    others = torch.cat([scattered, rivals], 2)
    return torch.cat([near, torch.stack([others % width, others // width], -1)], 2)


def _look(features: Tensor, places: Tensor) -> _Seen:
    batch, channels, height, width = features.shape
    tops = torch.arange(batch, device=places.device)[:, None, None] * height
    index = (tops + places[..., 1]) * width + places[..., 0]
    # One look-up in channels-last rows: any other layout makes the backward pass far slower.
    rows = features.permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, index.flatten())
    return _Seen(places.float(), rows.reshape(*index.shape, channels).float())


def _apply(head: nn.Conv2d, features: Tensor) -> Tensor:
    """A 1x1 head whose channels fall into G groups, on each group's own features [B, G, N, C]."""
    assert head.bias is not None
    groups = features.shape[1]
    weight = head.weight.reshape(groups, -1, head.in_channels)
    return torch.einsum("bgnc,gkc->bgnk", features, weight) + head.bias.reshape(groups, 1, -1)


def _beliefs(model: PoseEdge, features: Tensor) -> Tensor:
    """The pairwise head at each end of each edge: [B, E, 2, N, K]."""
    at_ends = features.index_select(1, model.ends.flatten())
    return torch.unflatten(_apply(model.pairwise, at_ends), 1, model.ends.shape)


def _pairwise_loss(model: PoseEdge, seen: _Seen, cells: Tensor, present: Tensor) -> Tensor:
    """Cross-entropy of each limb's type, as seen from near either of its ends.

    The hardware has no softmax, so a penalty holds the logits' log-sum-exp near 0 there, and
    below 0 elsewhere.
    """
    ends = model.ends
    limbs = cells[:, ends[:, 0]] - cells[:, ends[:, 1]]
    misfit = (limbs.nan_to_num()[:, :, None] - model.offsets).square().sum(-1)
    types = (-misfit / (2 * TYPE_SPREAD**2)).softmax(-1)[:, :, None, None]
    known = present[:, ends] & limbs.isfinite().all(-1, keepdim=True)
    logits = _beliefs(model, seen.features)
    near, elsewhere = logits.logsumexp(-1).tensor_split([len(NEAR)], -1)
    surprise = near - (logits[..., : len(NEAR), :] * types).sum(-1)
    excess = elsewhere.relu().square().mean()
    return _mean((surprise + 0.1 * near**2).mean(-1), known) + 0.05 * excess


def _shift_loss(model: PoseEdge, seen: _Seen, cells: Tensor) -> Tensor:
    """How far from the label a nearby cell's shift ends."""
    assert model.shifts is not None
    wanted = (cells[:, :, None] - seen.places).nan_to_num(nan=NOWHERE)
    errors = (_apply(model.shifts, seen.features) - wanted).square().sum(-1)
    return _mean((errors + 0.1).sqrt(), wanted.norm(dim=-1) < SHIFT_REACH)


def _pose_loss(model: PoseEdge, seen: _Seen, cells: Tensor, present: Tensor) -> Tensor:
    """`structured_loss` with soft maxima, over the poses that the rivals make.

    The label's own cell is not added: as the one candidate that appearance did not choose, it
    would teach the tree to ignore appearance.
    """
    places, features = seen.places[:, :, -RIVALS:], seen.features[:, :, -RIVALS:]
    misses = (places - cells.nan_to_num()[:, :, None]).norm(dim=-1)
    wrong = (misses > RIGHT_WITHIN) * present[..., None]
    scores = _apply(model.appearance, features)[..., 0] * model.tree.appearance_weights[:, None]
    both = torch.stack([scores + MARGIN * wrong, scores - TRUST * wrong])
    anywhere, near = _soft_best(both, _links(model, places, features), model.tree.skeleton).unbind()
    return (anywhere - near).mean() / len(model.tree.joints)


def _links(model: PoseEdge, places: Tensor, features: Tensor) -> Tensor:
    """Each edge's score for each place of its child and of its parent: [B, E, N, N]."""
    tree, ends = model.tree, model.ends
    beliefs = _beliefs(model, features) * tree.pairwise_weights[..., None, None]
    limbs = places[:, ends[:, 0], :, None] - places[:, ends[:, 1], None]
    offsets = model.offsets[:, None, None]
    dx, dy = (limbs[..., axis, None] - offsets[..., axis] for axis in (0, 1))
    w1, w2, w3, w4 = tree.deformation[:, None, None].unbind(-1)
    in_reach = torch.maximum(dx.abs(), dy.abs()) <= tree.skeleton.radius
    costs = (w1 * dx + w2 * dx**2 + w3 * dy + w4 * dy**2).where(in_reach, OUT_OF_REACH)
    return (beliefs[:, :, 0, :, None] + beliefs[:, :, 1, None] - costs).amax(-1)


def _soft_best(scores: Tensor, links: Tensor, skeleton: Skeleton) -> Tensor:
    """The log-sum-exp over all poses, of joints' scores [..., B, J, N]."""
    subtrees = list(scores.unbind(-2))
    for edge in skeleton.order:
        child = skeleton.children[edge]
        message = (subtrees[child][..., None] + links[:, edge]).logsumexp(-2)
        subtrees[skeleton.parents[child]] = subtrees[skeleton.parents[child]] + message
    return subtrees[skeleton.root].logsumexp(-1)


def structured_loss(tree: PoseTree, appearance: Tensor, pairwise: Tensor, cells: Tensor) -> Tensor:
    """A hinge: the best pose near the labels should beat any other, by a margin a wrong joint."""
    columns, rows = squared_distances(cells, appearance)
    is_far = rows[..., None] + columns[..., None, :] > RIGHT_WITHIN**2
    wrong = is_far * inside(cells, appearance)[..., None, None]
    seen, beliefs, cost_x, cost_y = tree.terms(appearance, pairwise)

    def best(bonus: float) -> Tensor:
        return best_poses(seen + bonus * wrong, beliefs, cost_x, cost_y, tree.skeleton, 1)[:, 0, 0]

    return (best(MARGIN) - best(-TRUST)).mean() / len(tree.joints)


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
