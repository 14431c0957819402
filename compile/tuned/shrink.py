"""From the camera's frame to the model's input."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from posefab.compile.fixed import Format
from posefab.compile.graph import Shape
from posefab.compile.ops.shrink import Shrink
from posefab.compile.tuned import Kernel, storage, tune
from posefab.compile.tuned.jit import jit, read_only
from posefab.runtime.stream import Array

LARGEST_FACTOR = 16  # a block's sum fits 16 bits


@tune.register
def _tune_shrink(op: Shrink, inputs: Sequence[Format], output: Format) -> Kernel | None:
    kind = storage(output)

    def shrink(x: Array) -> Array:
        shape = op.shape(Shape(*x.shape[1:]))
        result = np.empty((len(x), *shape), kind)
        bits = result.reshape(*result.shape[:2], -1).view(f"u{kind.itemsize}")
        centres = np.tile(op.centre, bits.shape[2] // len(op.centre)).astype(bits.dtype)
        sums = np.empty((3, (shape.width + 1) * op.factor * shape.channels), np.uint16)
        _shrink(
            read_only(x.reshape(*x.shape[:2], -1)), op.factor, shape.channels, centres, sums, bits
        )
        return result

    return shrink if op.factor <= LARGEST_FACTOR and storage(inputs[0]) == np.uint8 else None


@jit
def _shrink(
    frames: Array, factor: int, channels: int, centres: Array, sums: Array, result: Array
) -> None:
    """Sums whole lines, since that vectorises, and then keeps one pixel of each block."""
    down, across, kept = sums[0], sums[1, : len(centres) * factor], sums[2]
    # A quarter above a whole sum, no error of float32 can reach the next quotient.
    half, share = np.float32(factor**2 // 2 + 0.25), np.float32(1 / factor**2)
    for n in range(len(frames)):
        for y in range(result.shape[1]):
            _clear(down)
            for row in range(y * factor, min((y + 1) * factor, frames.shape[1])):
                _add_to(down, frames[n, row])
            _clear(across)
            for column in range(factor):
                _add_to(across, down[column * channels :])
            for channel in range(channels):
                _keep(kept[channel:], across[channel:], len(centres) // channels, channels, factor)
            line = result[n, y]
            for i in range(len(line)):
                line[i] = np.int32((np.float32(kept[i]) + half) * share) - centres[i]


@jit
def _keep(kept: Array, line: Array, count: int, step: int, factor: int) -> None:
    for i in range(count):
        kept[np.uint64(i * step)] = line[np.uint64(i * step * factor)]


@jit
def _clear(line: Array) -> None:
    for i in range(len(line)):
        line[i] = 0


@jit
def _add_to(total: Array, line: Array) -> None:
    for i in range(min(len(total), len(line))):
        total[i] += line[i]
