"""A logarithm over many octaves takes two tables, since one would not resolve small values."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.graph import Graph, Hint, Node
from posefab.compile.ops.add import Add
from posefab.compile.ops.conv import scale
from posefab.compile.ops.table import LOG, RELU, WIDEST_INDEX, Clamp, Pointwise
from posefab.compile.passes import Changes, rewrite
from posefab.compile.widths import WIDEST

_LEAST_RATIO = 2**8  # between the limits; below it, one table is within 3% at the lower one


def split_logarithms(graph: Graph) -> Graph:
    """`log(clamp(x, low, high))` reads 16 bits of `x`, as a sum of two logarithms."""
    return rewrite(graph, _split)


def _split(graph: Graph, node: Node) -> Changes | None:
    if node.op is not LOG:
        return None
    clip = graph[node.inputs[0]]
    limits = clip.op.function if isinstance(clip.op, Pointwise) else None
    if not isinstance(limits, Clamp) or not 0 < limits.low * _LEAST_RATIO <= limits.high < math.inf:
        return None
    relu = graph[clip.inputs[0]]
    if relu.op is not RELU or clip.pinned or relu.pinned:
        return None
    source = graph[relu.inputs[0]]
    whole = Format(WIDEST, False, math.ceil(math.log2(limits.high)) - WIDEST)
    small = replace(whole, bits=WIDEST_INDEX)
    middle = max(limits.low, small.highest * small.step)
    lower = _part(graph, node, "low", source, small, Clamp(limits.low, middle), 1.0)
    upper = _part(
        graph, node, "high", source, whole.within(WIDEST_INDEX), Clamp(middle, limits.high), middle
    )
    total = replace(node, op=Add(), inputs=(lower[-1].name, upper[-1].name))
    changes: dict[str, Node | list[Node]] = {node.name: [*lower, *upper, total]}
    is_private = all(graph.uses(step.name) == 1 for step in (source, relu, clip))
    if is_private and source.inputs and not (source.pinned or source.op.copies):
        changes[source.name] = replace(source, hint=replace(source.hint, format=whole))
    return changes


def _part(
    graph: Graph, log: Node, label: str, source: Node, index: Format, clamp: Clamp, unit: float
) -> list[Node]:
    """A copy of the source in a table's own format, and that table."""
    name, channels = graph.unused_name(f"{log.name}.{label}"), source.shape.channels
    same = scale(np.ones(channels), np.zeros(channels))
    hint = Hint(index, fine=True)
    copy = Node(graph.unused_name(f"{name}.index"), same, (source.name,), log.shape, hint=hint)
    table = Pointwise(lambda x: (clamp(x) / unit).log(), positive=clamp.low >= unit)
    return [copy, Node(name, table, (copy.name,), log.shape)]
