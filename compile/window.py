"""The geometry that convolutions and pools share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from posefab.compile.graph import MAX_SIDE, Shape, Unsupported
from posefab.compile.lazy import F, Tensor
from posefab.compile.onnx_node import OnnxNode
from posefab.runtime.stream import Array

Pair = tuple[int, int]


@dataclass(frozen=True)
class Window:
    """Each pair is (down, across). `before` pads the top and left, `after` the bottom and right."""

    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    before: Pair = (0, 0)
    after: Pair = (0, 0)

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    @property
    def padded(self) -> bool:
        return any(self.before + self.after)

    def extent(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    def slack(self, axis: int, size: int) -> int:
        """How far the window can move along a padded side."""
        return size + self.before[axis] + self.after[axis] - self.extent(axis)

    def shape(self, source: Shape, channels: int) -> Shape:
        height, width = (self.slack(axis, source[axis]) // self.stride[axis] + 1 for axis in (0, 1))
        if min(height, width) < 1:
            raise Unsupported(
                f"its {self.extent(1)}x{self.extent(0)} window is larger than its {source} input",
                "Export the model for a larger input.",
            )
        return Shape(height, width, channels)

    def places(self, axis: int, count: int) -> Array:
        """The line under each tap of each of `count` windows. Padding lies outside the map."""
        starts = np.arange(count)[:, None] * self.stride[axis] - self.before[axis]
        return np.asarray(starts + np.arange(self.kernel[axis]) * self.dilation[axis])

    def pad(self, x: Tensor, value: float) -> Tensor:
        sides = (self.before[1], self.after[1], self.before[0], self.after[0])
        return F.pad(x, sides, value=value) if self.padded else x


def read_window(node: OnnxNode, source: Shape, kernel: tuple[int, ...]) -> Window:
    """The window that a Conv or pool node describes."""
    kernel = node.attribute("kernel_shape", kernel)
    stride, dilation = node.attribute("strides", (1, 1)), node.attribute("dilations", (1, 1))
    pads = node.attribute("pads", (0, 0, 0, 0))
    if (len(kernel), len(stride), len(dilation), len(pads)) != (2, 2, 2, 4):
        raise Unsupported(f"kernel_shape={kernel} is not two-dimensional", "Use the 2d layer.")
    if (
        min(kernel + stride + dilation) < 1
        or min(pads) < 0
        or max(kernel + stride + dilation + pads) > MAX_SIDE
    ):
        raise Unsupported(
            f"kernel_shape={kernel}, strides={stride}, dilations={dilation} or "
            f"pads={pads} is out of range",
            f"Keep them positive, and at most {MAX_SIDE}.",
        )
    window = Window((kernel[0], kernel[1]), stride, dilation, pads[:2], pads[2:])
    mode = node.require("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    return window if mode == "NOTSET" else _auto_padded(window, source, mode)


def _auto_padded(window: Window, source: Shape, mode: str) -> Window:
    def total(axis: int) -> int:
        last_start = (source[axis] - 1) // window.stride[axis] * window.stride[axis]
        return 0 if mode == "VALID" else max(0, last_start + window.extent(axis) - source[axis])

    small = total(0) // 2, total(1) // 2
    large = total(0) - small[0], total(1) - small[1]
    before, after = (large, small) if mode == "SAME_LOWER" else (small, large)
    return Window(window.kernel, window.stride, window.dilation, before, after)
