"""Fitting the pelvis-aligned detector: linear least squares on HOG, with hard negatives.

A tracker needs the peak's place more than a verdict. So the target falls smoothly as a window
slides off the pelvis or takes the wrong size, as for a correlation filter.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

from posefab.compile.fixed import quantise_weights
from posefab.compile.hog import BLOCKS
from posefab.compile.tuned.hog import fast_hog
from posefab.compile.widths import USUAL
from posefab.model_zoo.label_grid.players import Player, View, grey, varied
from posefab.model_zoo.people import read_shrunk, resized
from posefab.runtime.label_grid import FILL, WINDOW
from posefab.runtime.stream import Array

ANKLE_FILL = 0.94 * FILL  # a tracker's box reaches to the sole, and the labels only to the ankle
PEAK = np.array([6, 6, 0.15])  # the target's spread: in pixels across and down, and in log scale
# The spreads of each player's windows: aligned, near, misplaced, and of the wrong size.
SPREADS = np.repeat([[2, 2, 0.03], [6, 6, 0.06], [15, 15, 0.1], [3, 3, 0.28]], [3, 3, 3, 3], axis=0)
ALIGNED = 3
SHARED = 0.5  # how much of what a player's windows have in common counts
PENALTY = 0.002
PERSON, NOBODY = 0.7, -0.9  # the usual scores of an aligned window and of a far one
MINING_ROUNDS = 2
MINED = 3  # windows from each background in each round, at each size
BACKGROUND_SIDES = (640, 400, 250)
MAX_BACKGROUNDS = 1000
_PLAYERS_AT_ONCE = 256


class _Regression:
    """Ridge regression from sums, so that memory does not grow with the data."""

    def __init__(self, usual: Array) -> None:
        self.usual, self.count, self.target = usual, 0, 0.0
        self.gram = np.zeros((len(usual),) * 2, np.float32)
        self.sums, self.products = np.zeros((2, len(usual)))

    def add(self, rows: Array, targets: Array) -> None:
        centred = rows.reshape(len(targets), -1) - self.usual
        self.gram += centred.T @ centred
        self.sums += centred.sum(axis=0)
        self.products += targets.astype(np.float32) @ centred
        self.count, self.target = self.count + len(targets), self.target + targets.sum()

    def weights(self) -> Array:
        mean = (self.sums / self.count).astype(np.float32)
        covariance = self.gram / self.count - np.outer(mean, mean)
        covariance[np.diag_indices(len(mean))] += PENALTY
        slopes = (self.products - mean * self.target) / self.count
        factor = scipy.linalg.cho_factor(covariance, overwrite_a=True)
        return np.asarray(scipy.linalg.cho_solve(factor, slopes.astype(np.float32)))


def fit_detector(
    detector: nn.Conv2d, players: Iterable[Player], empty: Sequence[Path], random: Any
) -> None:
    """`empty` are pictures of nobody, among which each round finds the worst false alarms."""
    regression, aligned, far = _regression(iter(players), random)
    _set(detector, regression.weights(), aligned, far)
    maps = [fast_hog(picture[None])[0] for picture in _backgrounds(empty)]
    for _ in range(MINING_ROUNDS if maps else 0):
        hard = _real(np.concatenate([_hardest(detector, blocks) for blocks in maps]))
        regression.add(hard, np.zeros(len(hard)))
        _set(detector, regression.weights(), aligned, far)


def _regression(players: Iterator[Player], random: Any) -> tuple[_Regression, Array, Array]:
    """The sums, and the mean features of aligned windows and of far ones."""
    regression, aligned, far = None, [], []
    while batch := [_examples(player, random) for player in islice(players, _PLAYERS_AT_ONCE)]:
        rows, targets = map(np.stack, zip(*batch, strict=True))
        aligned.append(rows[:, :ALIGNED].mean(axis=1))
        far.append(rows[np.arange(len(rows)), targets.argmin(axis=1)])
        regression = regression or _Regression(rows.mean(axis=(0, 1)))
        rows -= (1 - SHARED) * (rows.mean(axis=1, keepdims=True) - regression.usual)
        regression.add(rows, targets.ravel())
    assert regression is not None
    return regression, np.concatenate(aligned).mean(axis=0), np.concatenate(far).mean(axis=0)


def _examples(player: Player, random: Any) -> tuple[Array, Array]:
    offsets, mirrored = random.normal(0, SPREADS), random.random() < 0.5
    views = [View.drawn(ANKLE_FILL * np.exp(o[2]), o[:2], mirrored, random) for o in offsets]
    stacked = np.vstack([player.window(view) for view in views])  # so that all vary alike
    blocks = fast_hog(varied(stacked, random).reshape(len(views), *WINDOW[::-1]))
    return _real(blocks), np.exp(-np.square(offsets / PEAK).sum(axis=1) / 2)


def _real(blocks: Array) -> Array:
    return np.asarray(blocks.reshape(len(blocks), -1) * np.float32(BLOCKS.step))


def _backgrounds(empty: Sequence[Path]) -> Iterator[Array]:
    for path in empty[:: 1 + len(empty) // MAX_BACKGROUNDS]:
        picture = read_shrunk(path, BACKGROUND_SIDES[0])
        size = np.array(picture.shape[1::-1])
        for side in BACKGROUND_SIDES:
            width, height = size * side // size.max() // 8 * 8
            if width >= WINDOW[0] and height >= WINDOW[1]:
                yield grey(resized(picture, width, height))


@torch.no_grad()
def _hardest(detector: nn.Conv2d, blocks: Array) -> Array:
    scores = detector(torch.from_numpy(blocks)[None].permute(0, 3, 1, 2) * BLOCKS.step)[0, 0]
    best = scores.flatten().argsort(descending=True)[:MINED].numpy()
    views = sliding_window_view(blocks, (*detector.kernel_size, blocks.shape[2]))[:, :, 0]
    return np.asarray(views[np.unravel_index(best, scores.shape)])


@torch.no_grad()
def _set(detector: nn.Conv2d, weights: Array, aligned: Array, far: Array) -> None:
    """The weights end on the compiler's grid, so that quantising them loses nothing."""
    gain = (PERSON - NOBODY) / max(weights @ (aligned - far), 1e-6)
    integers, exponents = quantise_weights(gain * weights[None], USUAL)
    weights = np.ldexp(integers[0], exponents[0])
    detector.weight.copy_(torch.tensor(weights).view(*detector.kernel_size, -1).permute(2, 0, 1))
    assert detector.bias is not None
    detector.bias.fill_(PERSON - weights @ aligned)
