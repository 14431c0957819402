"""From the classifiers' scores to the moments of the key poses: a low-pass filter, then peaks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from posefab.runtime.joints import pairs
from posefab.runtime.kinematics.cycles import Stretch
from posefab.runtime.kinematics.key_poses import KeyPoses, centred
from posefab.runtime.kinematics.signals import TURN, low_pass, peaks
from posefab.runtime.stream import Array

FILTER = 0.06  # cycles to either side
REACH = 0.1  # cycles between a key pose and its usual place in the cycle
LEAST_PEAK = 0.05
LEAST_USUAL = 0.25  # the mean score at that place
RIVAL = 0.7  # of the best place's score, for another place to count
FARTHEST = 2.5  # from the training poses, in units of their distance from each other
BINS = 50


def key_times(
    key_poses: KeyPoses, stretch: Stretch, water_line: float | None = None
) -> dict[str, Array]:
    """The seconds at which each key pose is passed. One that does not fit the footage has none."""
    shot = stretch.shot
    poses = centred(shot, water_line)[:, key_poses.places(shot.names)].reshape(len(shot.times), -1)
    none = {name: np.zeros(0) for name in key_poses.names}
    if strangeness(key_poses, poses[shot.known]) > FARTHEST:
        return none
    scores = _sigmoid(key_poses.logits(poses))
    smooth = np.nan_to_num(low_pass(scores, stretch.phase, _reach(stretch))).T
    places = _plausible([_usual_places(own, stretch.phase) for own in smooth], key_poses.names)
    if places.count([]) > max(1, len(places) // 4):  # then those that were found are chance
        return none
    return {
        name: shot.times[0] + shot.step * _passes(series, stretch.phase, own)
        for name, series, own in zip(key_poses.names, smooth, places, strict=True)
    }


def _plausible(places: list[list[float]], names: Sequence[str]) -> list[list[float]]:
    """A left and a right key pose each come once in a cycle, about half of it apart."""
    kept = list(places)
    for left, right in pairs(names):
        gaps = [(a - b) % 1 for a in places[left] for b in places[right]]
        if max(len(places[left]), len(places[right])) > 1 or any(abs(g - 0.5) > 0.2 for g in gaps):
            kept[left] = kept[right] = []
    return kept


def strangeness(key_poses: KeyPoses, poses: Array) -> float:
    """How far the usual pose is from its nearest example, against the examples' own spacing."""
    examples, some = key_poses.examples, poses[:: 1 + len(poses) // 200]
    spacing = np.sort(_distances(examples, examples), axis=1)[:, min(1, len(examples) - 1)]
    floor = 0.03 * np.sqrt(examples.shape[1])  # one swimmer's examples lie closer than another's
    return float(np.median(_distances(some, examples).min(axis=1)) / max(np.median(spacing), floor))


def _distances(these: Array, those: Array) -> Array:
    squares = (these**2).sum(axis=1)[:, None] + (those**2).sum(axis=1) - 2 * these @ those.T
    return np.asarray(np.sqrt(squares.clip(0)))


def _sigmoid(logits: Array) -> Array:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def _reach(stretch: Stretch) -> float:
    """At least the neighbouring samples, however few a cycle has."""
    return max(FILTER, 2.4 * stretch.cycles / len(stretch.phase))


def _passes(scores: Array, phase: Array, places: list[float]) -> Array:
    """The best peak near each usual place in each cycle, in samples."""
    ends = np.where(scores[[0, -1]] > np.percentile(scores, 95), 0, 1)  # a high end is a peak
    samples = np.arange(len(scores))
    tops = (peaks(np.concatenate([ends[:1], scores, ends[1:]])) - 1).clip(0, samples[-1])
    heights, phases = np.interp(tops, samples, scores), np.interp(tops, samples, phase)
    best: dict[tuple[float, int], float] = {}
    for top in np.argsort(heights)[np.sort(heights) >= LEAST_PEAK]:
        for place in places:
            cycle = round(phases[top] - place)
            if abs(phases[top] - place - cycle) <= REACH:
                best[place, cycle] = tops[top]
    return np.unique(list(best.values()))


def _usual_places(scores: Array, phase: Array) -> list[float]:
    places = np.arange(-1, BINS + 1) / BINS
    weights = np.exp(60 * np.cos(TURN * (phase - places[:, None])) - 60)
    usual = weights @ scores / weights.sum(axis=1)
    if usual.max() < max(LEAST_USUAL, 3 * np.median(usual)):
        return []
    tops = peaks(usual)
    heights = np.interp(tops, np.arange(len(usual)), usual)
    return [float(top - 1) / BINS for top in tops[heights >= RIVAL * usual.max()]]
