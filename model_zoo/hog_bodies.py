"""HOG and the forest in standard ONNX operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from onnx import TensorProto

from posefab.compile import hog

if TYPE_CHECKING:
    from posefab.model_zoo.bodies import Body

_F = np.float32


def hog_body(op: Body, x: str) -> str:
    """Whole numbers, in float32 up to the cells and in float64 after them, so all is exact."""
    sides = op("Shape", x, start=2)
    whole = op("Slice", x, [0, 0], op("Sub", sides, op("Mod", sides, hog.CELL)), [2, 3])
    levels = op("Round", op("Clip", whole, _F(0), _F(255)))
    blocks = _blocks(op, _cells(op, _votes(op, _gradient(op, levels, 3), _gradient(op, levels, 2))))
    return _normalised(op, op("Cast", blocks, to=TensorProto.DOUBLE))


def forest_body(op: Body, x: str, pairs: str, thresholds: str, leaves: str, *, depth: int) -> str:
    count, grid = 2**depth, op("Shape", leaves, end=2)
    trees = op("Range", 0, op("ReduceProd", grid, keepdims=0), 1)
    columns = op.parts(op("Cast", op("Reshape", pairs, [-1, 2]), to=TensorProto.INT64), 2, 1)
    first, second, limits = (op("Reshape", table, [-1]) for table in (*columns, thresholds))
    nodes = op("Expand", 0, op("Concat", op("Shape", x, end=1), op("Shape", trees), axis=0))
    for _ in range(depth):
        at = op("Add", op("Mul", trees, count - 1), nodes)
        a, b = (op("GatherElements", x, op("Gather", ends, at), axis=1) for ends in (first, second))
        right = op("Greater", op("Sub", a, b), op("Gather", limits, at))
        nodes = op("Add", op("Mul", nodes, 2), op("Where", right, 2, 1))
    reached = op("Add", op("Mul", trees, count), op("Sub", nodes, count - 1))
    reached = op("Reshape", reached, op("Concat", [-1], grid, axis=0))
    found = op("Gather", op("Flatten", leaves, axis=3), reached)
    return op("Transpose", found, perm=[0, 3, 1, 2])


def _gradient(op: Body, levels: str, axis: int) -> str:
    inner = op("Sub", op.trim(levels, {axis: (2, 0)}), op.trim(levels, {axis: (0, 2)}))
    return op("Pad", inner, [1, 1], _F(0), [axis])


def _votes(op: Body, gx: str, gy: str) -> str:
    sizes = op("Abs", gx), op("Abs", gy)
    high, low = op("Max", *sizes), op("Min", *sizes)
    spare = op("Sub", high, op("Add", low, low))
    axis, diagonal = op("Relu", op("Mul", spare, _F(2))), op("Relu", op("Mul", spare, _F(-3)))
    between = op("Mul", op("Min", low, op("Sub", high, low)), _F(4))
    steep, back = op("Less", *sizes), op("Less", op("Mul", gx, gy), _F(0))

    def parted(test: str, vote: str) -> tuple[str, str]:
        passed = op("Where", test, vote, _F(0))
        return op("Sub", vote, passed), passed

    (b0, b4), (b2, b6), (ahead, behind) = map(
        parted, (steep, back, back), (axis, diagonal, between)
    )
    (b1, b3), (b7, b5) = parted(steep, ahead), parted(steep, behind)
    return op("Concat", b0, b1, b2, b3, b4, b5, b6, b7, axis=1)


def _cells(op: Body, votes: str) -> str:
    line = np.array([1, 3, 3, 1], _F).repeat(hog.PATCH)
    kernel = np.tile(line, (hog.BINS, 1, 1, 1))
    for shape, pads, strides in (
        ((hog.BINS, 1, 1, -1), [0, hog.PATCH] * 2, [1, hog.CELL]),
        ((hog.BINS, 1, -1, 1), [hog.PATCH, 0] * 2, [hog.CELL, 1]),
    ):
        votes = op("Conv", votes, kernel.reshape(shape), group=hog.BINS, pads=pads, strides=strides)
    return op("Floor", op("Mul", votes, _F(2.0**-hog.CELL_SHIFT)))


def _blocks(op: Body, cells: str) -> str:
    corners = [op.trim(cells, {2: (y, 1 - y), 3: (x, 1 - x)}) for y in (0, 1) for x in (0, 1)]
    return op("Concat", *corners, axis=1)


def _normalised(op: Body, blocks: str) -> str:
    energy = op("Add", op("ReduceSum", op("Mul", blocks, blocks), [1]), float(hog.FLOOR))
    reached = op("GreaterOrEqual", energy, hog.SCALE_STEPS.astype(float).reshape(-1, 1, 1))
    scale = op("ReduceSum", op("Cast", reached, to=TensorProto.INT64), [1])
    down = op("Gather", 0.5 ** np.arange(len(hog.SCALE_STEPS) + 1), scale)
    index = op("Cast", op("Mul", energy, op("Mul", down, down)), to=TensorProto.INT64)
    gain = op("Mul", op("Gather", hog.GAINS / 4, index), down)
    steps = op("Floor", op("Cast", op("Mul", blocks, gain), to=TensorProto.FLOAT))
    return op("Mul", op("Min", steps, _F(hog.LIMIT)), _F(hog.BLOCKS.step))
