"""Counting a swimmer's kicks: the downbeats of either leg, or of both when they move as one.

The network often swaps the feet, or puts both on one leg. In a flutter kick each leg mirrors the
other, so whichever it picks is farthest from their middle line at the end of every downbeat.
"""

from __future__ import annotations

import numpy as np

from posefab.runtime.joints import LEGS, among, pairs
from posefab.runtime.kinematics.cycles import Stretch
from posefab.runtime.kinematics.features import about_trunk, as_complex
from posefab.runtime.kinematics.periods import shares
from posefab.runtime.kinematics.phase import changes, lock, swings
from posefab.runtime.kinematics.signals import TURN, running_median
from posefab.runtime.stream import Array

COUNTS = np.arange(0.8, 12.5, 0.1)  # kicks a cycle
WINDOW = 3.0  # cycles over which the kick is taken to be steady
LEAST_SWING = 0.004  # body lengths, RMS
DOUBT = 0.02  # the weight of the middle of the range, for legs that are hardly ever seen apart
LEAST_LEAD = 1.25  # in variance, over any other count
LEAST_REPEATED = 0.2  # of the legs' movement, from one kick to the next
FEWEST_SAMPLES = 3.5  # in a kick


def count_kicks(stretch: Stretch) -> Array | None:
    """How many kicks have passed at each sample, or None if the legs do not show them."""
    shot = stretch.shot
    legs = [list(pair) for pair in pairs(shot.names) if pair[0] in among(shot.names, LEGS)]
    if not legs or not shot.is_lying or (is_flutter := stretch.alternates) is None:
        return None
    depths = (about_trunk(shot) * as_complex(shot.heading).conj()[:, None]).imag
    *knees, feet = sorted((depths[:, pair] for pair in legs), key=lambda d: float(np.nanstd(d)))
    # The body's roll moves knee and foot alike, and so leaves their difference alone.
    swung = [feet, feet - knees[0]] if knees else [feet]
    series = np.stack([_spread(own) if is_flutter else own.mean(axis=1) for own in swung], axis=1)
    return _count(np.clip(series, *np.nanpercentile(series, (3, 97), axis=0)), stretch.phase)


def _spread(depths: Array) -> Array:
    """How far two joints [T, 2] are from their middle line, which shows when they are apart."""
    weights = np.diff(depths)[:, 0] ** 2
    either = np.nanpercentile(depths, (5, 95)).mean()
    doubt = np.nanvar(depths) * np.isfinite(weights).sum() * DOUBT + 1e-12
    total = np.nansum(weights * depths.mean(axis=1)) + doubt * either
    return np.asarray(np.abs(depths - total / (np.nansum(weights) + doubt)).mean(axis=1))


def _count(series: Array, cycles: Array) -> Array | None:
    power = _spectrum(swings(series, cycles), cycles)
    power += np.interp(2 * COUNTS, COUNTS, power, right=0) / 2  # a snapped kick has an overtone
    count = COUNTS[power.argmax()]
    rival = power[np.abs(COUNTS - count) > 0.7].max()
    samples = len(cycles) / (count * cycles[-1])
    if power.max() < max(LEAST_LEAD * rival, LEAST_SWING**2) or samples < FEWEST_SAMPLES:
        return None
    steady = running_median(series, int(samples > 7))
    kicks = lock(steady, count * cycles)
    return kicks - kicks[0] if shares(*changes(steady, kicks)).max() >= LEAST_REPEATED else None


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
