"""HOG, a row of pixels at a time in 16-bit lanes. The votes' factors wait until the cells."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from posefab.compile.fixed import Format
from posefab.compile.hog import BINS, CELL, CELL_SHIFT, CHANNELS, FLOOR, GAINS, LIMIT, PATCH
from posefab.compile.ops.hog import Hog
from posefab.compile.tuned import Kernel, tune
from posefab.compile.tuned.jit import jit, read_only
from posefab.compile.tuned.lanes import LANES, larger, load, smaller, splat, store
from posefab.runtime.stream import Array

_RUN = 2 * LANES  # pixels in a vector
_FACTORS = (2, 4, 3, 4, 2, 4, 3, 4)
_PAIR = 2 * BINS  # two cells side by side are half a block
_FOUR_SHORTS = np.uint64(0x0001_0001_0001_0001)  # a product's top quarter is then their sum


@tune.register
def _tune_hog(op: Hog, inputs: Sequence[Format], output: Format) -> Kernel:
    return lambda pixels: fast_hog(pixels[..., 0])


def fast_hog(pixels: Array) -> Array:
    """`compile.hog.hog` of uint8 [N, H, W], with its channels last."""
    count, height, width = pixels.shape
    rows, columns = height // CELL, width // CELL
    pitch = -(-width // _RUN) * _RUN
    blocks = np.empty((count, rows - 1, columns - 1, CHANNELS), np.uint8)
    framed = np.zeros((height + 2, pitch + 2), np.int16)
    bands = np.zeros((2 * rows + 2, BINS * pitch), np.int16)
    pooled = np.empty(BINS * pitch, np.int16)
    cells, energies = (
        np.empty((rows, columns * BINS), np.int32),
        np.empty((rows, columns), np.int64),
    )
    scratch = framed, bands, pooled, pooled.view(np.uint64), cells, energies
    _hog(read_only(np.ascontiguousarray(pixels)), blocks, scratch, GAINS, FLOOR, LIMIT)
    return blocks


@jit
def _hog(
    pixels: Array, blocks: Array, scratch: tuple[Array, ...], gains: Array, floor: int, limit: int
) -> None:
    framed, bands, pooled, patches, cells, energies = scratch
    for n in range(len(pixels)):
        _frame(pixels[n], framed)
        for band in range(len(bands) - 2):
            _vote(framed, band * PATCH, bands[band + 1])
        for row in range(len(cells)):
            _pool_rows(bands, 2 * row, pooled)
            _pool_columns(patches, cells[row], energies[row])
        _normalise(cells, energies, gains, floor, limit, blocks[n])


@jit
def _frame(pixels: Array, framed: Array) -> None:
    """A mirrored border makes the gradient across each edge zero."""
    height, width = pixels.shape
    for y in range(height + 2):
        source = pixels[1 if y == 0 else height - 2 if y > height else y - 1]
        line, inner = framed[y], framed[y, 1:]
        for x in range(width):
            inner[x] = source[x]
        line[0], line[width + 1] = source[1], source[width - 2]


@jit
def _vote(framed: Array, top: int, sums: Array) -> None:
    """Each bin's votes, summed down the columns of four rows."""
    step, pitch = framed.shape[1], len(sums) // BINS
    zero, sign = splat(np.int16(0), _RUN), splat(np.int16(15), _RUN)
    for x in range(0, pitch, _RUN):
        level = upright = shallow = diagonal = steep = zero
        shallow_back = diagonal_back = steep_back = zero
        for y in range(PATCH):
            at = (top + y + 1) * step + x + 1
            gx = load(framed, at + 1, _RUN) - load(framed, at - 1, _RUN)
            gy = load(framed, at + step, _RUN) - load(framed, at - step, _RUN)
            a, b = larger(gx, zero - gx), larger(gy, zero - gy)
            unlike = (gx >> sign) - (gy >> sign)
            back, wider = unlike * unlike, a - b
            level, upright = level + larger(zero, wider - b), upright + larger(zero, b - a - a)
            vote = larger(zero, smaller(b, wider))
            shallow, shallow_back = shallow + vote, shallow_back + vote * back
            vote = larger(zero, smaller(b - wider, a + wider))
            diagonal, diagonal_back = diagonal + vote, diagonal_back + vote * back
            vote = larger(zero, smaller(a, b - a))
            steep, steep_back = steep + vote, steep_back + vote * back
        store(sums, x, level)
        store(sums, x + pitch, shallow - shallow_back)
        store(sums, x + 2 * pitch, diagonal - diagonal_back)
        store(sums, x + 3 * pitch, steep - steep_back)
        store(sums, x + 4 * pitch, upright)
        store(sums, x + 5 * pitch, steep_back)
        store(sums, x + 6 * pitch, diagonal_back)
        store(sums, x + 7 * pitch, shallow_back)


@jit
def _pool_rows(bands: Array, first: int, pooled: Array) -> None:
    size = len(pooled)
    for x in range(0, size, _RUN):
        at = first * size + x
        inner = load(bands, at + size, _RUN) + load(bands, at + 2 * size, _RUN)
        outer = load(bands, at, _RUN) + load(bands, at + 3 * size, _RUN)
        store(pooled, x, outer + inner + inner + inner)


@jit
def _pool_columns(patches: Array, cells: Array, energies: Array) -> None:
    """`patches` holds four columns in each number."""
    for i in range(len(patches)):
        patches[i] = (patches[i] * _FOUR_SHORTS) >> np.uint64(48)
    pitch, last = np.uint64(len(patches) // BINS), len(energies) - 1
    for x in range(len(energies)):
        energy = np.int64(0)
        before, after = np.uint64(x > 0), np.uint64(x < last)
        for channel in range(BINS):
            at = np.uint64(channel) * pitch + np.uint64(2 * x)
            second = at + np.uint64(1)
            outer = patches[at - before] * before + patches[second + after] * after
            total = np.int64(outer) + 3 * np.int64(patches[at] + patches[second])
            cell = (total * _FACTORS[channel]) >> CELL_SHIFT
            cells[np.uint64(x * BINS + channel)] = cell
            energy += cell * cell
        energies[x] = energy


@jit
def _normalise(
    cells: Array, energies: Array, gains: Array, floor: int, limit: int, blocks: Array
) -> None:
    rows, columns, _ = blocks.shape
    most = splat(np.int32(limit), _PAIR)
    for y in range(rows):
        above, below = energies[y], energies[y + 1]
        for x in range(columns):
            energy = floor + above[x] + above[x + 1] + below[x] + below[x + 1]
            scale = (57 - leading_zeros(energy)) >> 1  # type: ignore[call-arg]
            gain = splat(np.int32(gains[np.uint64(energy >> 2 * scale)]), _PAIR)
            shift = splat(np.int32(scale + 2), _PAIR)
            for half in range(2):
                pair = load(cells, (y + half) * cells.shape[1] + x * BINS, _PAIR)
                at = (y * columns + x) * CHANNELS + half * _PAIR
                store(blocks, at, smaller(most, (pair * gain) >> shift))
