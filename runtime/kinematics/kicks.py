"""Counting a swimmer's kicks: the downbeats of either leg, or of both when they move as one."""

from __future__ import annotations

import numpy as np

from posefab.runtime.joints import LEGS, among, pairs
from posefab.runtime.kinematics.cycles import Stretch
from posefab.runtime.kinematics.features import about_trunk, as_complex
from posefab.runtime.kinematics.phase import changes, lock, swings
from posefab.runtime.kinematics.signals import TURN, running_median
from posefab.runtime.stream import Array

COUNTS = np.arange(0.8, 12.5, 0.1)  # kicks a cycle
WINDOW = 3.0  # cycles over which the kick is taken to be steady
LEAST_SWING = 0.004  # body lengths, RMS
LEAST_REPEATED = 0.2  # of the legs' movement, from one kick to the next
FEWEST_SAMPLES = 3.5  # in a kick


def count_kicks(stretch: Stretch) -> Array | None:
    """How many kicks have passed at each sample, or None if the legs do not show them."""
    shot = stretch.shot
    legs = [pair for pair in pairs(shot.names) if pair[0] in among(shot.names, LEGS)]
    if not legs or not shot.is_lying:
        return None
    depths = (about_trunk(shot) * as_complex(shot.heading).conj()[:, None]).imag
    left, right = (depths[:, list(side)] for side in zip(*legs, strict=True))
    # The legs are widest apart at the end of every downbeat, whichever is called the left.
    apart, together = np.abs(left - right), (left + right) / 2
    is_flutter = np.nanmean(apart**2) > 0.5 * np.mean(swings(together, stretch.phase) ** 2) * 4
    series = apart if is_flutter else together
    return _count(np.clip(series, *np.nanpercentile(series, (3, 97), axis=0)), stretch.phase)


def _count(series: Array, cycles: Array) -> Array | None:
    power = _spectrum(swings(series, cycles), cycles)
    count = COUNTS[power.argmax()]
    rival = power[np.abs(COUNTS - count) > 0.7].max()
    samples = len(cycles) / (count * cycles[-1])
    if power.max() < max(1.5 * rival, LEAST_SWING**2) or samples < FEWEST_SAMPLES:
        return None
    steady = running_median(series, int(samples > 7))
    kicks = lock(steady, count * cycles)
    after_kick, after_any = changes(steady, kicks)
    if after_kick.sum() > (1 - LEAST_REPEATED) * after_any.sum():
        return None
    return np.asarray(kicks - kicks[0])


def _spectrum(moves: Array, cycles: Array) -> Array:
    """The variance at each of COUNTS, averaged over overlapping windows."""
    width = min(WINDOW, float(cycles[-1]))
    powers = []
    for start in np.linspace(0, cycles[-1] - width, round(2 * cycles[-1] / width)):
        part = slice(*np.searchsorted(cycles, (start, start + width)))
        taper = np.sin(np.pi * (cycles[part] - start) / width).clip(1e-9)
        turns = np.exp(-1j * TURN * np.outer(COUNTS, cycles[part])) * taper / taper.sum()
        powers.append(2 * (np.abs(turns @ moves[part]) ** 2).sum(axis=1))
    return np.asarray(np.mean(powers, axis=0))
