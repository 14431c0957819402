"""Every integer convolution as one kernel of exact 32-bit dot products.

A table of starts and one of taps say where each pixel's window lies in the padded input, so
strides, dilations and groups need no code of their own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.graph import Shape
from posefab.compile.ops.conv import Conv
from posefab.compile.tuned import Kernel, storage, tune
from posefab.compile.tuned.jit import aligned, jit
from posefab.compile.tuned.lanes import (
    BYTE_DOTS,
    LANES,
    dots,
    larger,
    load,
    smaller,
    splat,
    store,
    store_some,
)
from posefab.runtime.stream import Array

AT_ONCE = 8  # sums in flight, which hide the latency of a dot product
TILE = 16 * AT_ONCE  # pixels that use a block of weights while it is in the cache


@tune.register
def _tune_conv(op: Conv, inputs: Sequence[Format], output: Format) -> Kernel | None:
    return Convolution(op, inputs[0], output) if fits(op, inputs[0], output) else None


def fits(conv: Conv, source: Format, output: Format) -> bool:
    """Whether 16 bits hold the operands, and 32 the sums even after a shift to the left."""
    lifted = conv.bound << max(0, -int(conv.right_shifts.min()))
    return max(source.bits, output.bits, conv.weight_bits) <= 16 and lifted < 2**31


class _Products:
    """The operands as the dot product takes them: uint8 by int8, or int16 by int16."""

    def __init__(self, conv: Conv, source: Format, output: Format) -> None:
        narrow = BYTE_DOTS and max(source.bits, conv.weight_bits) <= 8
        self.conv, self.limits = conv, (np.int32(output.lowest), np.int32(output.highest))
        self.pixel, self.weight = (np.dtype(t) for t in (("u1", "i1") if narrow else ("i2", "i2")))
        self.packing = 4 // self.pixel.itemsize
        # What moves the inputs into their type is taken out of the bias again.
        self.lift = 128 * source.signed if narrow else -(2**15) * (source.highest >= 2**15)
        bias = conv.rounding_bias - self.lift * conv.weights.sum(axis=(1, 2, 3))
        rows = bias, np.maximum(-conv.right_shifts, 0), np.maximum(conv.right_shifts, 0)
        self.rounding = _filled(np.array(rows), 1, max(LANES, AT_ONCE)).astype(np.int32)

    def lifted(self, x: Array, out: Array) -> None:
        if self.lift:
            top = f"u{x.itemsize}"
            np.bitwise_xor(x.view(top), abs(self.lift), out=out.view(top))
        else:
            out[...] = x


class Convolution(_Products):
    """[N, H, W, C] in and out. A vector holds several output channels of one pixel."""

    def __init__(self, conv: Conv, source: Format, output: Format) -> None:
        super().__init__(conv, source, output)
        self.result = storage(output)
        self.firsts, blocks = _blocks(conv)
        # Without gaps between them, the taps of a row are one run of numbers.
        joined = conv.groups == 1 and conv.window.dilation[1] == 1
        runs = blocks.reshape(*blocks.shape[:3], 1, -1) if joined else blocks
        runs = _filled(runs.astype(self.weight), 4, self.packing).view(np.int32)
        self.taps = runs.shape[2:]
        self.weights = aligned((len(runs), math.prod(self.taps), LANES), np.int32)
        self.weights[...] = runs.reshape(len(runs), LANES, -1).transpose(0, 2, 1)
        self.tables = lru_cache(maxsize=4)(self._tables)

    def __call__(self, x: Array) -> Array:
        padded, shape, starts, taps = self.tables(x.shape)
        (top, left), size = self.conv.window.before, math.prod(padded)
        # Zero weights meet whatever is read beyond a window, or beyond the end.
        pixels = np.full(size + padded[3] + self.packing, self.lift, self.pixel)
        inside = pixels[:size].reshape(padded)[:, top : top + x.shape[1], left : left + x.shape[2]]
        self.lifted(x, inside)
        # Signed or not, the bits are the same, so one compiled kernel serves both.
        room = np.empty(len(starts) * shape[3] + LANES, f"u{self.result.itemsize}")
        operands = pixels, starts, taps, self.firsts, self.weights
        _convolve(*operands, self.rounding, self.limits, shape[3], room)
        return room[: math.prod(shape)].view(self.result).reshape(shape)

    def _tables(self, given: tuple[int, ...]) -> tuple[Any, Any, Array, Array]:
        """The shapes of the padded input and the result, each window's start, and the taps."""
        window, (batch, height, width, channels) = self.conv.window, given
        shape = (batch, *self.conv.shape(Shape(height, width, channels)))
        height, width = (given[1 + a] + window.before[a] + window.after[a] for a in (0, 1))
        line = width * channels
        strides = height * line, window.stride[0] * line, window.stride[1] * channels
        gaps = window.dilation[0] * line, window.dilation[1] * channels, self.packing
        starts = _filled(_grid(shape[:3], strides), 0, AT_ONCE)
        return (batch, height, width, channels), shape, starts, _grid(self.taps, gaps)


class Planes(_Products):
    """An ungrouped 1x1 layer, from [N, H, W, C] to float32 [N, C, H, W]. A vector holds pixels."""

    def __init__(self, conv: Conv, source: Format, output: Format) -> None:
        super().__init__(conv, source, output)
        rows = conv.weights.reshape(conv.outputs, -1).astype(self.weight)
        self.weights = np.ascontiguousarray(_filled(_filled(rows, 1, self.packing), 0, AT_ONCE))

    def __call__(self, x: Array) -> Array:
        batch, height, width, channels = x.shape
        cells = height * width
        pixels = np.zeros((batch, -(-cells // LANES) * LANES, self.weights.shape[1]), self.pixel)
        self.lifted(x.reshape(batch, cells, channels), pixels[:, :cells, :channels])
        words = pixels.view(np.int32).reshape(
            batch, -1, LANES, self.weights.shape[1] // self.packing
        )
        result = aligned((batch, self.conv.outputs, height, width), np.float32)
        _planes(
            words.transpose(0, 1, 3, 2).copy(), self.weights, self.rounding, self.limits, result
        )
        return result


def _blocks(conv: Conv) -> tuple[Array, Array]:
    """For each vector of outputs: its first input, and weights [LANES, height, width, inputs].

    The inputs are those of all its groups, so the weights are zero for another output's group.
    """
    outputs = np.arange(conv.outputs)
    own = outputs // (conv.outputs // conv.groups) * conv.group_inputs
    firsts = own[::LANES].astype(np.int64)
    if conv.groups == 1:
        whole = _filled(conv.weights.astype(np.int16), 0, LANES)
        return firsts, whole.reshape(-1, LANES, *whole.shape[1:])
    places = (own - firsts[outputs // LANES])[:, None] + np.arange(conv.group_inputs)
    spread = np.zeros((len(firsts) * LANES, *conv.window.kernel, places.max() + 1), np.int16)
    spread[outputs[:, None], :, :, places] = conv.weights.transpose(0, 3, 1, 2)
    return firsts, spread.reshape(-1, LANES, *spread.shape[1:])


def _grid(counts: Sequence[int], steps: Sequence[int]) -> Array:
    axes = np.ix_(*(np.arange(n, dtype=np.int64) * s for n, s in zip(counts, steps, strict=True)))
    return np.ravel(sum(axes))


def _filled(array: Array, axis: int, multiple: int) -> Array:
    """The array, contiguous, with zeros at the end of an axis up to a multiple."""
    sides = [(0, -n % multiple * (a == axis)) for a, n in enumerate(array.shape)]
    return np.ascontiguousarray(np.pad(array, sides))


@jit
def _convolve(
    pixels: Array,
    starts: Array,
    taps: Array,
    firsts: Array,
    weights: Array,
    rounding: Array,
    limits: Any,
    channels: int,
    result: Array,
) -> None:
    for tile in range(0, len(starts), TILE):
        # A last block that is not full runs over into the next pixel, so it is written first.
        for block in range(len(weights) - 1, -1, -1):
            at, own, inputs = block * LANES, weights[block], pixels[firsts[block] :]
            bias, up = load(rounding[0], at, LANES), load(rounding[1], at, LANES)
            down = load(rounding[2], at, LANES)
            for pixel in range(tile, min(tile + TILE, len(starts)), AT_ONCE):
                s = starts[pixel:]
                places = s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
                sums = bias, bias, bias, bias, bias, bias, bias, bias
                for t in range(len(taps)):
                    sums = dots(sums, inputs, places, taps[t], load(own, t * LANES, LANES))
                for i in range(AT_ONCE):
                    store(result, (pixel + i) * channels + at, _held(sums[i] << up >> down, limits))


@jit
def _planes(pixels: Array, weights: Array, rounding: Array, limits: Any, result: Array) -> None:
    (batch, blocks, words, _), row = pixels.shape, weights.shape[1]
    outputs, cells = result.shape[1], result.shape[2] * result.shape[3]
    zero, packing = splat(np.int32(0), LANES), row // words
    for n in range(batch):
        for first in range(0, outputs, AT_ONCE):
            own, r = weights[first:], row
            places = 0 * r, r, 2 * r, 3 * r, 4 * r, 5 * r, 6 * r, 7 * r
            for block in range(blocks):
                sums, inputs = (zero, zero, zero, zero, zero, zero, zero, zero), pixels[n, block]
                for t in range(words):
                    sums = dots(sums, own, places, t * packing, load(inputs, t * LANES, LANES))
                for i in range(AT_ONCE):
                    o = np.uint64(first + i)
                    total = (sums[i] + splat(rounding[0, o], LANES)) << splat(rounding[1, o], LANES)
                    total = _held(total >> splat(rounding[2, o], LANES), limits)
                    if first + i < outputs:
                        store_some(result[n, o], block * LANES, cells - block * LANES, total)


@jit
def _held(values: Any, limits: Any) -> Any:
    return smaller(larger(values, splat(limits[0], LANES)), splat(limits[1], LANES))
