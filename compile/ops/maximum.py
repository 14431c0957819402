"""The larger or smaller of two values, and slopes by channel."""

from __future__ import annotations

from functools import partial

import numpy as np

from posefab.compile.graph import Unsupported
from posefab.compile.lazy import F, torch
from posefab.compile.onnx_node import Map, OnnxNode, Value, reads
from posefab.compile.ops.add import Add
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.operands import affine, broadcast, shifted
from posefab.compile.ops.pick import Pick
from posefab.compile.ops.table import RELU, Pointwise, clipped


@reads("Max", "Min")
def _read_extreme(node: OnnxNode) -> Map:
    """Maps that broadcast, or a map and single numbers."""
    largest, indices = node.op_type == "Max", range(node.input_count)
    result, *others = (node.map(index) for index in indices if not node.is_constant(index))
    for other in others:
        pair = broadcast(node, result, other)
        result = _larger(node, *pair) if largest else _smaller(node, *pair)
    for limit in (node.weights(index) for index in indices if node.is_constant(index)):
        if limit.size > 1:
            raise Unsupported(f"its constant has the shape {list(limit.shape)}", "Use one number.")
        limits = (limit.item(), torch.inf) if largest else (-torch.inf, limit.item())
        result = clipped(node, result, *limits)
    return result


def _larger(node: OnnxNode, first: Map, second: Map) -> Map:
    both = node.emit(Concat(), first, second, suffix=".both")
    return node.emit(Pick(np.arange(both.shape.channels).reshape(2, -1).T), both)


def _smaller(node: OnnxNode, first: Map, second: Map) -> Map:
    negated = (shifted(node, source, 0.0, gain=-1.0) for source in (first, second))
    return shifted(node, _larger(node, *negated), 0.0, gain=-1.0)


@reads("PRelu")
def _read_prelu(node: OnnxNode) -> Value:
    """One slope, or one a channel."""
    source, slopes = node.map(0), node.weights(1)
    if np.ptp(slopes) == 0:
        return node.emit(Pointwise(partial(F.leaky_relu, negative_slope=slopes.flat[0])), source)
    below = node.emit(Pointwise(partial(torch.clamp, max=0)), source, suffix=".below")
    sloped = affine(node.inner(".sloped").reading(below), 0, slopes, 0.0).plain()
    return node.emit(Add(), node.emit(RELU, source, suffix=".above"), sloped)
