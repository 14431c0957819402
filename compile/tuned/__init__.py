"""Fast CPU kernels. Each is tested against the plain function that states its arithmetic."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, singledispatch
from typing import Any

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.graph import Graph, Node, Op
from posefab.runtime.stream import Array

# From maps [N, H, W, C] to a layer's rounded result. All are C-contiguous, and of `storage`'s type.
Kernel = Callable[..., Array]


@singledispatch
def tune(op: Op, inputs: Sequence[Format], output: Format) -> Kernel | None:
    """An integer operator's kernel. With None, the reference uses the operator's `evaluate`."""
    return None


def kernel_for(graph: Graph, node: Node) -> Kernel | None:
    _register_kernels()
    return tune(node.op, [source.numbers for source in graph.sources(node)], node.numbers)


def storage(format: Format) -> np.dtype[Any]:
    """The narrowest integer type that holds a format."""
    return np.min_scalar_type(format.lowest or format.highest)


@cache
def _register_kernels() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
