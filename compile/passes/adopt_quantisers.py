"""Where a model rounds to steps of a power of two, the layer before does just that rounding."""

from __future__ import annotations

from dataclasses import replace

from posefab.compile.graph import Graph, Hint, Node
from posefab.compile.ops.quantiser import Levels
from posefab.compile.ops.table import Pointwise
from posefab.compile.passes import Changes, rewrite


def adopt_quantisers(graph: Graph) -> Graph:
    return rewrite(graph, _adopt)


def _adopt(graph: Graph, node: Node) -> Changes | None:
    if (levels := _waiting(node)) is None:
        return None
    hint = Hint(levels.format, stated=True)
    kept = replace(node, hint=hint)
    # A table stays only to clip to a range that is not the whole of a format's.
    rest = [] if levels.fills_format else [kept]
    origin = graph[node.inputs[0]]
    # These only choose among values, which gives the same before a rounding as after it.
    while not (origin.op.rounds or origin.op.has_weights):
        origin = graph[origin.inputs[0]]
    if _waiting(origin):
        return None  # until that one has been adopted
    if origin.hint.format == levels.format:
        return {node.name: rest}
    if origin.pinned or not _always_rounded(graph, origin, levels):
        return {node.name: kept}
    pinned = replace(origin, hint=replace(hint, fine=origin.hint.fine))
    return {origin.name: pinned, node.name: rest}


def _always_rounded(graph: Graph, node: Node, levels: Levels) -> bool:
    """Whether every use of a node's values passes through this same rounding."""
    readers = graph.readers[node.name]
    return graph.uses(node.name) == len(readers) and all(
        _waiting(reader) == levels
        or (
            not (reader.op.rounds or reader.op.has_weights)
            and _always_rounded(graph, reader, levels)
        )
        for reader in readers
    )


def _waiting(node: Node) -> Levels | None:
    levels = node.op.function if isinstance(node.op, Pointwise) else None
    return levels if isinstance(levels, Levels) and levels.format and not node.pinned else None
