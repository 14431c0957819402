"""Made-up joint tracks of cyclic movements, with the slips that a pose network makes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from posefab.model_zoo.people import LSP_BODY
from posefab.runtime.joints import pairs
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.kinematics.signals import TURN, low_pass
from posefab.runtime.stream import Array

NAMES = LSP_BODY.joints
LENGTH = 150  # pixels
SIDE = np.array([-1.0, 1.0])  # left, right
ALTERNATE, TOGETHER = np.array([0, np.pi]), np.zeros(2)
DOWN = np.pi / 2

Random = np.random.Generator
Move = Callable[[Array, Random], Array]  # from angles [T, 1] round the cycle to joints [T, 14]


def figure(
    arms: tuple[Array, Array],
    legs: tuple[Array, Array],
    pelvis: Array | complex = 0,
    lean: Array | float = 0.0,
    width: Array | float = 0.02,
) -> Array:
    """Joints as complex numbers, from the angle of each bone [T, 2] in the picture."""
    up = -1j * np.exp(1j * lean)
    neck = pelvis + 0.33 * up
    shoulder, hip = neck + 0.11 * SIDE * width * 1j * up, pelvis + 0.07 * SIDE * width * 1j * up
    elbow, knee = shoulder + 0.17 * np.exp(1j * arms[0]), hip + 0.25 * np.exp(1j * legs[0])
    wrist, ankle = elbow + 0.15 * np.exp(1j * arms[1]), knee + 0.25 * np.exp(1j * legs[1])
    parts = {"shoulder": shoulder, "hip": hip, "elbow": elbow, "knee": knee, "wrist": wrist}
    parts |= {"ankle": ankle, "neck": neck, "head_top": neck + 0.15 * up}
    whole = dict(zip(parts, np.broadcast_arrays(*parts.values()), strict=True))
    bare = (name.removeprefix("left_").removeprefix("right_") for name in NAMES)
    return np.stack([whole[b][:, int("right" in n)] for b, n in zip(bare, NAMES, strict=True)], 1)


def walking(angle: Array, rng: Random) -> Array:
    """From the side; at its most vigorous, running."""
    own, vigour = angle + ALTERNATE, rng.uniform(0.8, 1.8)
    thigh, arm = DOWN - 0.35 * vigour * np.sin(own), DOWN + 0.3 * vigour * np.sin(own)
    shank = thigh + 0.2 * vigour * (1 + np.cos(own + 0.5)) ** 2
    bounce = 0.012j * vigour**2 * np.cos(2 * angle)
    return figure((arm, arm - vigour + 0.5), (thigh, shank), bounce, width=rng.uniform(0, 0.4))


def cycling(angle: Array, rng: Random) -> Array:
    pedal = 0.12 + 0.37j + rng.uniform(0.08, 0.1) * np.exp(1j * (angle + ALTERNATE))
    bend = np.arccos(np.abs(pedal) / 0.5)
    legs = np.angle(pedal) - bend, np.angle(pedal) + bend
    return figure((np.ones(2), np.ones(2) / 2), legs, lean=0.9, width=rng.uniform(0, 0.3))


def skipping(angle: Array, rng: Random) -> Array:
    own, width = angle + TOGETHER, float(rng.choice([0.2, 1.0]))
    bend, out = 0.12 * (1 + np.cos(own)), SIDE if width == 1 else 1
    arms = DOWN - out * (0.3 + 0.1 * np.sin(own)), DOWN - out * (1 + 0.3 * np.sin(own))
    bounce = 1j * rng.uniform(0.025, 0.07) * np.cos(angle)
    return figure(arms, (DOWN - out * bend, DOWN + out * bend), bounce, width=width)


def star_jumps(angle: Array, rng: Random) -> Array:
    """From the front. Hands and feet meet, as a walker's seem to from the side."""
    out = SIDE * (1 - np.cos(angle)) / 2
    arm, leg = DOWN - 0.1 * SIDE - rng.uniform(2.4, 3.2) * out, DOWN + 0.12 * SIDE - 0.5 * out
    return figure((arm, arm), (leg, leg), 0.025j * np.cos(2 * angle), width=1)


def squats(angle: Array, rng: Random) -> Array:
    bend = rng.uniform(0.3, 0.6) * (1 - np.cos(angle))
    legs = DOWN - bend + TOGETHER, DOWN + bend + TOGETHER
    arm = DOWN - bend + 0.05 * SIDE
    return figure((arm, arm), legs, -0.5j * np.cos(bend), bend / 2, rng.uniform(0, 0.5))


def curls(angle: Array, rng: Random) -> Array:
    """From the front, each arm in turn."""
    fore = DOWN - SIDE * rng.uniform(1, 1.4) * (1 - np.cos(angle + ALTERNATE))
    return figure((DOWN - 0.2 * SIDE, fore), (DOWN + TOGETHER, DOWN + TOGETHER), width=1)


def waving(angle: Array, rng: Random) -> Array:
    """One arm only."""
    arm = np.hstack([np.full_like(angle, DOWN), -0.6 + rng.uniform(0.3, 0.6) * np.sin(angle)])
    width = float(rng.choice([0.3, 1]))
    return figure((arm, arm), (DOWN + TOGETHER, DOWN + TOGETHER), width=width)


def butterfly(angle: Array, rng: Random) -> Array:
    arm = angle - 0.6 * np.sin(angle) + rng.normal(0, 0.06, 2)
    thigh = np.pi + 0.15 * np.sin(2 * angle + TOGETHER)
    legs = thigh, thigh + 0.3 * np.cos(2 * angle) + 0.3
    return figure((arm, arm + 0.3), legs, 0.03j * np.sin(angle), DOWN + 0.1 * np.cos(angle), 0.1)


def crawl(angle: Array, rng: Random) -> Array:
    own = angle + ALTERNATE
    arm, kick = own - rng.uniform(0.2, 0.9) * np.sin(own), rng.choice([1, 3]) * angle + ALTERNATE
    thigh = np.pi + 0.13 * np.sin(kick)
    legs = thigh, thigh + 0.2 * np.sin(kick - 1) + 0.2
    return figure((arm, arm + 0.5 * np.sin(own)), legs, lean=DOWN, width=0.4 * np.sin(angle))


def one_arm_seen(angle: Array, rng: Random) -> Array:
    """Crawl under water, where the network gives both arms to the one that is deeper."""
    joints = crawl(angle, rng)
    arms = np.array([pair for pair in pairs(NAMES) if NAMES[pair[0]].endswith(("wrist", "elbow"))])
    deeper = joints[:, arms].imag.sum(axis=1).argmax(axis=1)
    joints[:, arms] = np.take_along_axis(joints, arms.T[deeper], axis=1)[..., None]
    return joints


def head_on(angle: Array, rng: Random) -> Array:
    """Crawl from ahead and above, where each arm keeps to its side."""
    own = angle + ALTERNATE
    arm = DOWN - SIDE * (1.5 + rng.uniform(1, 1.4) * np.cos(own))
    legs = DOWN + 0.05 * np.sin(3 * own)
    return figure((arm, arm - SIDE * 0.6 * np.sin(own)), (legs, legs), width=1)


# Each with its slowest and fastest rate, in cycles a minute.
MOVES: dict[str, tuple[Move, float, float]] = {
    "crawl": (crawl, 25, 60),
    "crawl, head on": (head_on, 25, 60),
    "crawl, one arm seen": (one_arm_seen, 25, 60),
    "butterfly": (butterfly, 35, 60),
    "walking": (walking, 45, 95),
    "cycling": (cycling, 55, 110),
    "skipping": (skipping, 90, 170),
    "star jumps": (star_jumps, 40, 70),
    "squats": (squats, 15, 45),
    "curls": (curls, 15, 45),
    "waving": (waving, 40, 120),
}


def wander(rng: Random, times: Array, seconds: float, columns: int = 1) -> Array:
    """Smooth noise [T, columns] that forgets itself in about so many seconds."""
    noise = low_pass(rng.normal(size=(len(times), columns)), times, seconds)
    return np.asarray((noise - noise.mean(axis=0)) / (noise.std(axis=0) + 1e-9))


def cyclic(name: str, seed: int, cycles: float = 8, fps: float = 25) -> tuple[Array, float]:
    """Exact joints [T, 14, 2], and their mean rate, which drifts by some 4%."""
    rng, (move, slowest, fastest) = np.random.default_rng(seed), MOVES[name]
    rate = rng.uniform(slowest, fastest) / 60
    times = np.arange(round(cycles / rate * fps)) / fps
    phase = rng.random() + np.cumsum(rate * (1 + 0.04 * wander(rng, times, 4 / rate))) / fps
    points = move(TURN * phase[:, None], rng) + 0.03 * wander(rng, times, 3, 2) @ [[1], [0.5j]]
    return _pixels(points), 60 * float(np.ptp(phase) / times[-1])


def fidgeting(seed: int, seconds: float = 10, fps: float = 25) -> Array:
    """Somebody who moves, much or little and in few or many ways, but not in cycles."""
    rng, times = np.random.default_rng(seed), np.arange(round(seconds * fps)) / fps
    ways = int(rng.integers(1, 7))
    mix = rng.normal(size=(ways, 10)) * rng.uniform(0, 0.6) / np.sqrt(ways)
    a, b, c, d, e = np.split(wander(rng, times, rng.uniform(0.3, 2), ways) @ mix, 5, axis=1)
    arms, legs = (DOWN + a, DOWN + a + b), (DOWN + c / 3, DOWN + d / 3)
    return _pixels(figure(arms, legs, e @ [[0.2], [0.05j]], width=rng.random()))


def as_detected(joints: Array, seed: int, fps: float = 25, slips: float = 1.0) -> Motion:
    """With noise, cells of 4 pixels, stray and merged limbs, lost frames, and sides swapped in
    one of four ways: never, for a while, at random, or always to put the left in front."""
    rng, joints = np.random.default_rng([seed, 1]), joints.copy()
    times, way = np.arange(len(joints)) / fps, seed % 4

    def spells(share: float, seconds: float) -> Array:
        level = wander(rng, times, seconds)[:, 0]
        return np.asarray(level > np.quantile(level, 1 - share * slips))

    for limb in (("wrist", "elbow"), ("ankle", "knee")):
        left, right = np.array([p for p in pairs(NAMES) if NAMES[p[0]].endswith(limb)]).T
        behind = (joints[:, left, 0] < joints[:, right, 0]).all(axis=1)
        swapped = (spells(0, 1), spells(0.3, 0.5), spells(0.5, 0.01), behind)[way][:, None, None]
        one, other = joints[:, left], joints[:, right]
        joints[:, left] = np.where(swapped, other, one)
        joints[:, right] = np.where(swapped ^ spells(0.12, 0.1)[:, None, None], one, other)
        for side in (left, right):
            strays = rng.normal(0, 0.15 * LENGTH, (len(joints), 1, 2))
            joints[:, side] += spells(0.06, 0.1)[:, None, None] * strays
    joints = 4 * np.rint((joints + rng.normal(0, 1.5 * slips, joints.shape)) / 4)
    joints[spells(0.06, 0.2)] = np.nan
    return Motion.of(NAMES, joints, fps)


def _pixels(points: Array) -> Array:
    return np.asarray(LENGTH * np.stack([points.real, points.imag], axis=-1) + 200)
