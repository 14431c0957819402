"""The one convolution: dense, 1x1, grouped and depthwise layers, and scales by channel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from posefab.compile.fixed import (
    FLOAT32_EXACT,
    Format,
    nearest,
    own_integers,
    quantise_weights,
    signed_bits,
)
from posefab.compile.graph import Op, Precision, Shape, Unsupported
from posefab.compile.lazy import F, Tensor, torch
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.window import Window, read_window
from posefab.runtime.stream import Array

WIDEST_SUM = 48  # a DSP's accumulator
_MANY_TERMS = 8  # in a sum this long, rounding the bias to the products' step costs nothing


@dataclass(frozen=True, eq=False)
class Conv(Op):
    """`(weights * x + bias) / 2**shifts`, with one bias and one shift for each output channel.

    `weights` is [outputs, kernel height, kernel width, inputs of a group]. In a float graph there
    are no shifts. In an integer graph, no partial sum can exceed `bound`, whatever the input.
    """

    weights: Array
    bias: Array
    window: Window = field(default_factory=Window)
    groups: int = 1
    shifts: Array | None = None
    bound: int = 0

    has_weights: ClassVar[bool] = True

    @property
    def outputs(self) -> int:
        return len(self.weights)

    @property
    def group_inputs(self) -> int:
        return int(self.weights.shape[3])

    @property
    def fan_in(self) -> int:
        return self.window.taps * self.group_inputs

    @property
    def is_scale(self) -> bool:
        """Whether each channel is only multiplied by a number and added to another."""
        return self.window == Window() and self.groups == self.outputs and self.group_inputs == 1

    @cached_property
    def copies(self) -> bool:
        rows = self.weights.reshape(self.outputs, -1)
        single = np.count_nonzero(rows, axis=1).max() <= 1
        return bool(single and not self.bias.any() and np.isin(rows, (0, 1)).all())

    @property
    def right_shifts(self) -> Array:
        """The shifts of an integer layer. A negative one shifts left."""
        if self.shifts is None:
            raise ValueError("this convolution has not been quantised")
        return self.shifts

    @cached_property
    def shift_range(self) -> int:
        return int(np.ptp(self.right_shifts))

    @property
    def rounding_bias(self) -> Array:
        """The bias with half a step added, so that a plain shift rounds."""
        halves = (1 << np.maximum(self.right_shifts, 0)) >> 1
        return np.asarray(self.bias + halves)

    @cached_property
    def weight_bits(self) -> int:
        return signed_bits(int(self.weights.min()), int(self.weights.max()))

    @property
    def sum_bits(self) -> int:
        return signed_bits(-self.bound, self.bound)

    def shape(self, *inputs: Shape) -> Shape:
        if inputs[0].channels != self.group_inputs * self.groups or self.outputs % self.groups:
            raise Unsupported(
                f"its weights for {self.group_inputs * self.groups} channels in "
                f"{self.groups} groups do not match its {inputs[0]} input"
            )
        return self.window.shape(inputs[0], self.outputs)

    def evaluate(self, *inputs: Tensor) -> Tensor:
        x, window = inputs[0], self.window
        if self._is_narrow(x) or (self.shifts is not None and not self._exact_in_float32(x)):
            x = x.double()
        weights, bias, scales = self._tensors(x)
        even = window.before == window.after
        x, padding = (x, window.before) if even else (window.pad(x, 0), (0, 0))
        sums = F.conv2d(x, weights, bias, window.stride, padding, window.dilation, self.groups)
        if scales is None:
            return sums.to(inputs[0].dtype)
        # Winograd and FFT convolutions are off by far less than a half in float64.
        return (sums.round_() if sums.dtype == torch.float64 else sums).mul_(scales)

    def _is_narrow(self, x: Tensor) -> bool:
        """On these, PyTorch 2.13's float32 channels-last convolution can be wrong or crash."""
        width, stride = x.shape[3], self.window.stride[1]
        return width <= stride or self.window.slack(1, width) < stride

    def _exact_in_float32(self, x: Tensor) -> bool:
        # Only oneDNN is known to add the products as they are, with no TF32 and no transform.
        onednn: Any = torch.backends.mkldnn
        precisions = {onednn.conv.fp32_precision, onednn.matmul.fp32_precision}
        direct = onednn.is_available() and onednn.enabled and precisions <= {"none", "ieee"}
        return x.device.type == "cpu" and direct and self.bound < FLOAT32_EXACT

    def _tensors(self, like: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        key = like.device, like.dtype
        if key not in self._on_device:
            scales = None if self.shifts is None else np.ldexp(1.0, -self.shifts)
            self._on_device[key] = (
                like.new_tensor(np.ascontiguousarray(self.weights)).permute(0, 3, 1, 2),
                like.new_tensor(self.bias),
                None if scales is None else like.new_tensor(scales).view(1, -1, 1, 1),
            )
        return self._on_device[key]

    @cached_property
    def _on_device(self) -> dict[object, tuple[Tensor, Tensor, Tensor | None]]:
        return {}

    def quantised(self, precision: Precision) -> tuple[Conv, Format]:
        source, result = precision.inputs[0], precision.output
        # Below this step, all the weights' errors together stay under half a step of the result.
        finest = result.exponent - source.exponent - (self.fan_in * source.magnitude).bit_length()
        weights, exponents = self._integers(precision.weight_bits, finest, source)
        shifts = result.exponent - source.exponent - exponents
        reach = np.abs(weights).reshape(self.outputs, -1).sum(axis=1) * source.magnitude
        # Beyond this a bias only saturates the result, and would widen the accumulator.
        useful = reach + np.ldexp(result.magnitude + 1.0, shifts) + 1
        bias = nearest(np.clip(np.ldexp(self.bias, -source.exponent - exponents), -useful, useful))
        bound = int((reach + np.abs(bias) + np.ldexp(1.0, shifts - 1)).max()) + 1
        conv = replace(self, weights=weights, bias=bias, shifts=shifts, bound=bound)
        if conv.sum_bits > WIDEST_SUM:
            raise Unsupported(
                f"its sums need {conv.sum_bits} bits, and the limit is {WIDEST_SUM}",
                "Give it narrower weights or activations.",
            )
        return conv, result

    def _integers(self, bits: int, finest: int, source: Format) -> tuple[Array, Array]:
        """The weights' own integers where their coarse step costs the bias nothing."""
        if own := own_integers(self.weights, bits, finest):
            lost = np.ldexp(self.bias, -source.exponent - own[1]) % 1
            if self.fan_in >= _MANY_TERMS or not lost.any():
                return own
        return quantise_weights(self.weights, bits, finest)

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return all(inputs) and bool(self.weights.min() >= 0 and self.bias.min() >= 0)


def scale(gains: Array, offsets: Array) -> Conv:
    """`gain * x + offset` for each channel. A pass folds it into a neighbour where it can."""
    return Conv(gains.reshape(-1, 1, 1, 1), offsets, groups=len(gains))


def mix(matrix: Array) -> Conv:
    """Each pixel times a matrix [outputs, inputs]."""
    return Conv(matrix.astype(np.float64)[:, None, None, :], np.zeros(len(matrix)))


@reads("Conv")
def _read_conv(node: OnnxNode) -> Map:
    """Any kernel, stride, padding, dilation and groups."""
    source, weights = node.image(0), node.weights(1)
    window = read_window(node, source.shape, weights.shape[2:])
    groups = node.attribute("group", 1)
    bias = node.weights(2) if node.has(2) else np.zeros(len(weights))
    if weights.shape[2:] != window.kernel or bias.shape != weights.shape[:1] or groups < 1:
        raise Unsupported("its weights, bias, group and kernel_shape do not agree")
    return node.emit(Conv(weights.transpose(0, 2, 3, 1), bias, window, groups), source)
