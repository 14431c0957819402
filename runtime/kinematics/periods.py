"""A first guess at the period, moment by moment, from how well the pose repeats at each lag."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posefab.runtime.kinematics.features import JITTER
from posefab.runtime.kinematics.signals import ratio, runs, window_sum
from posefab.runtime.stream import Array

SHORTEST, LONGEST = 0.18, 8.0  # seconds
FEWEST_SAMPLES = 4  # in a period
BLOCK = 0.2  # seconds between guesses
BEST_COLUMNS = 4
LEAST_REGULARITY = 0.25
SHORTER_WINS = 0.7  # a period wins over its multiples if it repeats 1 / (1 + this) of the movement
STIFFNESS = 12.0  # the cost of a change in the period's logarithm, in blocks of perfect fit


@dataclass(frozen=True, eq=False)
class Guess:
    """A stretch that may repeat, and the periods that have passed at each of its samples."""

    part: slice
    phase: Array


def regularity(after_period: Array, after_any: Array) -> Array:
    """The share that repeats in the best few columns: 1 for a perfect cycle, about 0 for noise."""
    return np.asarray(np.sort(shares(after_period, after_any))[..., -BEST_COLUMNS:].mean(axis=-1))


def shares(after_period: Array, after_any: Array) -> Array:
    """The share of each column's movement that repeats.

    Both are changes [..., D], after one period and after any shorter time: the square of the
    mean absolute change, which a few stray joints do not sway.
    """
    return np.asarray(np.maximum(after_any - after_period, 0) / (after_any + JITTER**2))


def guesses(values: Array, step: float) -> list[Guess]:
    """For features [T, D] with `step` seconds between them."""
    lags = _lags(min(LONGEST / step, len(values) / 3))
    usable = lags >= max(SHORTEST / step, FEWEST_SAMPLES)
    if not usable.any():
        return []
    block = max(1, round(BLOCK / step))
    energy, regular = (np.stack(x, 1) for x in zip(*_by_lag(values, lags, block), strict=True))
    path = _ridge(_without_multiples(energy, lags)[:, usable], np.log(lags[usable]))
    periods, fits = lags[usable][path], regular[:, usable][np.arange(len(path)), path]
    leaps = np.append(False, np.abs(np.diff(np.log(periods))) > 0.25)
    found = []
    for blocks in runs(fits >= LEAST_REGULARITY, leaps):
        rates = np.repeat(1 / periods[blocks], block)[: len(values) - blocks.start * block]
        start = blocks.start * block
        found.append(Guess(slice(start, start + len(rates)), np.cumsum(rates)))
    return found


def _lags(longest: float) -> Array:
    lags = [1.0]
    while lags[-1] < longest:
        lags.append(lags[-1] + max(0.5, round(0.035 * lags[-1])))
    return np.array(lags)


def _by_lag(values: Array, lags: Array, block: int) -> Iterator[tuple[Array, Array]]:
    """For each lag and block, how much movement repeats, and its regularity."""
    starts = np.arange(0, len(values), block)
    all_sums, all_counts = np.zeros((len(starts), values.shape[1])), np.zeros((len(starts), 1))
    for lag, width in zip(lags, np.diff(lags, prepend=0), strict=True):
        changes = _changes(values, lag)
        known = np.isfinite(changes[:, :1])
        sums = np.add.reduceat(np.where(known, changes, 0), starts)
        counts = np.add.reduceat(known.astype(float), starts)
        all_sums, all_counts = all_sums + width * sums, all_counts + width * counts
        reach = max(1.5 * lag, 4.0 * block)
        count = window_sum(counts, starts, reach)
        after_lag = ratio(window_sum(sums, starts, reach), np.where(count >= lag / 2, count, 0))
        after_any = ratio(*(window_sum(x, starts, reach) for x in (all_sums, all_counts)))
        after_lag, after_any = after_lag**2, after_any**2
        energy = (after_any * shares(after_lag, after_any) ** 3).sum(axis=1)
        yield np.nan_to_num(energy), np.nan_to_num(regularity(after_lag, after_any))


def _changes(values: Array, lag: float) -> Array:
    """The absolute change over `lag` samples, a whole or a half number, at its midpoint."""
    whole, count = int(lag), len(values) - int(lag) - 1
    later = values[whole:-1] if lag == whole else (values[whole:-1] + values[whole + 1 :]) / 2
    changes = np.full(values.shape, np.nan)
    changes[whole // 2 : whole // 2 + count] = np.abs(later - values[:count])
    return changes


def _without_multiples(energy: Array, lags: Array) -> Array:
    """Whatever repeats after one period also does after two."""
    shorter = np.zeros_like(energy)
    for times in (2, 3, 5, 7):
        above = np.searchsorted(lags, lags / times)
        shorter = np.maximum(shorter, np.maximum(energy[:, above], energy[:, (above - 1).clip(0)]))
    return np.asarray((energy - SHORTER_WINS * shorter) / (energy.max(1, keepdims=True) + 1e-9))


def _ridge(scores: Array, places: Array) -> Array:
    """The path through [blocks, lags] with the best sum, less the cost of its changes."""
    costs = STIFFNESS * np.minimum(np.abs(places[:, None] - places), 0.7)
    best, came_from = scores[0], np.zeros(scores.shape, np.int16)
    for block in range(1, len(scores)):
        options = best - costs
        came_from[block], best = options.argmax(axis=1), options.max(axis=1) + scores[block]
    path = [int(best.argmax())]
    for origins in came_from[:0:-1]:
        path.append(int(origins[path[-1]]))
    return np.array(path[::-1])
