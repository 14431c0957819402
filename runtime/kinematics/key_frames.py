"""From the classifiers' scores to the moments of the key poses: a low-pass filter, then peaks."""

from __future__ import annotations

import numpy as np

from posefab.runtime.joints import opposites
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
    if strangeness(key_poses, poses[shot.known]) > FARTHEST:
        return {name: np.zeros(0) for name in key_poses.names}
    scores = np.nan_to_num(
        low_pass(_sigmoid(key_poses.logits(poses)), stretch.phase, _reach(stretch))
    )
    sided = [own != other for own, other in enumerate(opposites(key_poses.names))]
    return {
        name: shot.times[0] + shot.step * _passes(series, stretch.phase, once)
        for name, series, once in zip(key_poses.names, scores.T, sided, strict=True)
    }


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


def _passes(scores: Array, phase: Array, once: bool) -> Array:
    """The best peak near each usual place in each cycle, in samples."""
    places = _usual_places(scores, phase)
    if once and len(places) > 1:
        return np.zeros(0)  # left and right look alike to the classifier
    tops, samples = peaks(scores), np.arange(len(scores))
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
