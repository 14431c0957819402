"""A layer that takes grey levels needs nothing between it and the camera's pixels."""

from __future__ import annotations

import numpy as np

from posefab.compile.fixed import PIXELS
from posefab.compile.graph import Graph, Node
from posefab.compile.ops.conv import Conv
from posefab.compile.ops.shrink import Shrink
from posefab.compile.passes import Changes, rewrite


def keep_pixels(graph: Graph) -> Graph:
    return rewrite(graph, _drop_copy)


def _drop_copy(graph: Graph, node: Node) -> Changes | None:
    if not (isinstance(node.op, Conv) and node.op.is_scale and node.hint.format == PIXELS):
        return None
    source = graph[node.inputs[0]].op
    levels = np.array([[PIXELS.lowest], [PIXELS.highest]])
    same = np.abs(levels * node.op.weights.ravel() + node.op.bias - levels).max() < 0.25
    return (
        {node.name: []} if same and isinstance(source, Shrink) and not any(source.centre) else None
    )
