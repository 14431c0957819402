"""Series that describe a pose, and stay the same when the network swaps left and right."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from posefab.runtime.joints import ARMS, among, pairs
from posefab.runtime.kinematics.motion import Shot
from posefab.runtime.kinematics.signals import low_pass, running_median
from posefab.runtime.stream import Array

JITTER = 0.008  # body lengths: no joint is placed better than this


@dataclass(frozen=True, eq=False)
class Features:
    """`values` is [T, D], in body lengths, scaled so that variances add up as those of joints.

    The masks over D mark the columns of the arms, those that describe the gap between a left
    and a right joint, and the one for the rise and fall of the whole body.
    """

    values: Array
    arms: Array
    gaps: Array
    bounce: Array


def as_complex(points: Array) -> Array:
    return np.asarray(points[..., 0] + 1j * points[..., 1])


def about_trunk(shot: Shot) -> Array:
    """The joints [T, J], as complex numbers in body lengths."""
    return as_complex((shot.joints - shot.trunk[:, None]) / shot.length)


def unsigned(gap: Array) -> Array:
    """A vector with its angle doubled, which is the same for `-gap`."""
    return np.asarray(gap * gap * (1 / np.maximum(np.abs(gap), 1e-9)))


def features(shot: Shot) -> Features:
    points, both = about_trunk(shot), pairs(shot.names)
    columns = [(-1, "bounce", _bounce(shot))]
    for joint in sorted(set(range(len(shot.names))).difference(*both)):
        columns += [(joint, "place", part(points[:, joint])) for part in (np.real, np.imag)]
    for left, right in both:
        middle = 0.5**0.5 * (points[:, left] + points[:, right])
        gap = 0.5 * unsigned(points[:, left] - points[:, right])
        columns += [(left, "place", part(middle)) for part in (np.real, np.imag)]
        columns += [(left, "gap", part(gap)) for part in (np.real, np.imag, np.abs)]
    joints, kinds, series = map(np.array, zip(*columns, strict=True))
    arms = np.isin(joints, among(shot.names, ARMS))
    return Features(_steadied(series.T, shot.step), arms, kinds == "gap", kinds == "bounce")


def _bounce(shot: Shot) -> Array:
    height = shot.trunk[:, 1] / shot.length
    return np.asarray((height - low_pass(height, shot.times, 4.0)) * np.sqrt(len(shot.names)))


def _steadied(values: Array, step: float) -> Array:
    smooth = running_median(values, 1 if step > 1 / 40 else 2)
    return np.asarray(np.clip(smooth, *np.nanpercentile(smooth, (2, 98), axis=0)))
