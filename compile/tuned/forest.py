"""Forests, a level of every tree at a time, so that the loads of many trees overlap."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.ops.forest import Forest
from posefab.compile.tuned import Kernel, storage, tune
from posefab.compile.tuned.jit import jit
from posefab.runtime.stream import Array


@tune.register
def _tune_forest(op: Forest, inputs: Sequence[Format], output: Format) -> Kernel:
    forests, trees, count, values = op.leaves.shape
    splits = np.concatenate([op.pairs, op.thresholds[..., None]], axis=-1)
    splits = np.ascontiguousarray(splits.reshape(forests * trees, count - 1, 3), np.int32)
    leaves = np.ascontiguousarray(
        op.leaves.reshape(forests * trees, count, values), storage(output)
    )

    needed = int(op.pairs.max()) + 1

    def kernel(*maps: Array) -> Array:
        rows = [x.reshape(len(x), -1) for x in maps]
        if sum(x.shape[1] for x in rows) < needed:  # the kernel checks no index
            raise ValueError(f"this forest reads {needed} features, and its maps hold fewer")
        if any(op.lifts):
            rows = [x.astype(np.int32) << lift for x, lift in zip(rows, op.lifts, strict=True)]
        found = np.empty((len(maps[0]), forests * trees, values), leaves.dtype)
        nodes = np.empty(len(splits), np.uint32)
        _descend(np.concatenate(rows, axis=1), splits, leaves, op.depth, nodes, found)
        return found.reshape(-1, forests, trees, values)

    return kernel


@jit
def _descend(
    features: Array, splits: Array, leaves: Array, depth: int, nodes: Array, found: Array
) -> None:
    trees, count, values = leaves.shape
    for n in range(len(features)):
        row = features[n]
        for tree in range(trees):
            nodes[tree] = 0
        for _ in range(depth):
            for tree in range(trees):
                node = nodes[tree]
                first, second = np.uint32(splits[tree, node, 0]), np.uint32(splits[tree, node, 1])
                difference = np.int64(row[first]) - np.int64(row[second])
                nodes[tree] = 2 * node + 1 + (difference > splits[tree, node, 2])
        for tree in range(trees):
            for value in range(values):
                found[n, tree, value] = leaves[tree, nodes[tree] + 1 - count, value]
