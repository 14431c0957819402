"""Front crawl in three dimensions: where each part of one swimmer is at any time.

Lengths are in body heights. The axes are forward, down from the surface, and the swimmer's right.
Arrays are [time, side, axis], the right side first.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

TURN = 2 * np.pi
SIDE = np.array([1.0, -1.0])
FORWARD, DOWN, RIGHT = np.eye(3)
# Degrees at twelve even steps from the hand's entry. The sweep is 0 ahead, 90 down and 180 behind;
# the spread is away from the body's middle plane.
ARM = np.array(
    [
        # upper arm    forearm
        (-2, 10, 13, 0),  # entry
        (4, 6, 6, 0),  # glide
        (8, 7, 11, 3),
        (16, 14, 30, 6),
        (38, 28, 68, 0),  # catch
        (82, 42, 98, -22),  # pull
        (134, 34, 124, -22),
        (172, 16, 160, 4),  # push
        (200, 20, 168, 18),  # exit
        (240, 30, 128, 42),
        (288, 34, 62, 42),  # high elbow
        (332, 24, 24, 20),
    ],
    float,
)
SWUNG = np.array([(198, 20), (236, 42), (300, 46), (354, 22)], float)  # a straight arm's recovery


class Crawl:
    """One swimmer's build and style, drawn by chance."""

    def __init__(self, rng: np.random.Generator) -> None:
        between = rng.uniform
        self.rate = between(30, 55) / 60
        self.beats = int(rng.choice([2, 4, 6, 6]))
        self._start, self._glide = rng.random(), between(-0.02, 0.06)
        self._lag = np.array([0, 0.5 + between(-0.025, 0.025)])
        self._kick_lag = np.array([0, 0.5 + between(-0.04, 0.04)]) + between(0.35, 0.65)
        self._knots = _arm_knots(rng)
        self._bones = np.array([0.29, 0.172, 0.15, 0.24, 0.24]) * between(0.94, 1.06, 5)
        self._widths = between(0.088, 0.11), between(0.046, 0.058)
        self._roll, self._hip_roll = np.radians(between(24, 50)), between(0.55, 0.95)
        self._pitch, self._depth = np.radians(between(3, 11)), between(0.025, 0.06)
        self._swing = np.radians(between(6, 11)) * between(0.9, 1.1, 2)
        self._bend = np.radians(between(24, 50)) * between(0.9, 1.1, 2)
        self._breath = int(rng.choice([2, 2, 3, 4])), int(rng.integers(2))
        self._chin = np.radians(between(-20, 6))
        self._drift = between(0.005, 0.04), between(0.01, 0.09)
        self._waves = TURN / between(5, 16, 8), between(0, TURN, 8)
        self._waves[0][-3:] *= 4

    def cycles(self, times: ArrayLike) -> Floats:
        """Arm cycles done. The rate drifts slowly, and no two cycles are quite as long."""
        times = np.asarray(times)
        speeds, wander = self._waves[0], self._wander(times)
        ahead = self._drift[0] * wander[0] / speeds[0] + 0.015 * wander[5] / speeds[5]
        return np.asarray(self._start + self.rate * (times + ahead))

    def arm_phases(self, times: Floats) -> Floats:
        """For each arm, a whole number as its hand enters."""
        return np.asarray(self.cycles(times)[:, None] - self._lag)

    def leg_phases(self, times: Floats) -> Floats:
        """For each leg, about a whole number as its downbeat ends."""
        return np.asarray(self.cycles(times)[:, None] * self.beats / 2 - self._kick_lag)

    def pose(self, times: Floats) -> dict[str, Floats]:
        """The joints, the tips of the limbs, and the ways that the chest and the face point."""
        cycles, wander = self.cycles(times)[:, None], self._wander(times)[..., None]
        breath = self._breathing(cycles)
        roll = self._roll * (1 + 0.08 * wander[6]) * np.sin(TURN * (cycles - 0.02)) + 0.15 * breath
        pitch = self._pitch + 0.02 * wander[1]
        surge = self._drift[1] * wander[2] + 0.008 * np.sin(2 * TURN * cycles)
        depth = self._depth + 0.008 * wander[3] + 0.006 * np.cos(2 * TURN * cycles)
        neck = _vector(0.24 + surge, depth, 0.05 * wander[4])
        pelvis = neck + self._bones[0] * 1.08 * _direction(np.pi - pitch, 0.04 * np.sin(roll))
        return {
            **self._head(neck, 0.3 * roll + 1.15 * breath),
            **self._arms(neck, roll, self.arm_phases(times) + 0.008 * wander[7] * SIDE),
            **self._legs(
                pelvis, self._hip_roll * roll, pitch, self.leg_phases(times), 1 + 0.12 * wander[7]
            ),
            "belly": _rolled(DOWN, roll),
        }

    def _wander(self, times: Floats) -> Floats:
        """Eight unrelated waves; the last three are quicker."""
        speeds, starts = self._waves
        return np.asarray(np.sin(np.multiply.outer(times, speeds) + starts).T)

    def _breathing(self, cycles: Floats) -> Floats:
        """The head's turn: -1 with the mouth to the right, as that arm leaves the water."""
        strokes = 2 * (cycles - 0.7)
        nearest, (every, first) = np.rint(strokes), self._breath
        turn = np.cos(np.pi * (strokes - nearest)) ** 2 * (nearest % every == first)
        return np.asarray(turn * (2 * (nearest % 2) - 1))

    def _head(self, neck: Floats, turn: Floats) -> dict[str, Floats]:
        axis = _direction(self._chin, 0)
        face = _rolled(_direction(self._chin + np.pi / 2, 0), turn)
        return {"neck": neck, "head_top": neck + 0.155 * axis, "face": face}

    def _arms(self, neck: Floats, roll: Floats, phases: Floats) -> dict[str, Floats]:
        held = phases - self._glide * (np.sin(TURN * (phases - 0.12)) + np.sin(TURN * 0.12))
        upper, fore, hand = np.moveaxis(_unit(_round_spline(self._knots, held)), 2, 0)
        across = _rolled(RIGHT, roll) * SIDE[:, None]
        shoulder = neck + self._widths[0] * across + (0.03 * upper[..., :1] - 0.035) * FORWARD
        elbow = shoulder + self._bones[1] * upper
        wrist = elbow + self._bones[2] * fore
        return {"shoulder": shoulder, "elbow": elbow, "wrist": wrist, "finger": wrist + 0.1 * hand}

    def _legs(
        self, pelvis: Floats, roll: Floats, pitch: Floats, phases: Floats, vigour: Floats
    ) -> dict[str, Floats]:
        angle = TURN * phases
        if self.beats == 2:  # a snap, then a rest
            angle = angle + 0.55 * np.sin(angle)
        thigh = pitch + 0.05 + vigour * self._swing * np.cos(angle + 0.7)
        shank = thigh - vigour * self._bend * ((1 + np.cos(angle + 2.3)) / 2) ** 1.6
        foot = shank + 0.3 + 0.25 * np.sin(angle)
        hip = pelvis + self._widths[1] * _rolled(RIGHT, roll) * SIDE[:, None]
        bones = _rolled(_direction(np.pi - np.stack([thigh, shank, foot]), -0.02 * SIDE), roll / 2)
        knee = hip + self._bones[3] * bones[0]
        ankle = knee + self._bones[4] * bones[1]
        return {"hip": hip, "knee": knee, "ankle": ankle, "toe": ankle + 0.115 * bones[2]}


def _arm_knots(rng: np.random.Generator) -> Floats:
    """The directions of upper arm, forearm and hand: [step, side, bone, axis]."""
    angles = np.radians(
        ARM[:, None] + rng.normal(0, 3, (12, 1, 4)) + rng.normal(0, 1.5, (12, 2, 4))
    )
    angles[1:4, :, ::2] += rng.uniform(-0.06, 0.14)  # how deep the arm glides
    angles[3:6, :, 2] -= rng.uniform(-0.1, 0.3)  # a dropped elbow
    angles[4:7, :, 1::2] *= rng.uniform(0.45, 1.2)  # a straight pull or a bent one
    upper, fore = (_direction(angles[..., i], angles[..., i + 1] * SIDE) for i in (0, 2))
    swung = _direction(np.radians(SWUNG[:, :1]), np.radians(SWUNG[:, 1:]) * SIDE)
    fore[8:] += rng.random() ** 2 * (swung - fore[8:])
    hand = fore.copy()
    hand[2:8] += rng.uniform(0.1, 0.5) * DOWN  # the palm keeps facing back
    return np.stack([upper, fore, hand], 2)


def _round_spline(knots: Floats, phases: Floats) -> Floats:
    """The closed Catmull-Rom curve through each side's knots."""
    whole, t = np.divmod(phases * len(knots), 1)
    a, b, c, d = knots[(whole.astype(int) + np.arange(-1, 3)[:, None, None]) % len(knots), [0, 1]]
    t = t[..., None, None]
    return np.asarray(
        b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
    )


def _vector(forward: ArrayLike, down: ArrayLike, right: ArrayLike) -> Floats:
    vector = np.empty((*np.broadcast(forward, down, right).shape, 3))
    vector[..., 0], vector[..., 1], vector[..., 2] = forward, down, right
    return vector


def _direction(sweep: ArrayLike, spread: ArrayLike) -> Floats:
    flat = np.cos(spread)
    return _vector(flat * np.cos(sweep), flat * np.sin(sweep), np.sin(spread))


def _rolled(vector: Floats, roll: Floats) -> Floats:
    """Turned about the long axis; a positive roll lowers the right side."""
    down, right, cos, sin = vector[..., 1], vector[..., 2], np.cos(roll), np.sin(roll)
    return _vector(vector[..., 0], down * cos + right * sin, right * cos - down * sin)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
