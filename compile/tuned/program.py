"""An integer graph as a list of kernels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from posefab.compile.graph import Graph, Node
from posefab.compile.tuned import kernel_for, storage
from posefab.runtime.stream import Array


class Program:
    """`plain(node, *maps)` computes a layer that has no kernel, in any integer type."""

    def __init__(self, graph: Graph, plain: Callable[..., Array]) -> None:
        self.inputs = [(end.node, storage(graph[end.node].numbers)) for end in graph.inputs]
        self.steps = [
            (
                node,
                kernel_for(graph, node) or partial(_stored, plain, node),
                _last_read(graph, node),
            )
            for node in graph.nodes
            if node.inputs
        ]

    def __call__(self, inputs: Sequence[Array], names: Collection[str]) -> dict[str, Array]:
        """The maps [N, H, W, C] of the named layers."""
        values = {
            name: np.ascontiguousarray(x, kind)
            for (name, kind), x in zip(self.inputs, inputs, strict=True)
        }
        for node, kernel, finished in self.steps:
            values[node.name] = kernel(*[values[name] for name in node.inputs])
            for name in finished.difference(names):
                del values[name]
        return {name: values[name] for name in names}


def _stored(plain: Callable[..., Array], node: Node, *maps: Array) -> Array:
    return plain(node, *maps).astype(storage(node.numbers))


def _last_read(graph: Graph, node: Node) -> set[str]:
    return {name for name in node.inputs if graph.readers[name][-1] is node}
