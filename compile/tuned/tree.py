"""The integer tree and max-convolution. Their scores are whole numbers in float32.

A tree's scores need more than 16 bits, and float32 brings minus infinity at no cost.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from posefab.compile.fixed import FLOAT32_EXACT, Format
from posefab.compile.ops.max_conv import MaxConv
from posefab.compile.ops.tree import Tree
from posefab.compile.tuned import Kernel, maxsum, storage, tune
from posefab.compile.tuned.conv import Convolution, Planes, fits
from posefab.compile.window import Window
from posefab.runtime.stream import Array


@tune.register
def _tune_tree(op: Tree, inputs: Sequence[Format], output: Format) -> Kernel | None:
    if not fits(op.heads, inputs[0], op.term_format):
        return None
    heads, costs = _heads(op, inputs[0]), (_floats(op.cost_x), _floats(op.cost_y))

    def poses(features: Array) -> Array:
        terms = heads(features)
        pairwise = terms[:, op.joints : op.energy_rows]
        pairwise = pairwise.reshape(len(terms), op.edges, 2, op.types, *terms.shape[2:])
        found = maxsum.search(terms[:, : op.joints], pairwise, *costs, op.skeleton, op.candidates)
        assert found is not None  # whole numbers hold no NaN
        return _records(op, found[1], found[2], terms[:, op.energy_rows :]).astype(storage(output))

    return poses


def _heads(op: Tree, source: Format) -> Kernel:
    if op.heads.groups == 1 and op.heads.window == Window():
        return Planes(op.heads, source, op.term_format)
    maps = Convolution(op.heads, source, op.term_format)
    return lambda x: _floats(maps(x).transpose(0, 3, 1, 2))


def _records(op: Tree, scores: Array, cells: Array, shifts: Array) -> Array:
    places = cells * op.cell_steps
    if op.refines:
        batch, moves = np.arange(len(cells))[:, None, None, None], np.arange(2 * op.joints)
        places = places + shifts[batch, moves.reshape(-1, 2), cells[..., 1:], cells[..., :1]]
    places = places.reshape(*scores.shape, -1) * (scores > -np.inf)[..., None]
    least = -(1 << (op.score_bits - 1))
    rows = np.concatenate([np.maximum(scores, least)[..., None], places], axis=2)
    return np.expand_dims(rows, 3)


@tune.register
def _tune_max_conv(op: MaxConv, inputs: Sequence[Format], output: Format) -> Kernel | None:
    dearest = int(np.abs(op.cost_x).max() + np.abs(op.cost_y).max())
    costs = _floats(op.cost_x), _floats(op.cost_y)

    def max_conv(x: Array) -> Array:
        best = maxsum.max_conv(_floats(x.transpose(0, 3, 1, 2)) * 2.0**op.lift, *costs)
        assert best is not None
        steps = np.floor(best * 2.0**-op.shift + 0.5).clip(output.lowest, output.highest)
        return steps.transpose(0, 2, 3, 1).astype(storage(output), order="C")

    reach = (inputs[0].magnitude << op.lift) + dearest + (1 << op.shift)
    return max_conv if 2 * reach < FLOAT32_EXACT else None


def _floats(array: Array) -> Array:
    return np.array(array, np.float32, order="C")
