"""Steps and cadence, from how a player's legs open and close."""

from __future__ import annotations

from array import array
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posefab.runtime.stream import Array


class Stretch(NamedTuple):
    """The least time, samples and steps in which a rate is sought."""

    seconds: float
    samples: int
    steps: float


RATES = np.geomspace(1.3, 5.0, 69)  # steps a second, from a stroll to a sprint
FEWEST_SAMPLES = 2.8  # in a step
FEWEST_STEPS = 1.7
HOP = 0.4  # seconds in the middle of a stretch, for which its rate holds
LONG = Stretch(2.0, 32, FEWEST_STEPS)
SHORT = Stretch(1.3, 20, 2.8)  # for a pace that changes. Two waves so near could be anything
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
        middles = times[0] + (hops + 0.5) * HOP
        long, short = (_rates(times, spreads, middles, interval, at) for at in (LONG, SHORT))
        rates = np.where(long > 0, long, short)
        steps, frames = float(counts @ rates * interval), int(counts[rates > 0].sum())
        return Gait(steps, frames, frames * interval) if steps >= FEWEST_STEPS else None


def _rates(
    times: Array, spreads: Array, middles: Array, interval: float, stretch: Stretch
) -> Array:
    """The rate in a stretch round each of `middles`, or 0."""
    length = max(stretch.seconds, stretch.samples * interval)
    starts = (middles - length / 2).clip(times[0], max(times[0], times[-1] - length))
    parts = (slice(*np.searchsorted(times, [at, at + length])) for at in starts)
    rates = np.array([_rate(times[p], spreads[p], interval, stretch.steps) for p in parts])
    agrees = np.isclose(rates[1:], rates[:-1], rtol=0.15)  # a lone find is chance
    return np.asarray(rates * (np.append(agrees, False) | np.append(False, agrees)))


def _rate(times: Array, spreads: Array, interval: float, fewest_steps: float) -> float:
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
    is_peak = 0 < best < len(rates) - 1 and rates[best] * count * interval >= fewest_steps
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
