"""What tells one player from the ground and from others: the colours of each band of the body.

A detector finds anybody. Each band has a histogram, and so do the player's surroundings, and a
colour counts for a band as far as it is commoner there than around.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array
from posefab.runtime.tracker import bands
from posefab.runtime.tracker.bands import BANDS, CELLS, PORTRAIT, SEARCHED, STRETCH
from posefab.runtime.tracker.views import Size, View

Place = tuple[float, float, float]  # the pelvis's x and y, and the height, in a frame's pixels

LUMA_EDGES = (20, 38, 60, 86, 116, 150, 190, 228)
CHROMA_EDGES = (-40, -22, -11, -4, 4, 11, 22, 40)  # most clothes and grounds are nearly grey
LUMAS, CHROMAS = len(LUMA_EDGES) + 1, len(CHROMA_EDGES) + 1
BINS = LUMAS * CHROMAS**2  # one more stands for whatever lies outside the frame
LUMA_BLUR, CHROMA_BLUR = 0.3, 0.15  # how much a bin's neighbours count
RARE = 0.004  # added to every colour's share, so that a few stray pixels mean little
MOST = 1.1  # of a band's usual score: a stranger's darker coat must not make up for other trousers
LEARNING, SHAPE_LEARNING = 1.0, 0.3  # shares that are renewed in a second


class Portrait(NamedTuple):
    """Pixels in YCrCb, and their bins."""

    colours: Array
    bins: Array


class Colours:
    """One player's appearance. It starts as that of a portrait's `bins`."""

    def __init__(self, bins: Array) -> None:
        self._histograms = _histograms(bins)
        self._table = _likelihoods(self._histograms)
        self._profile = self._profile_of(bins)
        self._usual = _band_scores(self._profile)

    @property
    def contrast(self) -> float:
        """How far the player stands out: about 0.45, and 0.1 for bare ground."""
        return float(self._usual.sum())

    def search(self, frame: Array, place: Place) -> Array:
        """How well each cell within `bands.REACH` suits the pelvis. The player scores about 1."""
        down, across = bands.searching()
        scores = down @ (self._table.take(portrait(frame, place, SEARCHED).bins, axis=1) @ across)
        capped = np.minimum(scores, MOST * self._usual[:, None, None] + 0.005)
        return np.asarray(capped.sum(axis=0) / max(self.contrast, 0.05))

    def own(self, bins: Array) -> Array:
        """From 0 where a pixel has the ground's colours to 1 where it has the player's."""
        return np.asarray(self._table.max(axis=0).take(bins))

    def learn(self, bins: Array, seconds: float) -> float:
        """Blend in the player as seen here. Returns the logarithm of how much taller they look."""
        profile = self._profile_of(bins)
        growth = _growth(profile, self._profile)
        self._profile += SHAPE_LEARNING * seconds * (profile - self._profile)
        self._usual += LEARNING * seconds * (_band_scores(profile) - self._usual)
        self._histograms += LEARNING * seconds * (_histograms(bins) - self._histograms)
        self._table = _likelihoods(self._histograms)
        return growth

    def _profile_of(self, bins: Array) -> Array:
        """[bands, rows]: how far each band's colours stand out down the middle of a portrait."""
        likely = self._table.take(bins, axis=1)
        return np.asarray((likely @ bands.across(PORTRAIT[0])[..., None])[..., 0])


def vertex(before: float, middle: float, after: float) -> float:
    """Where from -1 to 1 the parabola through three evenly spaced values is highest."""
    bend = 2 * middle - before - after
    if 2 * bend <= abs(after - before):
        return float((after > before) - (after < before))
    return (after - before) / (2 * bend)


def portrait(frame: Array, place: Place, size: Size = PORTRAIT) -> Portrait:
    cv2, view = opencv(), View(place[0], place[1], place[2] / CELLS, size)
    colours = cv2.cvtColor(view.sample(frame), cv2.COLOR_RGB2YCrCb)
    parts = cv2.LUT(colours, _bin_parts())
    bins, inside = np.full(parts.shape[:2], BINS, np.intp), view.inside(frame)
    bins[inside] = (parts[..., 0] + parts[..., 1] + parts[..., 2])[inside]
    return Portrait(colours, bins)


@cache
def _bin_parts() -> Array:
    """What Y, Cr and Cb each add to a colour's bin."""
    values = np.arange(256)
    luma, chroma = np.digitize(values, LUMA_EDGES), np.digitize(values - 127.5, CHROMA_EDGES)
    return np.dstack([luma * CHROMAS**2, chroma * CHROMAS, chroma]).astype(np.int16)


def _histograms(bins: Array) -> Array:
    """[bands + 1, BINS], with the surroundings last."""
    (band, pixel, weights), count = bands.votes(), len(BANDS) + 1
    sums = np.bincount(band * (BINS + 1) + bins.take(pixel), weights, count * (BINS + 1))
    return sums.reshape(count, -1)[:, :BINS].astype(np.float32)


def _likelihoods(histograms: Array) -> Array:
    """[bands, BINS + 1], from 0 for the ground's colours to 1 for the player's own."""
    luma, chroma = _blurs()
    smooth = luma @ (histograms.reshape(-1, CHROMAS**2) @ chroma).reshape(-1, LUMAS, CHROMAS**2)
    own, around = smooth[:-1].reshape(-1, BINS), smooth[-1].ravel()
    table = np.zeros((len(BANDS), BINS + 1), np.float32)
    table[:, :BINS] = np.maximum(own - around, 0) / (own + (around + RARE))
    return table


@cache
def _blurs() -> tuple[Array, Array]:
    luma, chroma = (
        bands.shares(np.eye(size) + blur * (np.eye(size, k=1) + np.eye(size, k=-1)))
        for size, blur in ((LUMAS, LUMA_BLUR), (CHROMAS, CHROMA_BLUR))
    )
    return luma, np.kron(chroma, chroma)


def _band_scores(profile: Array) -> Array:
    return np.asarray((profile * bands.down(PORTRAIT[1])).sum(axis=1))


def _growth(profile: Array, usual: Array) -> float:
    stretched = (profile @ bands.stretches()).reshape(3, -1)
    lengths = np.sqrt((stretched * stretched).sum(axis=1)) + 1e-6
    return STRETCH * vertex(*(stretched @ usual.ravel() / lengths).tolist())
