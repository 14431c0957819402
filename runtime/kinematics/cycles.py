"""The stretches of a video in which an athlete repeats a movement, with their cycles counted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posefab.runtime.kinematics.features import Features, features
from posefab.runtime.kinematics.motion import Motion, Shot
from posefab.runtime.kinematics.periods import FEWEST_SAMPLES, guesses, regularity
from posefab.runtime.kinematics.phase import changes, lock, repeating, strength
from posefab.runtime.kinematics.sides import do_sides_trade
from posefab.runtime.kinematics.signals import runs
from posefab.runtime.stream import Array

FEWEST_PERIODS = 3.8
FEWEST_CYCLES = 2.4
LEAST_SWING = 0.015  # body lengths (RMS) of the joints about the trunk, all added up
SURE_SHARE, RIVAL_SHARE = 0.8, 0.55  # of the repeating movement, for a shorter period to hold
LEAST_COVERAGE = 0.5  # of the time with an athlete in view, unless there are MANY_CYCLES
MANY_CYCLES = 20
WIDEST_RATIO = 1.5  # between the rates of two stretches that are taken together

NOBODY = "No athlete was found in the video."
TOO_SHORT = "The athlete is not in view for long enough: a rate needs about four cycles."
IRREGULAR = "The joints do not repeat regularly enough, for long enough."
RIGID = "The athlete moves only as a whole, as when the camera sways."
LEGS_ONLY = "The legs keep a rhythm, but the arms show no stroke."
TWO_READINGS = "The joints do not tell whether a cycle is one period of the movement or two."
FRAGMENTS = "The movement repeats in only a small part of the time that the athlete is in view."
TWO_RATES = "Parts of the video have rates too far apart for one figure."


@dataclass(frozen=True, eq=False)
class Stretch:
    """Unbroken cycles. `phase` is how many have passed at each sample of `shot`, from 0."""

    shot: Shot
    phase: Array
    regularity: float

    @property
    def cycles(self) -> float:
        return float(self.phase[-1])

    @property
    def seconds(self) -> float:
        return float(self.shot.times[-1] - self.shot.times[0])

    @property
    def per_minute(self) -> float:
        return 60 * self.cycles / self.seconds

    @cached_property
    def alternates(self) -> bool | None:
        """Whether left and right take turns, if the joints tell."""
        return _trade(self.shot, features(self.shot), 2 * self.phase)

    def time_of(self, phase: Array) -> Array:
        return np.asarray(np.interp(phase, self.phase, self.shot.times))


@dataclass(frozen=True)
class Doubt:
    """Why something that seemed to repeat for so long gives no cycles."""

    reason: str
    seconds: float


@dataclass(frozen=True)
class Rhythm:
    """Either stretches, or the reason that there are none."""

    stretches: tuple[Stretch, ...] = ()
    reason: str | None = None

    @property
    def cycles(self) -> float:
        return sum(stretch.cycles for stretch in self.stretches)

    @property
    def seconds(self) -> float:
        return sum(stretch.seconds for stretch in self.stretches)

    @property
    def per_minute(self) -> float | None:
        return 60 * self.cycles / self.seconds if self.stretches else None


def find_rhythm(motion: Motion) -> Rhythm:
    """Count an athlete's cycles. Where left and right alternate, a cycle is both."""
    in_view = sum(float(shot.times[-1] - shot.times[0]) for shot in motion.shots)
    if in_view < 2:
        return Rhythm(reason=TOO_SHORT if motion.present.any() else NOBODY)
    if motion.is_rigid:
        return Rhythm(reason=RIGID)
    found = [item for shot in motion.shots for item in _in_shot(shot)]
    every = Rhythm(tuple(item for item in found if isinstance(item, Stretch)))
    doubts = [item for item in found if isinstance(item, Doubt)]
    doubt = max(doubts, key=lambda doubt: doubt.seconds, default=Doubt(IRREGULAR, 0))
    if not every.stretches:
        return Rhythm(reason=doubt.reason)
    rhythm = _agreeing(every)
    if rhythm.seconds < 0.75 * every.seconds:
        return Rhythm(reason=TWO_RATES)
    longest = max(stretch.cycles for stretch in rhythm.stretches)
    if rhythm.seconds < LEAST_COVERAGE * in_view and longest < MANY_CYCLES:
        return Rhythm(reason=doubt.reason if doubt.seconds > rhythm.seconds else FRAGMENTS)
    return rhythm


def _agreeing(rhythm: Rhythm) -> Rhythm:
    """Without the stretches whose rate is far from that of most of the time."""
    ranked = sorted(rhythm.stretches, key=lambda stretch: stretch.per_minute)
    passed = np.cumsum([stretch.seconds for stretch in ranked])
    usual = ranked[int(np.searchsorted(passed, passed[-1] / 2))].per_minute
    near = (s for s in rhythm.stretches if 1 / WIDEST_RATIO < s.per_minute / usual < WIDEST_RATIO)
    return Rhythm(tuple(near))


def _in_shot(shot: Shot) -> Iterator[Stretch | Doubt]:
    values = features(shot).values
    for guess in guesses(values, shot.step):
        if guess.phase[-1] < FEWEST_PERIODS - 1:
            continue
        own = values[guess.part]
        phase = lock(own, guess.phase)
        for part in runs(strength(own, phase) > 0.45):
            piece = shot[guess.part][part]
            if np.ptp(phase[part]) >= FEWEST_PERIODS - 1 and piece.known.mean() >= 0.4:
                yield _judged(piece, phase[part])


def _judged(shot: Shot, rough: Array) -> Stretch | Doubt:
    shown, seconds = features(shot), float(np.ptp(shot.times))
    phase = lock(shown.values, rough)
    phase = phase - phase[0]
    if phase[-1] < 2:
        return Doubt(IRREGULAR, 0)
    periods, *rivals = _divisions(shown, phase)
    regular = max(float(regularity(*changes(shown.values, phase * n))) for n in (1, periods))
    if not _is_regular(phase * periods, regular):
        return Doubt(IRREGULAR, 0)
    if reason := _no_stroke(shot, shown, phase * periods):
        return Doubt(reason, seconds)
    cycles = _cycles_a_period({n: _trade(shot, shown, phase * n) for n in (periods, *rivals)})
    if cycles is None:
        return Doubt(TWO_READINGS, seconds)
    if phase[-1] * cycles < FEWEST_CYCLES:
        return Doubt(TOO_SHORT, seconds)
    return Stretch(shot, phase * cycles, regular)


def _divisions(shown: Features, phase: Array) -> list[float]:
    """How many true periods one of `phase` holds, and then any other count that could be right."""
    slower = 2 if phase[-1] >= 4 else 1
    energy = repeating(shown.values, phase / slower, 6 * slower).sum(axis=1).clip(0)
    shares = {n: energy[n - 1 :: n].sum() / (energy.sum() + 1e-12) for n in range(2, 4 * slower)}
    sure = max((n for n, share in shares.items() if share >= SURE_SHARE), default=1)
    rivals = [n for n, share in shares.items() if n > sure and share >= RIVAL_SHARE]
    return [n / slower for n in (sure, *rivals)]


def _is_regular(phase: Array, regular: float) -> bool:
    """A few periods can match by chance, so the fewer there are, the better they must."""
    count = float(phase[-1])
    if count < FEWEST_PERIODS or len(phase) / count < FEWEST_SAMPLES:
        return False
    lengths = np.diff(np.interp(np.arange(int(count) + 1), phase, np.arange(len(phase))))
    unevenness = float(np.sqrt(np.mean(np.diff(np.log(lengths)) ** 2)))
    return regular >= 0.3 + 2.2 / count and unevenness < 0.12


def _no_stroke(shot: Shot, shown: Features, phase: Array) -> str | None:
    energy = repeating(shown.values, phase, 4).sum(axis=0)
    limbs = float(energy[~shown.bounce].sum())
    if limbs < LEAST_SWING**2:
        return RIGID
    if shot.is_lying and shown.arms.any() and energy[shown.arms].sum() < 0.3 * limbs:
        return LEGS_ONLY
    return None


def _trade(shot: Shot, shown: Features, phase: Array) -> bool | None:
    shared = repeating(shown.values[:, ~shown.gaps], phase, 4).sum()
    return do_sides_trade(shot, phase, float(shared))


def _cycles_a_period(trades: Mapping[float, bool | None]) -> float | None:
    """The one count on which all readings agree.

    Sides that trade places in half a period come back in a whole one, whatever that seems to show.
    """
    open_ = {n: trade for n, trade in trades.items() if not trades.get(2 * n)}
    counts = {None if trade is None else n / 2 if trade else n for n, trade in open_.items()}
    return counts.pop() if len(counts) == 1 else None
