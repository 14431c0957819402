"""Steps and cadence, from how a player's legs open and close."""

from __future__ import annotations

from array import array
from dataclasses import dataclass

import numpy as np

from posefab.runtime.stream import Array

RATES = np.geomspace(1.3, 5.0, 69)  # steps a second, from a stroll to a sprint
FEWEST_SAMPLES = 2.8  # in a step
FEWEST_STEPS = 1.7  # in a stretch, and in all
STRETCH, HOP = 2.0, 0.4  # seconds: a rate is sought in each stretch, and holds for its middle
STRETCH_SAMPLES = 32  # at a low frame rate, a stretch is longer
LEAST_SWING = 0.025  # heights, to each side
LEAST_SHARE = 0.4  # of the legs' movement, which one rate must explain
MOST_OVERTONE = 1 / 3  # seen from ahead, two unlike steps can pass for one
CHANCE = 1e-4  # that noise explains as much, at one rate


@dataclass(frozen=True)
class Gait:
    """The steps that were counted, and the frames and seconds that they took."""

    steps: float
    frames: int
    seconds: float

    @property
    def cadence(self) -> float:
        """Steps a minute."""
        return 60 * self.steps / self.seconds


class Pedometer:
    """Left and right are the picture's, so the legs open and close once a step."""

    def __init__(self) -> None:
        self._samples = array("d")

    def add(self, time: float, legs: Array) -> None:
        """Left and right knee and left and right foot, [4, 2] in the player's heights."""
        (knee, _), (other_knee, _), (x, y), (other_x, other_y) = legs.tolist()
        self._samples.extend((time, other_x - x, abs(other_y - y), other_knee - knee))

    def gait(self) -> Gait | None:
        """None if the legs never kept a rhythm."""
        samples = np.array(self._samples).reshape(-1, 4)
        times, spreads = samples[:, 0], samples[:, 1:]
        if len(times) < 2:
            return None
        interval = float(np.median(np.diff(times)))
        hops, counts = np.unique((times - times[0]) // HOP, return_counts=True)
        stretch = max(STRETCH, STRETCH_SAMPLES * interval)
        last = max(times[0], times[-1] - stretch)
        starts = (times[0] + (hops + 0.5) * HOP - stretch / 2).clip(times[0], last)
        parts = (slice(*np.searchsorted(times, [at, at + stretch])) for at in starts)
        rates = np.array([_rate(times[part], spreads[part], interval) for part in parts])
        agrees = np.isclose(rates[1:], rates[:-1], rtol=0.15)
        rates *= np.append(agrees, False) | np.append(False, agrees)  # a lone find is chance
        steps, frames = float(counts @ rates * interval), int(counts[rates > 0].sum())
        return Gait(steps, frames, frames * interval) if steps >= FEWEST_STEPS else None


def _rate(times: Array, spreads: Array, interval: float) -> float:
    """The steps a second whose sinusoid fits best, or 0 if none fits well."""
    count = len(times)
    rates = RATES[(RATES * interval <= 1 / FEWEST_SAMPLES)]
    if count < 8 or not len(rates):
        return 0.0
    moves = spreads - spreads.mean(axis=0)
    explained = _explained(times - times[0], moves, rates)
    best = int(explained.argmax())
    needed = max(LEAST_SHARE, 1 - CHANCE ** (2 / (count - 3))) * float((moves**2).sum())
    fits = explained[best] >= max(needed, count * LEAST_SWING**2 / 2)
    # A best rate at either end of the range may stand for one beyond it.
    is_peak = 0 < best < len(rates) - 1 and rates[best] * count * interval >= FEWEST_STEPS
    (overtone,) = _explained(times - times[0], moves, 2 * rates[[best]])
    is_pure = overtone <= MOST_OVERTONE * explained[best]
    return float(rates[best]) if fits and is_peak and is_pure else 0.0


def _explained(times: Array, moves: Array, rates: Array) -> Array:
    """The sum of squares of `moves` [T, D] that a least-squares sinusoid takes, at each rate."""
    phases = 2 * np.pi * rates[:, None] * times
    waves = np.stack([np.cos(phases), np.sin(phases)], axis=1)
    waves -= waves.mean(axis=2, keepdims=True)
    products = waves @ moves
    normal = waves @ waves.transpose(0, 2, 1) + 1e-9 * np.eye(2)
    return np.asarray((np.linalg.solve(normal, products) * products).sum(axis=(1, 2)))
