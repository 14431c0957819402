"""Looking for one player near a prediction. Evidence is added up on a grid, as log-odds.

The colours and the motion choose where the detector looks, since its region is too small for a
sprint or a long absence. All three then choose the pelvis within that region.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from posefab.runtime.label_grid import CELL, FILL, PELVIS, REGION, WINDOW
from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array
from posefab.runtime.tracker.bands import CELLS, REACH, shares
from posefab.runtime.tracker.colours import Place, vertex
from posefab.runtime.tracker.tracks import Detection, Track
from posefab.runtime.tracker.views import Surroundings, View

TALL = FILL * WINDOW[1]  # a player, in a window's pixels
SCALE_STEP = 0.12  # between the logarithms of the three scales
SCALES = tuple(math.exp(n * SCALE_STEP) for n in (-1, 0, 1))
SCALE_BIAS = 0.3  # without it, heights settle 3 to 5% short of labelled boxes
NEAR = 4  # cells to each side, which the detector's region covers
SLACK, WIDEST_GATE = 0.05, 0.3  # bounds on the prediction's standard deviation, in heights
COLOUR_WEIGHT, DETECTOR_WEIGHT = 8.0, 2.0
ALIKE, ALIKE_AGAIN = 0.4, 0.55  # the least likeness of a player, and of one who has been hidden
STANDS_OUT = 0.05  # above the mean likeness: a black frame suits a dark coat everywhere
RIVAL, BESIDE = 0.5, (5, 10)  # the least likeness of a rival, and between how many cells aside
TAILS = 4  # the degrees of freedom of the gate
SMOOTHING = 0.55  # of the scores, in their own spacing


class Search:
    def __init__(self, track: Track, picture: Array) -> None:
        x, y, height = track.place
        likeness = track.colours.search(picture, track.place)
        merit = COLOUR_WEIGHT * likeness + _gate(track)
        inner = merit[NEAR:-NEAR, NEAR:-NEAR]
        row, column = divmod(int(inner.argmax()), inner.shape[1])
        near, cell = np.s_[row : row + 2 * NEAR + 1, column : column + 2 * NEAR + 1], height / CELLS
        x, y = x + cell * (column + NEAR - REACH[0]), y + cell * (row + NEAR - REACH[1])
        self._merit, self._likeness = merit[near], likeness[near]
        apart = abs(np.arange(likeness.shape[1]) - column - NEAR)
        self._has_rival = bool(likeness[:, (apart > BESIDE[0]) & (apart < BESIDE[1])].max() > RIVAL)
        alike = ALIKE_AGAIN if track.is_coasting else ALIKE
        self._least = max(alike, float(likeness.mean()) + STANDS_OUT)
        self._cells = View(x, y, cell, (2 * NEAR + 1, 2 * NEAR + 1))
        self._views = [View(x, y, scale * height / TALL, REGION) for scale in SCALES]
        self._surroundings = Surroundings(picture, self._views[-1])

    def regions(self) -> Array:
        """[160, 96, 3]: the detector's input at each scale."""
        merged: Array = opencv().merge([self._surroundings.crop(view) for view in self._views])
        return merged

    def window(self, place: Place) -> Array:
        """[128, 64]: the forests' input."""
        x, y, height = place
        return self._surroundings.crop(View(x, y, height / TALL, WINDOW))

    def detections(self, scores: Array) -> list[Detection]:
        """The local maxima that have the player's colours, given the detector's answer."""
        cv2, (rows, columns, _) = opencv(), scores.shape
        by_scale = _to_cells(rows) @ scores.transpose(2, 0, 1) @ _to_cells(columns).swapaxes(1, 2)
        merit = self._merit + DETECTOR_WEIGHT / len(by_scale) * by_scale.sum(axis=0)
        is_peak = (merit == cv2.dilate(merit, None)) & (self._likeness > self._least)
        padded = cv2.copyMakeBorder(merit, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
        (left, top), cell, found = self._cells.corner, self._cells.step, []
        for row, column in zip(*(axis.tolist() for axis in is_peak.nonzero()), strict=True):
            x = left + cell * (column + vertex(*padded[row + 1, column : column + 3].tolist()))
            y = top + cell * (row + vertex(*padded[row : row + 3, column + 1].tolist()))
            less, same, more = by_scale[:, row, column].tolist()
            evidence = self._likeness.item(row, column), max(less, same, more)
            growth = SCALE_STEP * max(-1.0, min(1.0, more - less + SCALE_BIAS))
            found.append(
                Detection(merit.item(row, column), x, y, *evidence, growth, self._has_rival)
            )
        return found


def from_pelvis(joints: Array) -> Array:
    """Points of a window, as heights from its pelvis."""
    return np.asarray((joints - PELVIS) / TALL)


def _gate(track: Track) -> Array:
    """Student's t round the prediction: its long tails allow for a swerve or a jolt."""
    across, down = (
        _squares(reach) / min(motion.position_variance / track.height**2 + SLACK**2, WIDEST_GATE**2)
        for motion, reach in zip((track.x, track.y), REACH, strict=True)
    )
    return np.asarray(-(TAILS + 1) / 2 * np.log1p((across + down[:, None]) / TAILS))


@cache
def _squares(reach: int) -> Array:
    return np.asarray((np.arange(-reach, reach + 1) / CELLS) ** 2, np.float32)


@cache
def _to_cells(scores: int) -> Array:
    """[scales, cells, scores]: interpolates a row or column of scores at the grid's cells."""
    pixels = np.arange(-NEAR, NEAR + 1) * TALL / CELLS / np.array(SCALES)[:, None]
    at = (pixels / CELL + (scores - 1) / 2).clip(0, scores - 1)
    weights = np.exp(-0.5 * ((at[..., None] - np.arange(scores)) / SMOOTHING) ** 2)
    return shares(weights)
