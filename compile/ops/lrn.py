"""Local response normalisation, from two tables, a sum over channels and a product."""

from __future__ import annotations

import numpy as np

from posefab.compile.graph import Hint
from posefab.compile.lazy import torch
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.ops.conv import mix
from posefab.compile.ops.multiply import Multiply
from posefab.compile.ops.table import Pointwise


@reads("LRN")
def _read_lrn(node: OnnxNode) -> Map:
    """Any size. The many nodes that PyTorch writes for it work too."""
    source, size = node.image(0), node.attribute("size", 1)
    alpha, beta = node.attribute("alpha", 1e-4), node.attribute("beta", 0.75)
    bias, every = node.attribute("bias", 1.0), np.arange(source.shape.channels)
    ahead = every - every[:, None]
    near = (ahead >= -((size - 1) // 2)) & (ahead <= size // 2)
    squares = node.emit(Pointwise(torch.square, True), source, suffix=".squares")
    sums = node.emit(mix(near), squares, suffix=".sums", hint=Hint(fine=True))
    gain = Pointwise(lambda x: (bias + alpha / size * x) ** -beta, True)
    gains = node.emit(gain, sums, suffix=".gains", hint=Hint(fine=True))
    return node.emit(Multiply(), source, gains)
