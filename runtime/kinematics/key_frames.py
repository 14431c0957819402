"""From the classifiers' scores to the moments of the key poses: a low-pass filter, then peaks.

Each key pose's usual place in the cycle is found first, from all cycles together, so that a stray
peak is not taken for it.
"""

from __future__ import annotations

import numpy as np

from posefab.runtime.joints import pairs
from posefab.runtime.kinematics.cycles import Stretch
from posefab.runtime.kinematics.key_poses import KeyPoses, centred
from posefab.runtime.kinematics.signals import TURN, low_pass, peaks
from posefab.runtime.stream import Array

FILTER = 0.03  # cycles to either side
REACH = 0.08  # cycles between a key pose and its usual place
LEAST_PEAK = 0.03
LEAST_USUAL = 0.2  # the mean score at the usual place
RIVAL = 0.7  # of the best place's score, for another place to count
LIMP = 0.15  # cycles by which left and right may be off half a cycle apart
FARTHEST = 2.5  # from the training poses, in units of their distance from each other
PLACES = np.arange(100) / 100


def key_times(
    key_poses: KeyPoses, stretch: Stretch, water_line: float | None = None
) -> dict[str, Array]:
    """The seconds at which each key pose is passed. One that does not fit the footage has none."""
    shot, names = stretch.shot, key_poses.names
    poses = centred(shot, water_line)[:, key_poses.places(shot.names)].reshape(len(shot.times), -1)
    scores = _filtered(key_poses.logits(poses), stretch)
    usual = _usual(scores, stretch.phase)
    places = [_places(own) for own in usual]
    for left, right in pairs(names):
        sided = stretch.alternates is not False
        places[left], places[right] = _pair_places(usual[left], usual[right]) if sided else ([], [])
        scores[[left, right]] = scores[left] + scores[right]  # the network may swap them
    # If many are missing, those that were found are chance.
    is_unlike = places.count([]) > max(1, len(names) // 4)
    if is_unlike or strangeness(key_poses, poses[shot.known]) > FARTHEST:
        return {name: np.zeros(0) for name in names}
    return {
        name: shot.times[0] + shot.step * _passes(series, stretch.phase, own)
        for name, series, own in zip(names, scores, places, strict=True)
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


def _filtered(logits: Array, stretch: Stretch) -> Array:
    """Probabilities [K, T]. The filter takes in the neighbouring samples, however far they are."""
    reach = max(FILTER, 2.4 * stretch.cycles / len(stretch.phase))
    chances = (1 + np.tanh(logits / 2)) / 2
    return np.asarray(np.nan_to_num(low_pass(chances, stretch.phase, reach)).T)


def _usual(scores: Array, phase: Array) -> Array:
    """The mean scores [K, PLACES]."""
    bins = np.rint(phase * len(PLACES)).astype(int) % len(PLACES)
    sums = np.array([np.bincount(bins, own, len(PLACES)) for own in (*scores, None)])
    spread = sums @ np.exp(100 * np.cos(TURN * (PLACES - PLACES[:, None])) - 100)
    return np.asarray(spread[:-1] / spread[-1])


def _places(usual: Array) -> list[float]:
    """A key pose with no side may come more than once in a cycle."""
    if usual.max() < max(LEAST_USUAL, 3 * np.median(usual)):
        return []
    is_top = (usual > np.roll(usual, 1)) & (usual >= np.roll(usual, -1))
    return list(PLACES[is_top & (usual >= RIVAL * usual.max())])


def _pair_places(left: Array, right: Array) -> tuple[list[float], list[float]]:
    """Each comes once, about half a cycle from the other, and it must be clear which is which."""
    either = left + right
    is_apart = np.abs((PLACES - PLACES[:, None]) % 1 - 0.5) <= LIMP
    one, other = divmod(int(((either + either[:, None]) * is_apart).argmax()), len(PLACES))
    straight, crossed = left[one] + right[other], left[other] + right[one]
    weaker = min(either[one], either[other])
    if straight + crossed < 2 * LEAST_USUAL or weaker < max(LEAST_USUAL / 2, 2 * np.median(either)):
        return [], []
    if min(straight, crossed) > RIVAL * max(straight, crossed):
        return [], []
    first, second = (one, other) if straight > crossed else (other, one)
    return [PLACES[first]], [PLACES[second]]


def _passes(scores: Array, phase: Array, places: list[float]) -> Array:
    """The best peak near each usual place in each cycle, in samples."""
    samples = np.arange(len(scores))
    ends = np.where(scores[[0, -1]] > np.percentile(scores, 93), 0, 2)  # a high end is a peak
    tops = (peaks(np.concatenate([ends[:1], scores, ends[1:]])) - 1).clip(0, samples[-1])
    heights, phases = np.interp(tops, samples, scores), np.interp(tops, samples, phase)
    found: list[float] = []
    for place in places:
        cycles = np.rint(phases - place)
        worth = heights * (1 - np.abs(phases - place - cycles) / REACH)
        ranked = np.argsort(worth)[np.sort(worth) >= LEAST_PEAK]
        found += dict(zip(cycles[ranked], tops[ranked], strict=True)).values()
    return np.unique(found)
