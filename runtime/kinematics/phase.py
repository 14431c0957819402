"""Counting periods: from a rough phase to one that keeps step with the movement.

A phase is the number of periods that have passed at each sample.
"""

from __future__ import annotations

import numpy as np

from posefab.runtime.kinematics.features import JITTER
from posefab.runtime.kinematics.periods import shares
from posefab.runtime.kinematics.signals import TURN, filled, low_pass, ratio, window_mean
from posefab.runtime.stream import Array

HARMONICS = 4
ROUNDS = 2
REACH = 1.5  # periods to either side, over which the rate is taken to be steady


def swings(values: Array, phase: Array, periods: float = 1) -> Array:
    """Series [T, D] less their mean over so many periods, and zero where they are missing."""
    centres = np.clip(phase, phase[0] + periods / 2, phase[-1] - periods / 2)
    nearest = np.searchsorted(phase, centres).clip(max=len(phase) - 1)
    return np.asarray(np.nan_to_num(values - window_mean(values, phase, periods / 2)[nearest]))


def waves(phase: Array, harmonics: int = HARMONICS) -> Array:
    """[T, H]: the harmonics that the samples are close enough to show."""
    samples = len(phase) / max(phase[-1] - phase[0], 1e-9)
    multiples = 1 + np.arange(max(1, min(harmonics, int(samples / 2.2))))
    return np.asarray(np.exp(1j * TURN * np.outer(phase, multiples)))


def lock(values: Array, rough: Array) -> Array:
    """The phase of features [T, D], given one whose rate is right within some 15%."""
    phase = _demodulated(values, rough)
    for _ in range(ROUNDS):
        phase = _aligned(values, phase)
    return phase


def strength(values: Array, phase: Array) -> Array:
    """How much of the usual period's movement each moment shows: 1 in full swing, 0 at rest."""
    moves, usual, _ = _fitted(values, phase)
    shown, expected = ((x * usual).sum(axis=1) for x in (moves, usual))
    known = np.isfinite(values[:, 0])
    gain = ratio(*(low_pass(x * known, phase, 1.5) for x in (shown, expected)))
    seen = window_mean(known.astype(float), phase, 1.0) >= 0.3
    return np.asarray(np.where(seen, np.nan_to_num(gain), 0))


def changes(values: Array, phase: Array) -> tuple[Array, Array]:
    """Each column's change after one period, and after any shorter time, as `shares` takes."""
    means = []
    for lag in np.arange(1, 13) / 12:
        early = np.flatnonzero(phase + lag <= phase[-1])
        late = np.interp(phase[early] + lag, phase, np.arange(len(phase)))
        sizes = np.abs(values[np.rint(late).astype(int)] - values[early])
        means.append(ratio(np.nansum(sizes, axis=0), np.isfinite(sizes).sum(axis=0)))
    return np.nan_to_num(means[-1]) ** 2, np.nan_to_num(np.mean(means, axis=0)) ** 2


def repeating(values: Array, phase: Array, harmonics: int) -> Array:
    """[H, D]: the variance that each harmonic repeats from one period to the next.

    It is the product of neighbouring periods' amplitudes, to which noise adds nothing on average.
    """
    terms = waves(phase, harmonics).conj()[:, :, None] * swings(values, phase)[:, None]
    periods = max(2, int(phase[-1] - phase[0]))
    starts = np.linspace(phase[0], max(phase[-1] - 1, phase[0] + 1), periods)
    spans = np.searchsorted(phase, [starts, starts + 1]).T
    known = np.isfinite(values[:, 0])
    counts = np.array([known[start:stop].sum() for start, stop in spans])
    sums = np.array([terms[start:stop].sum(axis=0) for start, stop in spans])
    products = (sums[1:] * sums[:-1].conj()).real.sum(axis=0)
    return np.asarray(2 * products / max(counts[1:] @ counts[:-1], 1))


def _demodulated(values: Array, rough: Array) -> Array:
    """Follows the strongest harmonic, in the mix of columns that shows it best."""
    after_period, after_any = changes(values, rough)
    weights = np.maximum(shares(after_period, after_any), 0.01)
    moves = weights * np.clip(swings(values, rough) / np.sqrt(after_any + JITTER**2), -2, 2)
    slow = [low_pass(moves * wave.conj()[:, None], rough, 1.5) for wave in waves(rough, 3).T]
    mixes = [np.linalg.eigh(z.conj().T @ z) for z in slow]
    best = int(np.argmax([powers[-1] for powers, _ in mixes]))
    lead = np.unwrap(np.angle(slow[best] @ mixes[best][1][:, -1])) / (TURN * (best + 1))
    return _rising(rough + lead)


def _aligned(values: Array, phase: Array) -> Array:
    """One step towards the usual period, by a straight line fitted round each sample."""
    moves, usual, slope = _fitted(values, phase)
    known = np.isfinite(values[:, 0])
    pull, weight = (((x * slope).sum(axis=1) * known) for x in (moves - usual, slope))
    at = phase - phase.mean()
    terms = np.stack([weight, weight * at, weight * at**2, pull, pull * at], axis=1)
    total, first, second, shift, tilt = low_pass(terms, phase, REACH).T
    centre, level = ratio(first, total), ratio(shift, total)
    spread = ratio(second, total) - centre**2 + 0.02
    lead = level + (at - centre) * (ratio(tilt, total) - centre * level) / spread
    return _rising(phase + filled(lead).clip(-0.1, 0.1))


def _fitted(values: Array, phase: Array) -> tuple[Array, Array, Array]:
    """The swings, the usual period's at each sample, and its slope: all in units of the misfit."""
    moves, turns, known = swings(values, phase), waves(phase), np.isfinite(values[:, 0])
    basis = np.hstack([turns.real, turns.imag])
    turning = turns * 1j * TURN * (1 + np.arange(turns.shape[1]))
    gram = basis[known].T @ basis[known] + 0.5 * np.eye(basis.shape[1])
    weights = np.linalg.solve(gram, basis.T @ moves)
    usual, slope = basis @ weights, np.hstack([turning.real, turning.imag]) @ weights
    misfit = np.sqrt(((moves - usual)[known] ** 2).sum(axis=0) / max(known.sum(), 1) + JITTER**2)
    bounded = usual + np.clip(moves - usual, -2.5 * misfit, 2.5 * misfit)
    return bounded / misfit, usual / misfit, slope / misfit


def _rising(phase: Array) -> Array:
    return np.asarray(np.maximum.accumulate(phase) + 1e-9 * np.arange(len(phase)))
