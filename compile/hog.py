"""Histograms of oriented gradients, in integers that need no divider and no multiplier a pixel.

This is the one statement of the arithmetic. The PyTorch layer and the reference both call it.
"""

from __future__ import annotations

import numpy as np

from posefab.compile.fixed import Format, nearest
from posefab.compile.lazy import F, Tensor, torch

CELL = 8  # pixels a side
PATCH = CELL // 2
BINS = 8
CHANNELS = 4 * BINS  # a block is 2 x 2 cells
LEAST_SIDE = 2 * CELL
CELL_SHIFT = 5
FLOOR = 1 << 14  # added to a block's energy, so that noise on a flat patch stays small
LIMIT = 127  # a quarter: no one edge dominates, and a difference of two fits a byte
BLOCKS = Format(8, signed=False, exponent=-9)
# 2^11 / sqrt(i) for the top 7 or 8 bits of an energy. Entries below 64 are never read.
GAINS = np.minimum(nearest(2**11 / np.sqrt(np.arange(256) + 0.5)), 255)
# An energy that reaches n of these loses 2n bits on its way to the table.
SCALE_STEPS = 256 * 4 ** np.arange(12, dtype=np.int64)


def blocks_along(pixels: int) -> int:
    return pixels // CELL - 1


def hog(levels: Tensor) -> Tensor:
    """Grey levels [N, H, W], with sides of whole cells, to blocks [N, 32, H / 8 - 1, W / 8 - 1].

    The result is in steps of `BLOCKS`.
    """
    return _normalised(_blocks(_cells(_patches(_votes(*_gradients(levels.int()))))))


def _gradients(levels: Tensor) -> tuple[Tensor, Tensor]:
    across = F.pad(levels[:, :, 2:] - levels[:, :, :-2], (1, 1))
    return across, F.pad(levels[:, 2:] - levels[:, :-2], (0, 0, 1, 1))


def _votes(gx: Tensor, gy: Tensor) -> Tensor:
    """Splits each gradient exactly between its two neighbours among eight directions.

    They are (1, 0), (2, 1), (1, 1), (1, 2) and so on round half a turn, so the shares are whole
    numbers. The factors 2, 4 and 3 are close to twice the directions' lengths.
    """
    high, low = torch.maximum(gx.abs(), gy.abs()), torch.minimum(gx.abs(), gy.abs())
    steep, back = gy.abs() > gx.abs(), (gx < 0) != (gy < 0)
    axis, diagonal = 2 * (high - 2 * low).clamp(min=0), 3 * (2 * low - high).clamp(min=0)
    between = 4 * torch.minimum(low, high - low)
    bins = [
        axis * ~steep,
        between * (~steep & ~back),
        diagonal * ~back,
        between * (steep & ~back),
        axis * steep,
        between * (steep & back),
        diagonal * back,
        between * (~steep & back),
    ]
    return torch.stack(bins, dim=1)


def _patches(votes: Tensor) -> Tensor:
    count, _, height, width = votes.shape
    return votes.reshape(count, BINS, height // PATCH, PATCH, width // PATCH, PATCH).sum((3, 5))


def _cells(patches: Tensor) -> Tensor:
    """Each patch is shared among the four nearest cells, bilinearly."""
    p = F.pad(patches, (1, 1, 1, 1))
    p = p[:, :, :-3:2] + 3 * (p[:, :, 1:-2:2] + p[:, :, 2:-1:2]) + p[:, :, 3::2]
    return (p[..., :-3:2] + 3 * (p[..., 1:-2:2] + p[..., 2:-1:2]) + p[..., 3::2]) >> CELL_SHIFT


def _blocks(cells: Tensor) -> Tensor:
    rows = cells[:, :, :-1], cells[:, :, 1:]
    return torch.cat([part for row in rows for part in (row[..., :-1], row[..., 1:])], dim=1)


def _normalised(blocks: Tensor) -> Tensor:
    """Each block over its L2 norm."""
    energy = blocks.square().sum(dim=1, keepdim=True) + FLOOR
    scale = torch.bucketize(energy.contiguous(), energy.new_tensor(SCALE_STEPS), right=True)
    gain = energy.new_tensor(GAINS)[energy >> 2 * scale]
    return ((blocks * gain) >> (scale + 2)).clamp(max=LIMIT)
