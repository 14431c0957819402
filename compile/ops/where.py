"""Comparisons, as maps of 0 and 1, and choices by them."""

from __future__ import annotations

import operator

import numpy as np

from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.ops.add import Add
from posefab.compile.ops.multiply import Multiply
from posefab.compile.ops.operands import affine, broadcast, shifted
from posefab.compile.ops.table import Pointwise, number
from posefab.compile.ops.views import ZERO, places_of, viewed

_TESTS = {
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}


@reads(*_TESTS)
def _read_comparison(node: OnnxNode) -> Map:
    """A map with one number."""
    test, limit = _TESTS[node.op_type], number(node, 1)
    return node.emit(Pointwise(lambda x: test(x, limit).to(x.dtype), True), node.map(0))


@reads("Where")
def _read_where(node: OnnxNode) -> Map:
    """By a comparison, between maps or constants; or zeros by a constant mask."""
    if node.is_constant(0) and node.is_constant(1) and not node.weights(1).any():
        source = node.view(2)
        return viewed(node, source, np.where(node.constant(0), ZERO, places_of(node, source)))

    def term(index: int, mask: Map) -> Map:
        if node.is_constant(index):
            return affine(node.reading(mask), 0, node.weights(index), 0.0).plain()
        return node.emit(Multiply(), *broadcast(node, mask, node.map(index)), suffix=".term")

    chosen, others = term(1, node.map(0)), term(2, shifted(node, node.map(0), 1.0, gain=-1.0))
    return node.emit(Add(), *broadcast(node, chosen, others))
