"""An upright body as six bands on a coarse grid, and the kernels that weigh pictures by them.

Lengths are in the player's heights, from the pelvis.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from posefab.runtime.stream import Array

CELLS = 27  # to a player's height
REACH = 18, 10  # cells that a search covers to each side, in x and y
BODY = 17, 29  # cells that one place's score reads
SEARCHED = BODY[0] + 2 * REACH[0], BODY[1] + 2 * REACH[1]
PORTRAIT = 33, 41  # a player and their surroundings
STRETCH = 0.08  # between the logarithms of the heights that are compared

# Top, bottom, spread to the side and weight: head, chest, belly, hips, knees and shins.
BANDS = np.array(
    [
        (-0.50, -0.37, 0.050, 0.5),
        (-0.37, -0.21, 0.065, 1.0),
        (-0.21, -0.05, 0.060, 1.0),
        (-0.05, 0.12, 0.060, 1.0),
        (0.12, 0.29, 0.075, 0.7),
        (0.29, 0.47, 0.095, 0.5),
    ]
)
_FLANK_WIDTH, _FLANK_WEIGHT = 2.5, 0.5
_OUTSIDE = 0.22, 0.58  # where the surroundings begin, in x and y


@cache
def across(cells: int) -> Array:
    """[bands, cells]: a band less part of its flanks, so that neighbours give separate peaks."""
    flanks = _bell(cells, _FLANK_WIDTH * BANDS[:, 2])
    return np.asarray(_bell(cells, BANDS[:, 2]) - _FLANK_WEIGHT * flanks)


@cache
def down(cells: int) -> Array:
    """[bands, cells]: each row's part in a band. All of them add up to 1."""
    rows, (top, bottom, _, weight) = _offsets(cells), BANDS.T[..., None]
    covered = np.minimum(rows + 0.5 / CELLS, bottom) - np.maximum(rows - 0.5 / CELLS, top)
    return np.asarray(shares(covered.clip(0)) * weight / weight.sum(), np.float32)


@cache
def searching() -> tuple[Array, Array]:
    """Both kernels at every shift: [bands, shifts, rows] and [bands, columns, shifts]."""
    rows, columns = _shifted(down(BODY[1]), REACH[1]), _shifted(across(BODY[0]), REACH[0])
    return rows.transpose(1, 0, 2).copy(), columns.transpose(1, 2, 0).copy()


@cache
def body() -> Array:
    """[bands, pixels]: each pixel of a portrait's part in a band."""
    width, height = PORTRAIT
    bands = down(height)[:, :, None] * _bell(width, BANDS[:, 2])[:, None]
    return shares(bands.reshape(len(BANDS), -1))


@cache
def votes() -> tuple[Array, Array, Array]:
    """Each vote's band, pixel of a portrait, and weight. The surroundings are one more band."""
    width, height = PORTRAIT
    around = (abs(_offsets(width)) > _OUTSIDE[0]) | (abs(_offsets(height))[:, None] > _OUTSIDE[1])
    weights = shares(np.vstack([body(), around.ravel()]))
    band, pixel = np.nonzero(weights > 0.05 * weights.max(axis=1, keepdims=True))
    return band, pixel, weights[band, pixel].astype(np.float64)


@cache
def stretches() -> Array:
    """[3, rows, rows]: brings a portrait's rows of a shorter, like or taller player to size."""
    rows = _offsets(PORTRAIT[1])
    read = rows * np.exp(STRETCH * np.array([-1, 0, 1]))[:, None]
    bells = np.exp(-((CELLS * (read[..., None] - rows)) ** 2))
    return shares(bells).transpose(0, 2, 1).copy()


def shares(weights: Array) -> Array:
    """Scaled to add up to 1 along the last axis."""
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float32)


def _offsets(cells: int) -> Array:
    return (np.arange(cells) - (cells - 1) / 2) / CELLS


def _bell(cells: int, spreads: Array) -> Array:
    return shares(np.exp(-0.5 * (_offsets(cells) / spreads[:, None]) ** 2))


def _shifted(kernel: Array, reach: int) -> Array:
    return np.stack([np.pad(kernel, [(0, 0), (n, 2 * reach - n)]) for n in range(2 * reach + 1)])
