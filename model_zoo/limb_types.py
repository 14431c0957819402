"""The types of each limb: the k-means centres of its offsets."""

from __future__ import annotations

import warnings

import numpy as np
import torch
from scipy.cluster.vq import kmeans2

from posefab.compile.maxsum import Offsets, Skeleton
from posefab.errors import Refused
from posefab.model_zoo.batches import Batches
from posefab.model_zoo.people import Body, Points

TYPES = 11
RADIUS = 3


def fit_skeleton(batches: Batches) -> Skeleton:
    body = batches.body
    return Skeleton(body.parents, fit_offsets(body, augmented_cells(batches)), RADIUS, "tied")


def augmented_cells(batches: Batches, strength: float = 1.0) -> Points:
    """Some people's joints as the network will see them: [N, J, 2]."""
    drawn = (batches.draw(step, 32, strength) for step in range(64))
    return torch.cat([batch.cells[~batch.is_empty] for batch in drawn]).double().numpy()


def fit_offsets(body: Body, cells: Points, types: int = TYPES) -> tuple[Offsets, ...]:
    return tuple(
        _cluster(cells[:, c] - cells[:, p], types, f"{body.joints[c]} and {body.joints[p]}")
        for c, p in zip(*body.edges, strict=True)
    )


def _cluster(limbs: Points, types: int, ends: str) -> Offsets:
    limbs = limbs[np.isfinite(limbs).all(1)]
    if len(limbs) < 2 * types:
        raise Refused(
            f"Too few people have both {ends} labelled.", "Label more, or drop the joint."
        )
    lengths = np.linalg.norm(limbs, axis=1)
    limbs = limbs[lengths <= np.percentile(lengths, 99)]  # or a wrong label gets a type to itself
    jitter = np.random.default_rng(0).normal(
        0, 1e-3, limbs.shape
    )  # k-means++ needs distinct points
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres, _ = kmeans2(limbs + jitter, types, iter=30, minit="++", seed=0)
    return tuple((round(dx), round(dy)) for dx, dy in centres)
