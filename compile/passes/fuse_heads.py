"""Move a tree's 1x1 heads into it, so that it keeps the features and none of their many maps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from posefab.compile.graph import Graph, Node
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.conv import Conv
from posefab.compile.ops.tree import Tree
from posefab.compile.passes import Changes, rewrite
from posefab.compile.passes.fold_scales import scaled_outputs
from posefab.compile.window import Window


def fuse_heads(graph: Graph) -> Graph:
    return rewrite(graph, _fuse)


def _fuse(graph: Graph, node: Node) -> Changes | None:
    if not isinstance(node.op, Tree) or not node.op.selects:
        return None
    sources = _joined(graph, graph[node.inputs[0]])
    heads = [head.op for head in sources if isinstance(head.op, Conv) and _is_linear_1x1(head)]
    if len(heads) < len(sources) or len({head.inputs for head in sources}) > 1:
        return None
    weights = np.concatenate([head.weights for head in heads])
    joined = Conv(weights, np.concatenate([head.bias for head in heads]))
    tree = replace(node.op, heads=scaled_outputs(joined, node.op.heads))
    return {node.name: replace(node, op=tree, inputs=sources[0].inputs)}


def _joined(graph: Graph, maps: Node) -> list[Node]:
    """The layers whose channels lie side by side in `maps`."""
    if not isinstance(maps.op, Concat) or maps.relu:
        return [maps]
    return [part for source in graph.sources(maps) for part in _joined(graph, source)]


def _is_linear_1x1(node: Node) -> bool:
    op = node.op
    return isinstance(op, Conv) and op.window == Window() and op.groups == 1 and not node.relu
