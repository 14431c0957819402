"""Softmax over the channels, from tables and sums. Its inner ranges do not depend on the data."""

from __future__ import annotations

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.graph import Hint, Unsupported
from posefab.compile.lazy import Tensor, torch
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.ops.add import Add
from posefab.compile.ops.conv import mix
from posefab.compile.ops.operands import repeated
from posefab.compile.ops.pick import Pick
from posefab.compile.ops.table import WIDEST_INDEX, Pointwise

_GAP = Format(10, False, -6)  # below the largest logit; beyond 16, a term rounds to nothing
_TERM = Format(16, False, -15)
_LOGARITHM = Format(WIDEST_INDEX, False, -8)
_SMALL_SUM_BITS = 5  # before the point, in the table that resolves sums near 1


def _decay(x: Tensor) -> Tensor:
    return torch.exp(-x)


@reads("Softmax", "LogSoftmax")
def _read_softmax(node: OnnxNode) -> Map:
    """Over the channels of a map, or over a vector."""
    x, axis = node.map(0), node.attribute("axis", -1)
    if axis not in (1, -3 if x.layout == "CHW" else -1):
        raise Unsupported(f"axis={axis} is not supported", "Use dim=1, the channels.")
    if x.layout == "C" and x.shape.pixels > 1:
        raise Unsupported("it runs over a flattened map", "Use it on the channels, or on the host.")
    top = node.emit(Pick(np.arange(x.shape.channels)[None]), x, suffix=".top")
    top = repeated(node, top, x.shape)
    gaps = node.emit(Add(subtract=True), top, x, suffix=".gaps", hint=Hint(_GAP, fine=True))
    terms = node.emit(Pointwise(_decay, True), gaps, suffix=".terms", hint=Hint(_TERM))
    total = repeated(node, _log_of_sum(node, terms), x.shape)
    if node.op_type == "LogSoftmax":
        below = node.emit(Add(subtract=True), x, top, suffix=".below")
        return node.emit(Add(subtract=True), below, total, hint=Hint(fine=True))
    logs = node.emit(Add(), gaps, total, suffix=".logs", hint=Hint(_LOGARITHM))
    return node.emit(Pointwise(_decay, True), logs)


def _log_of_sum(node: OnnxNode, terms: Map) -> Map:
    """One table cannot resolve a sum near 1 and reach a large one, so two share the work."""
    count, small = terms.shape.channels, 1 << _SMALL_SUM_BITS

    def part(low: int, high: int, bits: int) -> Map:
        format = Format(WIDEST_INDEX, False, bits - WIDEST_INDEX)
        sums = node.emit(mix(np.ones((1, count))), terms, suffix=".sum", hint=Hint(format))
        log = Pointwise(lambda x: (x.clamp(low, high) / low).log(), True)
        return node.emit(log, sums, suffix=".log", hint=Hint(_LOGARITHM))

    if count < small:
        return part(1, count, count.bit_length())
    parts = part(1, small, _SMALL_SUM_BITS), part(small, count, count.bit_length())
    return node.emit(Add(), *parts, suffix=".log", hint=Hint(_LOGARITHM))
