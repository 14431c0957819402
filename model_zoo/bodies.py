"""Our layers in standard ONNX operators, so that any runtime can run an exported file.

A body depends on its node's attributes and number of inputs alone. It serves any batch and size.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from posefab.compile.maxsum import Edge, Skeleton
from posefab.model_zoo.hog_bodies import forest_body, hog_body
from posefab.model_zoo.layers import DOMAIN

OPSET = 20
END = np.iinfo(np.int64).max
NEVER = np.float32(-np.inf)
ZERO = np.float32(0)


class Body:
    """Collects nodes. A string names a value; anything else is a constant, int64 by default."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], str] = {}

    def __call__(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(
        self, count: int, operator: str, *inputs: ArrayLike, **attributes: Any
    ) -> list[str]:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        outputs = [f"v{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def parts(self, x: str, count: int, axis: int) -> list[str]:
        return self.several(count, "Split", x, axis=axis, num_outputs=count)

    def trim(self, x: str, cuts: Mapping[int, tuple[int, int]]) -> str:
        """Cuts (before, after) cells off each given axis."""
        starts, ends = zip(
            *((before, -after or END) for before, after in cuts.values()), strict=True
        )
        return self("Slice", x, starts, ends, list(cuts))

    def surround(self, maps: str, border: int) -> str:
        return self("Pad", maps, [0, 0, border, border] * 2, NEVER)

    def _constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self("Constant", value=numpy_helper.from_array(array))
        return self._constants[key]


def function(
    operator: str, count: int, attributes: Mapping[str, Any], overload: str
) -> onnx.FunctionProto:
    """The function that a node of ours with `count` inputs and these attributes calls."""
    op, write = Body(), WRITERS[operator]
    inputs = list(inspect.signature(write).parameters)[1 : 1 + count]
    result = write(op, *inputs, **attributes)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_function(
        DOMAIN, operator, inputs, [result], op.nodes, opsets, sorted(attributes), overload=overload
    )


def _max_conv(op: Body, x: str, deformation: str, *, radius: int, tables: int = 0) -> str:
    return _transform(op, op.surround(x, radius), _costs(op, deformation, radius, tables), radius)


def _part_to_part(
    op: Body, child: str, pairwise: str, pairwise_weights: str, deformation: str,
    *, offsets: Sequence[int], radius: int, pairing: str, tables: int = 0,
) -> str:  # fmt: skip
    edge = Edge(_pairs(offsets), radius, pairing)
    from_child, from_parent = _weighted_parts(op, pairwise, pairwise_weights, 2)
    windows = _windows(op, child, from_child, edge)
    return _message(op, windows, from_parent, _costs(op, deformation, radius, tables), radius)


def _pose_tree(
    op: Body, appearance: str, pairwise: str,
    appearance_weights: str, pairwise_weights: str, deformation: str,
    shifts: str | None = None,
    *, parents: Sequence[int], offsets: Sequence[int], radius: int, pairing: str, candidates: int,
    tables: int = 0,
) -> str:  # fmt: skip
    by_edge = np.reshape(offsets, (len(parents) - 1, -1)).tolist()
    tree = Skeleton(tuple(parents), tuple(map(_pairs, by_edge)), radius, pairing)
    scores = _weighted_parts(op, appearance, appearance_weights, len(parents))
    beliefs = _weighted_parts(op, pairwise, pairwise_weights, 2 * len(tree.edges))
    kernels = [op("Gather", deformation, e) for e in range(len(tree.edges))]
    costs = [_costs(op, kernel, radius, tables) for kernel in kernels]
    windows = {}
    for e in tree.order:
        child = tree.children[e]
        windows[e] = _windows(op, scores[child], beliefs[2 * e], tree.edges[e])
        message = _message(op, windows[e], beliefs[2 * e + 1], costs[e], radius)
        scores[parents[child]] = op("Add", scores[parents[child]], message)

    score, root = _peaks(op, scores[tree.root], candidates)
    cells = {tree.root: root}
    for e in reversed(tree.order):
        child = tree.children[e]
        parent = cells[parents[child]]
        cells[child] = _backtrack(
            op, parent, windows[e], beliefs[2 * e + 1], costs[e], tree.edges[e]
        )
    places = [op("CastLike", cells[joint], ZERO) for joint in range(len(parents))]
    for joint, own in enumerate(op.parts(shifts, len(parents), 1) if shifts else ()):
        move = op("Reshape", _patches(op, own, cells[joint], 1), [0, 0, 2])
        places[joint] = op("Add", places[joint], move)
    rows = op("Where", op("Greater", score, NEVER), op("Concat", *places, axis=2), ZERO)
    return op("Concat", score, rows, axis=2)


WRITERS: dict[str, Callable[..., str]] = {
    "MaxConv2d": _max_conv,
    "PartToPart": _part_to_part,
    "PoseTree": _pose_tree,
    "Hog": hog_body,
    "Forest": forest_body,
}


def _pairs(flat: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple(zip(flat[::2], flat[1::2], strict=True))


def _weighted_parts(op: Body, maps: str, weights: str, count: int) -> list[str]:
    """Splits the channels into `count` groups and scales each, keeping -inf."""
    factors = op.parts(op("Reshape", weights, [-1]), count, 0)
    return [
        op("Where", op("Equal", part, NEVER), NEVER, op("Mul", part, factor))
        for part, factor in zip(op.parts(maps, count, 1), factors, strict=True)
    ]


def _costs(op: Body, deformation: str, radius: int, tables: int) -> tuple[str, ...]:
    """What a step costs: a table, or the sum of a parabola's two halves."""
    return (deformation,) if tables else _parabola(op, deformation, radius)


def _parabola(op: Body, deformation: str, radius: int) -> tuple[str, str]:
    """The costs along x, [K, 1, 2 radius + 1], and along y, [K, 2 radius + 1, 1]."""
    across = np.arange(-radius, radius + 1, dtype=np.float32)
    w1, w2, w3, w4 = op.parts(op("Unsqueeze", deformation, [2]), 4, 1)

    def cost(linear: str, square: str, steps: ArrayLike) -> str:
        return op("Add", op("Mul", linear, steps), op("Mul", square, np.square(steps)))

    return cost(w1, w2, across), cost(w3, w4, across[:, None])


def _windows(op: Body, child: str, from_child: str, edge: Edge) -> str:
    """Each type's view of the child, [B, K, H + 2 radius, W + 2 radius]."""
    reach, types = int(np.abs(edge.offsets).max()), len(edge.offsets)
    if edge.pairing == "cartesian":
        from_child = op("ReduceMax", from_child, [1])
    padded = op.surround(op("Add", child, from_child), reach + edge.radius)
    sources = op.parts(padded, types, 1) if edge.pairing == "tied" else [padded] * types
    views = [
        op.trim(source, {2: (reach + dy, reach - dy), 3: (reach + dx, reach - dx)})
        for source, (dx, dy) in zip(sources, edge.offsets, strict=True)
    ]
    return op("Concat", *views, axis=1)


def _transform(op: Body, maps: str, costs: tuple[str, ...], radius: int) -> str:
    if len(costs) == 2:
        return _sweep(op, _sweep(op, maps, costs[0], -1, radius), costs[1], -2, radius)
    rows = enumerate(op.parts(costs[0], 2 * radius + 1, -2))
    swept = [_sweep(op, op.trim(maps, {-2: (i, 2 * radius - i)}), r, -1, radius) for i, r in rows]
    return op("Max", *swept)


def _sweep(op: Body, maps: str, cost: str, axis: int, radius: int) -> str:
    prices = enumerate(op.parts(cost, 2 * radius + 1, axis))
    return op("Max", *(op("Sub", op.trim(maps, {axis: (i, 2 * radius - i)}), p) for i, p in prices))


def _message(op: Body, windows: str, from_parent: str, costs: tuple[str, ...], radius: int) -> str:
    return op("ReduceMax", op("Add", _transform(op, windows, costs, radius), from_parent), [1])


def _peaks(op: Body, scores: str, count: int) -> tuple[str, str]:
    """The scores [B, N, 1] and cells [B, N, 2] of the best 3x3 local maxima."""
    padded = op.surround(scores, 1)
    around = [op.trim(padded, {2: (y, 2 - y), 3: (x, 2 - x)}) for y in range(3) for x in range(3)]
    beats_earlier = op("Greater", scores, op("Max", *around[:4]))
    is_peak = op("And", beats_earlier, op("GreaterOrEqual", scores, op("Max", *around[5:])))
    peaks = op("Reshape", op("Where", is_peak, scores, NEVER), [0, -1, 1])
    best, index = op.several(
        2, "TopK", op("Pad", peaks, [0, 0, 0, 0, count, 0], NEVER), [count], axis=1
    )
    width = op("Shape", scores, start=3)
    return best, op("Concat", op("Mod", index, width), op("Div", index, width), axis=2)


def _backtrack(
    op: Body, parent: str, windows: str, from_parent: str, costs: tuple[str, ...], edge: Edge
) -> str:
    """The child's cells [B, N, 2] for its parent's."""
    side = 2 * edge.radius + 1
    options = _patches(op, windows, parent, side)
    for cost in costs:
        options = op("Sub", options, cost)
    options = op("Reshape", op("Add", options, _patches(op, from_parent, parent, 1)), [0, 0, -1])
    steps = range(-edge.radius, edge.radius + 1)
    moves = [(x + dx, y + dy) for x, y in edge.offsets for dy in steps for dx in steps]
    return op("Add", parent, op("Gather", moves, op("ArgMax", options, axis=2, keepdims=0)))


def _patches(op: Body, maps: str, corners: str, side: int) -> str:
    """From [B, K, H, W], the square at each of [B, N, 2] corners: [B, N, K, side, side]."""
    height, width = op.parts(op("Shape", maps, start=2), 2, 0)
    steps = [(x, y) for y in range(side) for x in range(side)]
    x, y = op.parts(op("Add", op("Unsqueeze", corners, [2]), steps), 2, 3)
    # Only an unused row can leave the map.
    index = op("Mod", op("Add", op("Mul", y, width), x), op("Mul", height, width))
    by_cell = op("Transpose", op("Reshape", maps, [0, 0, -1]), perm=[0, 2, 1])
    picked = op("Transpose", op("GatherND", by_cell, index, batch_dims=1), perm=[0, 1, 3, 2])
    return op("Reshape", picked, [0, 0, 0, side, side])
