"""Whether left and right trade places in each period, so that a cycle is two of them.

The network's own left and right can show that they do, but never that they do not: it may
well call whichever leg is in front the left one. So the gap between two limbs is also followed
through a period without its sign.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from posefab.runtime.joints import ARMS, LEGS, TRUNK, among, pairs
from posefab.runtime.kinematics.features import about_trunk, as_complex, unsigned
from posefab.runtime.kinematics.motion import Shot
from posefab.runtime.kinematics.phase import repeating
from posefab.runtime.kinematics.signals import TURN, running_median
from posefab.runtime.stream import Array

Verdict = Literal["trade", "keep", "unclear"]

BINS = 12
CLEAR_MARGIN = 0.6  # in roughness; limbs that stay a quarter of their widest gap apart reach it
FACING, PROFILE = 0.15, 0.11  # the width of shoulders and hips, in body lengths
MINOR, MAJOR = 0.25, 0.6  # of the movement that left and right share

_SIGNS = np.array([(1, *rest) for rest in itertools.product((1, -1), repeat=BINS - 1)])


@dataclass(frozen=True)
class Vote:
    verdict: Verdict
    weight: float  # the variance of the joints that it speaks for


def do_sides_trade(shot: Shot, phase: Array, shared: float) -> bool | None:
    """None if the joints do not tell. `shared` is the repeating variance that is not in gaps."""
    cast = votes(shot, phase)
    trade, keep, unclear = (
        sum(vote.weight for vote in cast if vote.verdict == verdict)
        for verdict in ("trade", "keep", "unclear")
    )
    if trade + unclear < MINOR * (shared + keep):
        return False
    return True if trade > MAJOR * shared + keep and trade > unclear / 2 else None


def votes(shot: Shot, phase: Array) -> list[Vote]:
    points, trunk = about_trunk(shot), among(shot.names, TRUNK)
    widths = [np.abs(points[:, a] - points[:, b]) for a, b in pairs(shot.names) if a in trunk]
    width = float(np.nanmedian(np.mean(widths, axis=0))) if widths else (FACING + PROFILE) / 2
    limbs, swims = [pair for pair in pairs(shot.names) if pair[0] not in trunk], shot.is_lying
    hops = {a: _hops(points[:, a] + points[:, b], phase, swims) for a, b in limbs}
    # On land, a foot that leaps while its knee goes smoothly round has slipped, on the same leg.
    for part in () if swims else (ARMS, LEGS):
        own = hops.keys() & among(shot.names, part)
        hops |= dict.fromkeys(own, all(hops[joint] for joint in own))
    each = (_of_pair(points[:, a], points[:, b], phase, width, hops[a]) for a, b in limbs)
    return [vote for cast in each for vote in cast]


def _of_pair(left: Array, right: Array, phase: Array, width: float, hops: bool) -> list[Vote]:
    gap, total = left - right, _folded(left + right, phase)
    doubled = _folded(unsigned(gap), phase)
    loop = np.sqrt(doubled * np.abs(doubled))  # the usual gap through a period, up to its sign
    size, shared = float(np.mean(np.abs(loop) ** 2)) / 2, float(np.var(total)) / 2
    (kept, closed), (traded, _) = _smoothest(loop, 1), _smoothest(loop, -1)
    margin = (kept - traded) / max(float(np.abs(loop).max()) ** 2, 1e-12)
    if margin < -CLEAR_MARGIN and size > shared / 4:  # they never meet, so the loop gives the sign
        usual = closed[np.rint(phase * BINS).astype(int) % BINS]
        signed = np.where((gap * usual.conj()).real < 0, -gap, gap)
        return [Vote("keep", float(np.var(closed)) / 2), Vote("trade", _alternating(signed, phase))]
    if _take_turns(_folded(left, phase), _folded(right, phase)):
        return [Vote("keep", size)]
    named = _alternating(gap, phase)
    if named > (0.1 + 1.1 / np.sqrt(phase[-1])) * size and named > shared / 4:
        return [Vote("trade", max(named, size))]
    if size < shared and hops:
        return [Vote("unclear", shared)]
    circles = margin > CLEAR_MARGIN and np.abs(loop).min() > 0.2 * np.abs(loop).max()
    verdict = "trade" if circles else _where_limbs_meet(loop, total, width)
    return [Vote(verdict, float(np.var(closed)) / 2 if verdict == "keep" else size)]


def _alternating(gap: Array, phase: Array) -> float:
    """The joints' variance that comes back with the opposite sign after each period."""
    energy = repeating(np.stack([gap.real, gap.imag], axis=1), phase / 2, 3)[::2]
    return max(float(energy.sum()) / 2, 0.0)


def _take_turns(left: Array, right: Array) -> bool:
    """Whether each does what the other did half a period before, so that a period holds both."""
    crossed = np.abs(np.roll(left, BINS // 2) - right).mean()
    own = np.abs(np.roll([left, right], BINS // 2, axis=1) - [left, right]).mean()
    return bool(crossed < 0.7 * min(own, np.abs(left - right).mean()))


def _hops(path: Array, phase: Array, swims: bool) -> bool:
    """Whether a path is pieced together by leaps, as when both joints go to any limb that shows.

    Leaps that undo each other are mere slips, except in a swimmer, whose arms show by turns.
    """
    points = running_median(np.stack([path.real, path.imag], axis=1), 1)
    steps = np.diff(as_complex(points[np.isfinite(path)]))
    span = float(np.hypot(*np.ptp(np.nanpercentile(points, (5, 95), axis=0), axis=0)))
    leaps = steps[np.abs(steps) > max(3 * float(np.median(np.abs(steps))), span / 4)]
    leapt = max(np.abs(leaps.sum()), swims * np.abs(leaps).sum() / 2)
    return bool(leapt > 0.4 * span * phase[-1])


def _where_limbs_meet(loop: Array, total: Array, width: float) -> Verdict:
    """They pass each other if seen from the side, and part again if seen from the front."""
    meetings = int(np.abs(np.fft.rfft(np.abs(loop)))[1:].argmax()) + 1
    if meetings % 2 == 0:
        return "keep"
    axis = np.exp(-1j * np.angle(loop[np.abs(loop).argmax()]))
    if np.std((total * axis).real) > 0.7 * np.std(np.abs(loop)):
        return "unclear"  # one limb moves at a time, and it may always be the same
    return "keep" if width > FACING else "trade" if width < PROFILE else "unclear"


def _folded(series: Array, phase: Array) -> Array:
    """The mean at each of BINS places in the period."""
    known = np.isfinite(series)
    weights = np.exp(25 * np.cos(TURN * (phase[known] - np.arange(BINS)[:, None] / BINS)) - 25)
    return np.asarray(weights @ series[known] / weights.sum(axis=1))


def _smoothest(loop: Array, closing: int) -> tuple[float, Array]:
    """The least roughness of a loop that comes back times `closing`, with any choice of signs."""
    signed = _SIGNS * loop
    round_trip = np.hstack([signed, closing * signed[:, :2]])
    roughness = (np.abs(np.diff(round_trip, 2, axis=1)) ** 2).sum(axis=1)
    return float(roughness.min()), signed[roughness.argmin()]
