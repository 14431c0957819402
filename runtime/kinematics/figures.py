"""The coach's figures, from an athlete's joints."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from posefab.runtime.joints import pairs
from posefab.runtime.kinematics.cycles import Rhythm, Stretch, find_rhythm
from posefab.runtime.kinematics.key_frames import key_times
from posefab.runtime.kinematics.key_poses import KeyPoses
from posefab.runtime.kinematics.kicks import count_kicks
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.stream import Array

Times = Mapping[str, Array]  # the seconds at which each key pose is passed

NOTED_RATIO = 1.1  # between the rates of two stretches
NO_KICKS = "No kick rate: it needs a swimmer seen from the side, whose legs keep a clear beat."
NO_CLASSIFIERS = "No key poses: the model has no classifiers for them."
NO_FIT = "No key poses: the classifiers do not fit this footage."


@dataclass(frozen=True)
class Cycle:
    """One whole cycle. `key_poses` has the time in the video at which each is first passed."""

    start_s: float
    seconds: float
    cycles_per_minute: float
    kicks_per_minute: float | None
    stroke_length_m: float | None
    key_poses: dict[str, float]


@dataclass(frozen=True)
class Interval:
    """The time from one key pose to the next: its mean, deviation and share of a cycle."""

    start: str
    end: str
    seconds: float
    deviation_s: float
    share: float
    count: int


@dataclass(frozen=True)
class Figures:
    """A figure that the joints do not support is None, and `reason` or `notes` says why.

    `symmetry` is the shorter half of the cycle over the longer, so that 1 is even, and
    `left_to_right` the share of a cycle from a left key pose to the same on the right.
    """

    cycles_per_minute: float | None = None
    reason: str | None = None
    kicks_per_minute: float | None = None
    kicks_per_cycle: float | None = None
    stroke_length_m: float | None = None
    symmetry: float | None = None
    left_to_right: float | None = None
    cycles_counted: float = 0.0
    seconds_counted: float = 0.0
    cycles: tuple[Cycle, ...] = ()
    key_frames: dict[str, list[float]] = field(default_factory=dict)
    intervals: tuple[Interval, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Counted:
    stretch: Stretch
    kicks: Array | None
    times: Times


def analyse(
    motion: Motion,
    key_poses: KeyPoses | None = None,
    *,
    water_line: float | None = None,
    flow_speed: float | None = None,
) -> Figures:
    """Stroke rate, kicks, key poses and what follows from them.

    Args:
        motion: The athlete's joints.
        key_poses: Classifiers, without which there are no key frames, intervals or symmetry.
        water_line: Its y in the video's pixels. By default, just above the swimmer's trunk.
        flow_speed: Metres a second, for the stroke length.
    """
    rhythm = find_rhythm(motion)
    if rhythm.per_minute is None:
        return Figures(reason=rhythm.reason)
    parts = [
        _Counted(s, count_kicks(s), key_times(key_poses, s, water_line) if key_poses else {})
        for s in rhythm.stretches
    ]
    frames, share = _key_frames(parts, motion), _left_to_right(parts)
    kicks_per_minute, kicks_per_cycle = _kick_rates(parts, rhythm)
    return Figures(
        cycles_per_minute=rhythm.per_minute,
        kicks_per_minute=kicks_per_minute,
        kicks_per_cycle=kicks_per_cycle,
        stroke_length_m=flow_speed and 60 * flow_speed / rhythm.per_minute,
        symmetry=share and min(share, 1 - share) / max(share, 1 - share),
        left_to_right=share,
        cycles_counted=rhythm.cycles,
        seconds_counted=rhythm.seconds,
        cycles=tuple(cycle for part in parts for cycle in _cycles(part, flow_speed)),
        key_frames=frames,
        intervals=_intervals(parts, list(frames), 60 / rhythm.per_minute),
        notes=(
            *_rate_notes(rhythm),
            *[NO_KICKS] * (kicks_per_minute is None),
            *_key_pose_notes(key_poses, frames),
        ),
    )


def _rate_notes(rhythm: Rhythm) -> list[str]:
    """Across a cut or a rest, the mean may be nobody's rate."""
    rates = sorted(stretch.per_minute for stretch in rhythm.stretches)
    if rates[-1] < NOTED_RATIO * rates[0]:
        return []
    return [
        f"The rate is a mean over separate stretches, which run from {rates[0]:.1f} to "
        f"{rates[-1]:.1f} cycles a minute."
    ]


def _kick_rates(parts: Sequence[_Counted], rhythm: Rhythm) -> tuple[float | None, float | None]:
    known = [
        (p.kicks[-1], p.stretch.seconds, p.stretch.cycles) for p in parts if p.kicks is not None
    ]
    kicks, seconds, cycles = np.reshape(known, (-1, 3)).sum(axis=0).tolist()
    return (60 * kicks / seconds, kicks / cycles) if seconds > rhythm.seconds / 2 else (None, None)


def _cycles(part: _Counted, flow_speed: float | None) -> list[Cycle]:
    stretch = part.stretch
    bounds = stretch.time_of(np.arange(_first_bound(part), stretch.cycles, 1.0))
    cycles = []
    for start, end in itertools.pairwise(bounds.tolist()):
        seconds, kicks = end - start, None
        if part.kicks is not None:
            kicks = float(np.ptp(np.interp((start, end), stretch.shot.times, part.kicks)))
        within = {n: t[slice(*np.searchsorted(t, (start, end)))] for n, t in part.times.items()}
        passed = {name: float(times[0]) for name, times in within.items() if len(times)}
        rates = 60 / seconds, kicks and 60 * kicks / seconds
        cycles.append(Cycle(start, seconds, *rates, flow_speed and flow_speed * seconds, passed))
    return cycles


def _first_bound(part: _Counted) -> float:
    """Cycles begin midway through the longest wait between key poses, so that none is split."""
    times = np.concatenate([np.zeros(0), *part.times.values()])
    if not len(times):
        return 0.0
    places = np.sort(np.interp(times, part.stretch.shot.times, part.stretch.phase) % 1)
    waits = np.diff(places, append=places[0] + 1)
    return float((places + waits / 2)[waits.argmax()] % 1)


def _key_frames(parts: Sequence[_Counted], motion: Motion) -> dict[str, list[float]]:
    times = {name: np.concatenate([part.times[name] for part in parts]) for name in parts[0].times}
    return {
        name: np.interp(seconds, motion.times, motion.frames).round(2).tolist()
        for name, seconds in times.items()
        if len(seconds)
    }


def _waits(parts: Sequence[_Counted], start: str, end: str) -> Array:
    """The seconds from each `start` to the `end` that follows it, where none was missed."""
    waits = []
    for part in parts:
        starts, ends = part.times[start], np.append(part.times[end], math.inf)
        own = ends[np.searchsorted(ends, starts, "right")] - starts
        waits.append(own[own < 60 / part.stretch.per_minute])
    found = np.concatenate(waits)
    return np.asarray(found[found < 1.5 * np.median(found) + 0.1] if len(found) else found)


def _intervals(parts: Sequence[_Counted], names: list[str], period: float) -> tuple[Interval, ...]:
    """Round the cycle. Left and right each have their own round, as their poses interleave."""
    lefts, rights = ([names[pair[side]] for pair in pairs(names)] for side in (0, 1))
    rounds = [lefts, rights, [name for name in names if name not in lefts + rights]]
    intervals = []
    for ordered in (_in_order(parts, names) for names in rounds if len(names) > 1):
        for start, end in zip(ordered, [*ordered[1:], ordered[0]], strict=True):
            if len(waits := _waits(parts, start, end)):
                mean, deviation = float(waits.mean()), float(waits.std())
                intervals.append(Interval(start, end, mean, deviation, mean / period, len(waits)))
    return tuple(intervals)


def _in_order(parts: Sequence[_Counted], names: list[str]) -> list[str]:
    waits = {name: _waits(parts, names[0], name) for name in names[1:]}
    known = {name: float(np.median(own)) for name, own in waits.items() if len(own)}
    return [names[0], *sorted(known, key=known.__getitem__)]


def _left_to_right(parts: Sequence[_Counted]) -> float | None:
    names, shares = list(parts[0].times), []
    for left, right in pairs(names):
        there = _waits(parts, names[left], names[right])
        back = _waits(parts, names[right], names[left])
        if len(there) and len(back):
            shares.append(there.mean() / (there.mean() + back.mean()))
    return float(np.mean(shares)) if shares else None


def _key_pose_notes(key_poses: KeyPoses | None, found: Mapping[str, object]) -> list[str]:
    if key_poses is None or not found:
        return [NO_FIT if key_poses else NO_CLASSIFIERS]
    missing = [name for name in key_poses.names if name not in found]
    return [f"These key poses were not found: {', '.join(missing)}."] if missing else []
