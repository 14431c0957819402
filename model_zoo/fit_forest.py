"""Fitting a `Forest` with scikit-learn: trees on feature differences, then their leaves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
import torch
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeClassifier

from posefab.compile.forest import reached_leaves
from posefab.runtime.stream import Array

ROWS = 30_000  # that each tree sees
POOL = 768  # pairs of features that each tree may use
TRIED = 96  # of those, at each split
FOCUS = 4  # the higher, the more often a telling feature is drawn
DAMPING = 2000  # of the leaves' joint correction
_CHUNK = 2048


@dataclass(frozen=True, eq=False)
class Trees:
    """One forest, as `compile.forest` holds it. A leaf is a class, then a point."""

    pairs: Array
    thresholds: Array
    leaves: Array


def fit_forest(
    features: Array, classes: Array, points: Array, trees: int, depth: int, random: Any
) -> Trees:
    """`features` are bytes, [D, N]. Splits part the classes, and the leaves' mean is the point."""
    odds = _class_share(features, classes) ** FOCUS + 1e-18
    fitted = [_splits(features, classes, odds / odds.sum(), depth, random) for _ in range(trees)]
    pairs, thresholds = map(np.stack, zip(*fitted, strict=True))
    members = _members(features, pairs, thresholds)
    leaves = np.column_stack([_commonest(members, classes), _points(members, points, trees)])
    return Trees(pairs, thresholds, leaves.reshape(trees, 2**depth, -1))


def heap_order(tree: Any, depth: int) -> tuple[Array, Array]:
    """The feature and threshold of each split of a complete tree, from scikit-learn's `tree_`.

    Below an early leaf the feature is negative.
    """
    levels = [np.zeros(1, np.int64)]
    for _ in range(depth - 1):
        nodes = levels[-1]
        children = np.column_stack([tree.children_left[nodes], tree.children_right[nodes]])
        levels.append(np.where(children < 0, nodes[:, None], children).ravel())
    nodes = np.concatenate(levels)
    return tree.feature[nodes], tree.threshold[nodes]


def _class_share(features: Array, classes: Array) -> Array:
    """How much of each feature's variance lies between the classes."""
    rows = slice(None, None, 1 + 2 * len(classes) // ROWS)
    centred = features[:, rows].astype(np.float32)
    centred -= centred.mean(axis=1, keepdims=True)
    members = (classes[rows, None] == np.unique(classes[rows])).astype(np.float32)
    between = (np.square(centred @ members) / members.sum(axis=0)).sum(axis=1, dtype=np.float64)
    return np.asarray(between / (np.einsum("dn,dn->d", centred, centred) + 1))


def _splits(
    features: Array, classes: Array, odds: Array, depth: int, random: Any
) -> tuple[Array, Array]:
    pool = random.choice(len(features), (POOL, 2), p=odds)
    rows = np.sort(random.permutation(len(classes))[:ROWS])
    differences = features[pool[:, 0]].astype(np.int16) - features[pool[:, 1]]
    tree = ExtraTreeClassifier(
        criterion="entropy",
        max_depth=depth,
        max_features=TRIED,
        min_samples_leaf=3,
        random_state=random.integers(2**31),
    ).fit(differences.take(rows, axis=1).astype(np.float32).T, classes[rows])
    chosen, thresholds = heap_order(tree.tree_, depth)
    used = chosen >= 0
    return pool[chosen] * used[:, None], np.floor(thresholds) * used


def _members(features: Array, pairs: Array, thresholds: Array) -> Any:
    """A sparse [N, all leaves] matrix, with a one for each leaf that a sample reaches."""
    tables = torch.tensor(pairs)[None], torch.tensor(thresholds, dtype=torch.int16)[None]
    chunks = torch.split(torch.from_numpy(features), _CHUNK, dim=1)
    reached = torch.cat([reached_leaves(chunk.short().T, *tables)[:, 0] for chunk in chunks])
    trees, count = len(pairs), thresholds.shape[1] + 1
    columns = (reached.numpy() + count * np.arange(trees)).ravel()
    entries = np.ones(len(columns)), columns, trees * np.arange(len(reached) + 1)
    return scipy.sparse.csr_matrix(entries, shape=(len(reached), trees * count))


def _commonest(members: Any, classes: Array) -> Array:
    known, numbers, totals = np.unique(classes, return_inverse=True, return_counts=True)
    counts = members.T @ np.eye(len(known))[numbers]
    return np.asarray(known[(counts + totals / (len(classes) + 1)).argmax(axis=1)])


def _points(members: Any, points: Array, trees: int) -> Array:
    """Each leaf's mean point, then one least-squares correction of all the leaves together.

    An average of leaf means leans towards the usual pose, and the correction undoes that.
    """
    usual = points.mean(axis=0)
    sizes = np.maximum(members.T @ np.ones(len(points)), 1)
    means = usual + members.T @ (points - usual) / sizes[:, None]
    ridge = Ridge(DAMPING, fit_intercept=False, solver="lsqr", tol=1e-3)
    return np.asarray(means + trees * ridge.fit(members, points - members @ means / trees).coef_.T)
