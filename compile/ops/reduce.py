"""Means, sums and maxima over whole axes."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from posefab.compile.graph import Hint, Shape, Unsupported
from posefab.compile.lazy import torch
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.ops.conv import mix
from posefab.compile.ops.pick import Pick
from posefab.compile.ops.pool import MaxPool
from posefab.compile.ops.resample import Lines, resampled
from posefab.compile.ops.table import Pointwise
from posefab.compile.ops.views import places_of, viewed
from posefab.compile.window import Window
from posefab.runtime.stream import Array

CHANNELS, ROWS, COLUMNS = 1, 2, 3


@reads("GlobalAveragePool", "GlobalMaxPool")
def _read_global_pool(node: OnnxNode) -> Map:
    """Any size."""
    return _reduced(node, node.image(0), (ROWS, COLUMNS))


@reads("ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2")
def _read_reduce(node: OnnxNode) -> Map:
    """Over any of channels, height and width."""
    source = node.view(0)
    axes = node.integers(1) or node.attribute("axes", ())
    if node.attribute("noop_with_empty_axes", 0) and not axes:
        return source
    places = places_of(node, source)
    axes = tuple(axes or range(places.ndim))
    firsts = places.min(axes, keepdims=True)
    if not node.attribute("keepdims", 1):
        firsts = firsts.squeeze(axes)
    groups = np.moveaxis(places, axes, range(-len(axes), 0)).reshape(firsts.size, -1)
    over = _whole_axes(np.sort(groups), node.batch, source.shape)
    if over is None and node.op_type in ("ReduceMean", "ReduceSum") and firsts.ndim == 4:
        return _windows(node, source, groups.reshape(*firsts.shape, -1), axes)
    if over is None:
        raise _not_whole(axes)
    reduce = _length if node.op_type == "ReduceL2" else _reduced
    result = reduce(node, Map(source.node, source.shape), over)
    where = np.unravel_index(firsts, (node.batch, *source.shape.planar))
    moved = np.ravel_multi_index(where, (node.batch, *result.shape.planar))
    return viewed(node, result, np.asarray(moved))


def _not_whole(axes: tuple[int, ...]) -> Unsupported:
    return Unsupported(f"axes={axes} is not supported", "Reduce over channels, height or width.")


def _windows(node: OnnxNode, source: Map, groups: Array, axes: tuple[int, ...]) -> Map:
    """Groups [N, C, H, W, terms] that are windows of the map, as in an adaptive pool."""
    whole = places_of(node, Map(source.node, source.shape))
    width = source.shape.width
    rows, columns = groups[0, 0, :, 0] // width, groups[0, 0, 0] % width
    across = len(np.unique(columns[0]))
    rows, columns = rows[:, ::across] % source.shape.height, columns[:, :across]
    rebuilt = whole[:, :, rows[:, None, :, None], columns[:, None, :]]
    if not np.array_equal(rebuilt.reshape(*rebuilt.shape[:4], -1), groups):
        raise _not_whole(axes)
    lines = (Lines(at, _weights(node, at.shape)) for at in (rows, columns))
    return resampled(node, Map(source.node, source.shape), *lines)


def _weights(node: OnnxNode, sides: tuple[int, ...]) -> Array:
    return np.full(sides, 1.0 if node.op_type in ("ReduceSum", "ReduceL2") else 1 / sides[-1])


def _whole_axes(groups: Array, batch: int, shape: Shape) -> list[int] | None:
    """The axes of the map that each sorted group of places covers, wholly and alone."""
    sides = (batch, *shape.planar)
    if groups.min() < 0:
        return None
    over = [axis for axis, at in enumerate(np.unravel_index(groups[0], sides)) if np.ptp(at)]
    block = [side if axis in over else 1 for axis, side in enumerate(sides)]
    offsets = np.ravel_multi_index(np.unravel_index(np.arange(math.prod(block)), block), sides)
    corners = np.unravel_index(groups[:, 0], sides)
    aligned = 0 not in over and not any(corners[axis].any() for axis in over)
    return over if aligned and np.array_equal(groups, groups[:, :1] + offsets) else None


def _length(node: OnnxNode, source: Map, over: Collection[int]) -> Map:
    squares = node.emit(Pointwise(torch.square, True), source, suffix=".squares")
    sums = _reduced(node.inner(".sums"), squares, over)
    return node.emit(Pointwise(torch.sqrt, True), sums, hint=Hint(fine=True))


def _reduced(node: OnnxNode, source: Map, over: Collection[int]) -> Map:
    """One axis at a time, so that no layer stores the whole map."""
    height, width, channels = source.shape
    if "Max" in node.op_type:
        for axis, kernel in ((COLUMNS, (1, width)), (ROWS, (height, 1))):
            source = node.emit(MaxPool(Window(kernel)), source) if axis in over else source
        return node.emit(Pick(np.arange(channels)[None]), source) if CHANNELS in over else source

    def lines(axis: int, size: int) -> Lines:
        every = np.arange(size)
        return (
            Lines(every[None], _weights(node, (1, size))) if axis in over else Lines.copied(every)
        )

    source = resampled(node, source, lines(ROWS, height), lines(COLUMNS, width))
    return node.emit(mix(_weights(node, (1, channels))), source) if CHANNELS in over else source
