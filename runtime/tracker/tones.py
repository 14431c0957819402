"""Telling like clothes apart, by the mean colour of each band and a long memory.

Histograms find a player, but their bins are too coarse to tell a brown coat from a black one, and
they soon learn whoever is being followed.
"""

from __future__ import annotations

import numpy as np

from posefab.runtime.stream import Array
from posefab.runtime.tracker import bands

CHROMA_UNIT = 3.5  # counts as much as a step in the root of the luma
LIGHT = 1.2  # how far a change of light may scale that root
FARTHEST = 4.0  # that one band counts for, since it may only be covered
STRANGE, STRANGE_AGAIN = 2.3, 2.0  # times the usual distance: to doubt, and to go on doubting
SMOOTHING, WARINESS, FIRST_SIGHT = 0.2, 1.0, 0.2  # seconds
MEMORY, WARY_MEMORY = 3.0, 10.0
_WEIGHTS = bands.shares(bands.BANDS[:, 3])


class Tones:
    """Doubts only where a mistake could have been made: elsewhere, a new look is a turn."""

    def __init__(self, tones: Array) -> None:
        self._tones, self._usual, self._known = tones, 1.0, FIRST_SIGHT
        self._distance = self._strangeness = self._wary = 0.0

    @property
    def is_wary(self) -> bool:
        return self._wary > 0

    def beware(self, is_risky: bool, seconds: float) -> None:
        self._wary = WARINESS if is_risky else self._wary - seconds

    def doubts(self, tones: Array, seconds: float, again: bool) -> bool:
        """Whether this may be somebody else. `again` is for one who was out of sight."""
        self._distance = _distance(tones, self._tones)
        share = 1.0 if again else min(1.0, seconds / SMOOTHING)
        self._strangeness += share * (self._distance / max(self._usual, 1.0) - self._strangeness)
        return self.is_wary and self._strangeness > (STRANGE_AGAIN if again else STRANGE)

    def learn(self, tones: Array, seconds: float) -> None:
        """Blend in the tones that were last let pass."""
        self._known += seconds
        share = seconds / min(self._known, WARY_MEMORY if self.is_wary else MEMORY)
        self._usual += share * (self._distance - self._usual)
        self._tones = self._tones + share * (tones - self._tones)


def tones_of(colours: Array, own: Array) -> Array:
    """[3, bands] from a portrait in YCrCb, and how far each of its pixels is the player's."""
    weights = bands.body() * (own * own + 0.01).ravel()
    values = colours.reshape(-1, 3).astype(np.float32)
    values[:, 0] = np.sqrt(values[:, 0])
    means = (weights @ values).T / weights.sum(axis=1)
    means[1:] = (means[1:] - 128) / CHROMA_UNIT
    return np.asarray(means)


def _distance(tones: Array, usual: Array) -> float:
    light = float(usual[0] @ tones[0] / (usual[0] @ usual[0] + 1e-6))
    misses = tones - min(max(light, 1 / LIGHT), LIGHT) * usual
    return float(np.minimum(np.sqrt((misses * misses).sum(axis=0)), FARTHEST) @ _WEIGHTS)
