"""Pools. A maximum is an operator of its own, and an average is two `Resample`s."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from posefab.compile.graph import Hint, Op, Shape, Unsupported
from posefab.compile.lazy import F, Tensor
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.ops.conv import mix
from posefab.compile.ops.operands import shifted
from posefab.compile.ops.resample import Lines, resampled
from posefab.compile.ops.views import ZERO, viewed
from posefab.compile.window import Window, read_window


@dataclass(frozen=True)
class MaxPool(Op):
    """The maximum of each channel over a window. Padding never wins."""

    window: Window

    rounds: ClassVar[bool] = False

    def shape(self, *inputs: Shape) -> Shape:
        shape = self.window.shape(inputs[0], inputs[0].channels)
        if not all(self._always_sees_the_map(a, inputs[0][a], shape[a]) for a in (0, 1)):
            raise Unsupported("its pads leave a window with nothing but padding", "Pad less.")
        return shape

    def _always_sees_the_map(self, axis: int, size: int, count: int) -> bool:
        taps = self.window.places(axis, count)
        return bool(((taps >= 0) & (taps < size)).any(axis=1).all())

    def evaluate(self, *inputs: Tensor) -> Tensor:
        window = self.window
        padded = window.pad(inputs[0], -np.inf)
        return F.max_pool2d(padded, window.kernel, window.stride, dilation=window.dilation)

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return inputs[0]


def _pool_window(node: OnnxNode, source: Shape) -> Window:
    window = read_window(node, source, source[:2])
    if not node.attribute("ceil_mode", 0):
        return window

    def after(axis: int) -> int:
        slack, stride = window.slack(axis, source[axis]), window.stride[axis]
        extra = -slack % stride
        starts_inside = slack + extra < source[axis] + window.before[axis]
        return window.after[axis] + (extra if starts_inside else 0)

    return replace(window, after=(after(0), after(1)))


@reads("MaxPool")
def _read_max_pool(node: OnnxNode) -> Map:
    """Any kernel, stride, padding, dilation and ceil_mode."""
    source = node.image(0)
    node.attribute("storage_order", 0)  # orders only the indices, which nothing may read
    return node.emit(MaxPool(_pool_window(node, source.shape)), source)


@reads("AveragePool")
def _read_average_pool(node: OnnxNode) -> Map:
    """Any kernel, stride, padding, dilation, ceil_mode and count_include_pad."""
    if len(node.attribute("kernel_shape", ())) == 3:
        return _channel_average(node)
    source = node.image(0)
    window, stated = _pool_window(node, source.shape), read_window(node, source.shape, ())
    shape = window.shape(source.shape, source.shape.channels)
    counts_pads = node.attribute("count_include_pad", 0)

    def lines(axis: int) -> Lines:
        places = window.places(axis, shape[axis])
        before, after = (stated.before[axis], stated.after[axis]) if counts_pads else (0, 0)
        counted = (places >= -before) & (places < source.shape[axis] + after)
        return Lines(places, counted / counted.sum(axis=1, keepdims=True).clip(1))

    return resampled(node, source, lines(0), lines(1))


def _channel_average(node: OnnxNode) -> Map:
    """PyTorch writes LRN with a 3-D pool over a [N, 1, C, H, W] view, padded along C."""
    source, (size, *plane) = node.view(0), node.attribute("kernel_shape", (1, 1, 1))
    for name, default in (("strides", (1,) * 3), ("dilations", (1,) * 3), ("pads", (0,) * 6)):
        node.require(name, default, remedy="Use the 2d layer.")
    node.require("auto_pad", "NOTSET", remedy="Use the 2d layer.")
    for name in ("ceil_mode", "count_include_pad"):
        node.attribute(name, 0)  # these need strides or pads
    places, (height, width, channels) = source.places, source.shape
    if places is None or plane != [1, 1] or places.shape[:2] != (node.batch, 1):
        raise Unsupported(f"kernel_shape={(size, *plane)} is three-dimensional", "Use 2d layers.")
    firsts = places[0, 0, :, 0, 0]
    taken = np.where(firsts == ZERO, ZERO, firsts // (height * width))
    whole = np.arange(node.batch * channels * height * width).reshape(-1, channels, height, width)
    if not np.array_equal(places[:, 0], np.where(taken[:, None, None] < 0, ZERO, whole[:, taken])):
        raise Unsupported("it pools along something other than the channels", "Use 2d layers.")
    windows = np.lib.stride_tricks.sliding_window_view(taken, size)
    matrix = (windows[:, :, None] == np.arange(channels)).sum(axis=1)
    sums = node.emit(mix(matrix), source, suffix=".sums", hint=Hint(fine=True))
    result = shifted(node, sums, 0.0, gain=1 / size)
    sides = (node.batch, 1, *result.shape.planar)
    return viewed(node, result, np.arange(np.prod(sides)).reshape(sides))
