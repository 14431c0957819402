"""Noticing that a frame does not follow from the one before, on small grey copies of both."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array

WIDTH, HEIGHT = 96, 64  # cells
TILES, QUIET = (6, 4), 9  # so many tiles may show no sign of a cut, as of sky or grass
SAMPLES = 4  # along a cell's side: averaging every pixel would cost more than the tracking
MOVES = np.ones((5, 5), np.uint8)  # where a thing may go from one frame to the next
SHADES = 6  # ranges of grey, which a change of light may move apart
SHADOW = 31  # cells over which a change of light is about even
TOLERANCE = 0.04  # of the mean grey
BLANK = 2.0  # the standard deviation of the greys in a frame that shows nothing
CUT, JUMP = 0.05, 10  # the least spread of a cut, and the least scatter of a jump in time
UNUSUAL = 2.5  # times the usual change, which come on top
FADING = 0.8  # of the usual change, in each frame
LONGEST_FLASH = 0.25  # seconds


class Change(NamedTuple):
    """The cells that no small movement explains. One large thing, as a caption, is in neither."""

    spread: float  # their least share of a tile, but for the quiet ones
    scatter: float  # how many lie outside the largest patch
    is_panning: bool = False


class Shot:
    """The unbroken run of frames that the first one belongs to."""

    def __init__(self, picture: Array) -> None:
        self._last = self._previous = _thumbnail(picture)
        self._usual = Change(CUT, 2 * JUMP)
        self._break = self._strange = 0.0
        self.may_have_jumped = False  # the scene is the same, but much in it is elsewhere

    @property
    def is_over(self) -> bool:
        return self._strange > LONGEST_FLASH

    def shows(self, picture: Array, seconds: float) -> bool:
        """Whether the next frame belongs. The shot outlasts a flash, and any blank frames."""
        small = _thumbnail(picture)
        if small.std() < BLANK < self._last.std() / 2:
            return False
        change, usual = _change(self._last, small), self._usual
        previous, self._previous = self._previous, small
        if change.spread > CUT + UNUSUAL * usual.spread and not self._is_rush(previous, small):
            self._break, self._strange = self._break or change.spread, self._strange + seconds
            return False
        is_scattered = change.scatter > JUMP + UNUSUAL * usual.scatter
        self.may_have_jumped = is_scattered and not change.is_panning
        self._usual = Change(
            max(change.spread, FADING * usual.spread), max(change.scatter, FADING * usual.scatter)
        )
        self._last, self._break, self._strange = small, 0.0, 0.0
        return True

    def _is_rush(self, previous: Array, small: Array) -> bool:
        """A cut is one break. If the next frames differ nearly as much, something moves fast."""
        return 0 < self._break < 2 * _change(previous, small).spread


def _thumbnail(picture: Array) -> Array:
    cv2, size = opencv(), (SAMPLES * WIDTH, SAMPLES * HEIGHT)
    picked = cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST)
    grey = cv2.cvtColor(picked, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA), np.float32)


def _change(before: Array, after: Array) -> Change:
    """The least that is left with the camera still or panning, and the light the same or not."""
    views = {pan: _overlap(before, after, *pan) for pan in [(0, 0), _pan(before, after)]}
    marks = {pan: _unexplained(*view) for pan, view in views.items()}
    pan = min(marks, key=lambda pan: np.count_nonzero(marks[pan]))
    (old, new), marked = views[pan], marks[pan]
    if (spread := _spread(marked)) > CUT / 2:
        # Both ways, since what a flash has clipped cannot be got back.
        pairs = (_relit(old, new), new), (old, _relit(new, old)), (_shaded(old, new), new)
        spread = min(spread, *(_spread(_unexplained(*pair)) for pair in pairs))
    return Change(spread, _scatter(marked), max(map(abs, pan)) > 1)  # one cell may be noise


def _spread(marked: Array) -> float:
    cv2 = opencv()
    tiles = cv2.resize(marked.astype(np.float32), TILES, interpolation=cv2.INTER_AREA)
    return float(np.sort(tiles, axis=None)[QUIET])


def _scatter(marked: Array) -> float:
    cv2 = opencv()
    _, patches = cv2.connectedComponents(cv2.dilate(marked.astype(np.uint8), None))
    sizes = np.bincount(patches[marked], minlength=1)
    return float(sizes.sum() - sizes.max())


def _pan(before: Array, after: Array) -> tuple[int, int]:
    (x, y), _ = opencv().phaseCorrelate(before * _window(), after * _window())
    return (round(x), round(y)) if abs(x) < WIDTH / 3 and abs(y) < HEIGHT / 3 else (0, 0)


@cache
def _window() -> Array:
    return np.outer(np.hanning(HEIGHT), np.hanning(WIDTH)).astype(np.float32) ** 0.5


def _overlap(before: Array, after: Array, x: int, y: int) -> tuple[Array, Array]:
    old = before[max(0, -y) : HEIGHT - max(0, y), max(0, -x) : WIDTH - max(0, x)]
    new = after[max(0, y) : HEIGHT + min(0, y), max(0, x) : WIDTH + min(0, x)]
    return old, new


def _unexplained(old: Array, new: Array) -> Array:
    """The cells of either whose grey the other does not have nearby."""
    slack = TOLERANCE * float(new.mean()) + 1
    return np.asarray(np.maximum(_beyond(old, new), _beyond(new, old)) > slack)


def _relit(old: Array, new: Array) -> Array:
    """`old` in the light of `new`: each range of greys gains what its cells mostly gained."""
    order = old.argsort(axis=None, kind="stable")[old.size % SHADES :].reshape(SHADES, -1)
    greys = old.take(order[:, order.shape[1] // 2])
    gains = np.median((new - old).take(order), axis=1)
    return np.asarray(old + np.interp(old, greys, gains), np.float32).clip(0, 255)


def _shaded(old: Array, new: Array) -> Array:
    """The same, for light that changes smoothly across the frame, as when some lamps go off."""
    before, after = (opencv().blur(greys + 1, (SHADOW, SHADOW)) for greys in (old, new))
    return np.asarray(old * after / before)


def _beyond(greys: Array, others: Array) -> Array:
    cv2 = opencv()
    above, below = greys - cv2.dilate(others, MOVES), cv2.erode(others, MOVES) - greys
    return np.asarray(np.maximum(above, below))
