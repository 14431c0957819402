"""ONNX nodes that only rearrange values."""

from __future__ import annotations

import math

import numpy as np

from posefab.compile.graph import Unsupported
from posefab.compile.lazy import ir
from posefab.compile.memory import ceil_div
from posefab.compile.onnx_node import Map, OnnxNode, Value, reads
from posefab.compile.ops.operands import shifted
from posefab.compile.ops.views import ZERO, checked, places_of, sides_of, viewed


@reads("Identity", "Dropout")
def _read_identity(node: OnnxNode) -> Value:
    """In evaluation mode."""
    node.attribute("seed", 0)  # acts only in training
    if node.has(2) and node.constant(2).any():
        raise Unsupported("training_mode is on", "Call model.eval() before exporting.")
    return node.value(0)


@reads("Cast")
def _read_cast(node: OnnxNode) -> Value:
    """To float32."""
    node.attribute("saturate", 1)  # acts only on 8-bit floats
    if (to := node.attribute("to", 0)) != ir.DataType.FLOAT:
        raise Unsupported(f"to={ir.DataType(to).name} is not supported", "Keep to float32.")
    return node.value(0)


@reads("Flatten")
def _read_flatten(node: OnnxNode) -> Map:
    """Any; see views."""
    source = node.view(0)
    rows = math.prod(sides_of(node, source)[: node.attribute("axis", 1)])
    return viewed(node, source, places_of(node, source).reshape(rows, -1))


@reads("Reshape")
def _read_reshape(node: OnnxNode) -> Map:
    """To a constant shape; see views."""
    source, sides = node.view(0), node.constant(1).tolist()
    if not node.attribute("allowzero", 0):
        sides = [side or sides_of(node, source)[axis] for axis, side in enumerate(sides)]
    return viewed(node, source, places_of(node, source).reshape(sides))


@reads("Squeeze", "Unsqueeze")
def _read_squeeze(node: OnnxNode) -> Map:
    """Any; see views."""
    source = node.view(0)
    places, axes = places_of(node, source), node.integers(1)
    if node.op_type == "Unsqueeze":
        return viewed(node, source, np.expand_dims(places, axes))
    return viewed(node, source, places.squeeze(axes or None))


@reads("Transpose")
def _read_transpose(node: OnnxNode) -> Map:
    """As in a channel shuffle; see views."""
    source = node.view(0)
    return viewed(node, source, places_of(node, source).transpose(node.attribute("perm", None)))


@reads("Slice")
def _read_slice(node: OnnxNode) -> Map:
    """Constant limits and steps, over channels, rows or columns."""
    source, starts = node.view(0), node.integers(1)
    places = places_of(node, source)
    axes, steps = node.integers(3) or range(len(starts)), node.integers(4) or [1] * len(starts)
    cuts = [slice(None)] * places.ndim
    for axis, *limits in zip(axes, starts, node.integers(2), steps, strict=True):
        cuts[axis] = slice(*limits)
    return viewed(node, source, places[tuple(cuts)])


@reads("Split")
def _read_split(node: OnnxNode) -> list[Map]:
    """Any sizes, over channels, rows or columns."""
    source, axis = node.view(0), node.attribute("axis", 0)
    places, count = places_of(node, source), node.attribute("num_outputs", node.output_count)
    sizes = node.integers(1) or (ceil_div(places.shape[axis], count),) * count
    return [viewed(node, source, part) for part in np.split(places, np.cumsum(sizes)[:-1], axis)]


@reads("Gather")
def _read_gather(node: OnnxNode) -> Map:
    """Constant indices; see views."""
    source, indices, axis = node.view(0), node.constant(1), node.attribute("axis", 0)
    places = places_of(node, source)
    checked([places.size // places.shape[axis], *indices.shape])
    return viewed(node, source, np.asarray(places.take(indices, axis)))


@reads("GatherND")
def _read_gather_nd(node: OnnxNode) -> Map:
    """Constant indices; see views."""
    source, indices = node.view(0), node.constant(1)
    node.require("batch_dims", 0)
    places = places_of(node, source)
    checked([*indices.shape[:-1], *places.shape[indices.shape[-1] :]])
    return viewed(node, source, places[tuple(np.moveaxis(indices, -1, 0))])


@reads("Expand", "Tile")
def _read_expand(node: OnnxNode) -> Map:
    """Constant sizes; see views."""
    source, sizes = node.view(0), node.integers(1)
    places = places_of(node, source)
    if node.op_type == "Tile":
        checked([places.size, *sizes])
        return viewed(node, source, np.tile(places, sizes))
    sides = checked(np.broadcast_shapes(places.shape, sizes))
    return viewed(node, source, np.broadcast_to(places, sides))


@reads("Pad")
def _read_pad(node: OnnxNode) -> Map:
    """Constant, reflect, edge or wrap, with any sizes."""
    mode = node.require("mode", "constant", "reflect", "edge", "wrap")
    value = node.weights(2).item() if mode == "constant" and node.has(2) else 0.0
    source = shifted(node, node.map(0), -value) if value else node.view(0)
    places = places_of(node, source)
    pads = np.zeros((places.ndim, 2), int)
    pads[list(node.integers(3) or range(places.ndim))] = node.constant(1).reshape(2, -1).T
    checked((places.shape + pads.sum(axis=1)).clip(0).tolist())
    places = places[tuple(slice(max(0, -first), min(0, last) or None) for first, last in pads)]
    if mode == "constant":
        padded = viewed(node, source, np.pad(places, pads.clip(0), constant_values=ZERO))
        return shifted(node, padded.plain(), value) if value else padded
    return viewed(node, source, np.pad(places, pads.clip(0), mode))  # type: ignore[call-overload]
