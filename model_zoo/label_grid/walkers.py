"""Drawn people who stand, walk or run. Sports photographs hold few such plain gaits.

HOG sees mostly outlines, so rounded limbs in flat colours are enough. Lengths are in statures,
with x ahead, y up and z sideways.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from posefab.model_zoo.label_grid.players import Player
from posefab.model_zoo.people import Points, read_shrunk
from posefab.runtime.stream import Array

CANVAS = (160, 224)  # width, height
STATURE = 116  # pixels
MAX_SCENES = 300
_THIGH, _SHANK, _TORSO, _UPPER_ARM, _FOREARM = 0.24, 0.24, 0.295, 0.175, 0.2
_HEAD = 0.06  # its radius
_SUBPIXEL = 4  # bits
_RING = np.column_stack(
    [f(np.linspace(0, 2 * np.pi, 12, endpoint=False)) for f in (np.cos, np.sin)]
)


class Gait(NamedTuple):
    """In degrees."""

    swing: float  # of the hip, each way
    knee: float  # its most flexion
    elbow: float
    lean: float
    running: bool = False


class Limb(NamedTuple):
    """A shape round balls at `points`."""

    points: Points
    radii: Sequence[float]
    colour: Array


class Figure(NamedTuple):
    """Each part has a row for either side. The pelvis is the origin."""

    hips: Points
    knees: Points
    ankles: Points
    toes: Points
    shoulders: Points
    elbows: Points
    hands: Points
    head: Points


def walkers(count: int, empty: Sequence[Path], random: Any) -> Iterator[Player]:
    """Before the pictures of nobody, if there are any, and before smooth noise."""
    scenes = [_scene(path) for path in empty[:: 1 + len(empty) // MAX_SCENES]]
    scenes += [_clouds(random) for _ in range(8 + len(scenes) // 4)]
    for _ in range(count):
        yield _drawn(_seen(_posed(_gait(random), random), random), scenes, random)


def _gait(random: Any) -> Gait:
    kind, between = random.random(), random.uniform
    if kind < 0.1:
        return Gait(between(0, 8), between(0, 15), between(0, 70), between(-3, 8))
    if kind < 0.65:
        return Gait(between(14, 27), between(45, 68), between(5, 45), between(-3, 10))
    return Gait(between(18, 42), between(55, 105), between(45, 100), between(2, 22), True)


def _posed(gait: Gait, random: Any) -> Figure:
    """Phase 0 is the heel's strike, and the knee bends most at about three quarters."""
    phases, sides = random.uniform(0, 2 * np.pi) + np.array([0, np.pi]), np.array([-1, 1])
    jitter = random.normal(0, 8 if gait.running else 3.5, (6, 2))
    thigh = 0.3 * gait.swing + gait.swing * np.cos(phases + 0.4) + jitter[0]
    bend = gait.knee * np.exp((1.6 if gait.running else 3) * (np.cos(phases - 4.5) - 1))
    shank = thigh - np.abs(bend + (14 if gait.running else 4) + jitter[1])
    apart = sides * (random.exponential(7 if gait.running else 3) - 2) + jitter[2] / 2
    arm = -random.uniform(0.3, 1.2) * gait.swing * np.cos(phases) - 5 + 2 * jitter[3]
    out = sides * random.uniform(4, 25 if gait.running else 12)
    across = np.outer(sides, [0, 0, 1]) * random.uniform(0.85, 1.15)
    spine = -_down(-gait.lean, jitter[4, 0]) * _TORSO * random.uniform(0.94, 1.1)
    hips, shoulders = 0.048 * across, spine + 0.092 * across
    knees = hips + _THIGH * _down(thigh, apart)
    ankles = knees + _SHANK * _down(shank, apart)
    toes = ankles + 0.1 * _down(70 + shank * random.uniform(0.5, 1), 10 * sides)
    elbows = shoulders + _UPPER_ARM * _down(arm, out)
    hands = elbows + _FOREARM * _down(arm + gait.elbow + 3 * jitter[5], out / 3)
    head = spine + np.array([random.normal(0.02, 0.012), 0.115, 0])
    return Figure(hips, knees, ankles, toes, shoulders, elbows, hands, np.stack([head, spine]))


def _down(ahead: Any, aside: Any) -> Points:
    """Unit vectors that hang down, swung by so many degrees."""
    a, b = np.radians(ahead), np.radians(aside)
    return np.stack([np.sin(a) * np.cos(b), -np.cos(a) * np.cos(b), np.sin(b)], axis=-1)


def _seen(figure: Figure, random: Any) -> Figure:
    """In pixels, with the distance from the camera as the third number."""
    heading = random.uniform(0, 2 * np.pi) if random.random() < 0.75 else random.normal(0, 0.3)
    tilt = np.radians(min(random.exponential(12), 40))
    right, away = np.array(
        [[np.cos(heading), 0, np.sin(heading)], [-np.sin(heading), 0, np.cos(heading)]]
    )
    up = np.array([0, 1, 0])
    axes = right, -np.cos(tilt) * up - np.sin(tilt) * away, np.cos(tilt) * away - np.sin(tilt) * up
    return Figure(*(np.array(figure) @ np.transpose(axes) * STATURE + [*np.divide(CANVAS, 2), 0]))


def _limbs(figure: Figure, random: Any) -> Iterator[Limb]:
    colours = 255 * random.beta(0.5, 0.6, (6, 1)) * random.uniform(0.8, 1, (6, 3))
    shirt, trousers, skin, socks, shoes, hair = colours
    skin = 0.4 * skin + 80
    shorts, sleeves, coat = random.random(3) < (0.4, 0.6, 0.3)
    trousers = trousers * (1 if shorts else random.uniform(0.2, 1))
    for side, light in enumerate(random.uniform(0.75, 1.1, 2)):
        hip, knee, ankle, toe, shoulder, elbow, hand, _ = (part[side] for part in figure)
        cuff = 0.02 if shorts else random.uniform(0.022, 0.034)
        calf, hem = 0.7 * knee + 0.3 * ankle, 0.35 * hip + 0.65 * knee
        for points, radii, colour in (
            ((hip, knee), (0.05, 0.033), skin if shorts else trousers),
            ((hip, hem), (0.056, 0.046), trousers),
            ((knee, calf, ankle), (0.031, 0.034, cuff), socks if shorts else trousers),
            ((ankle, toe), (0.025, 0.016), shoes),
            ((shoulder, elbow), (0.034, 0.026), shirt),
            ((elbow, hand), (0.024, 0.017), shirt if sleeves else skin),
        ):
            yield Limb(np.array(points), radii, colour * light)
    waist = figure.hips + (figure.head[1] - figure.hips) * (-0.15 if coat else 0.2)
    chest = 0.75 * figure.shoulders + 0.25 * figure.hips
    trunk = np.vstack([waist, chest, figure.shoulders])
    yield Limb(trunk, [0.06 if coat else 0.053] * 2 + [0.06, 0.06, 0.034, 0.034], shirt)
    yield Limb(figure.head, (0.028, 0.028), skin)
    yield Limb(figure.head[:1] + np.array([[0, -1, 0], [0, 2, 0]]), (0.05, 0.046), skin)
    yield Limb(figure.head[:1] + np.array([0, -1.5, random.normal()]), (0.05,), 0.5 * hair)


def _drawn(figure: Figure, scenes: Sequence[Array], random: Any) -> Player:
    picture, build = _crop(scenes, random), random.uniform(0.85, 1.25) * STATURE
    contrast = random.uniform(0.15, 1)
    level = (1 - contrast) * random.uniform(70, 230)
    picture = cv2.convertScaleAbs(picture, alpha=contrast, beta=level)
    if random.random() < 0.5:
        _shadow(picture, figure, random)
    mask = np.zeros(picture.shape[:2], np.uint8)
    for limb in sorted(
        _limbs(figure, random), key=lambda limb: -limb.points[:, 2].sum() / len(limb.points)
    ):
        outline = limb.points[:, None, :2] + np.multiply.outer(limb.radii, _RING) * build
        hull = cv2.convexHull((outline.reshape(-1, 2) * 2**_SUBPIXEL).astype(np.int32))
        cv2.fillConvexPoly(picture, hull, limb.colour.tolist(), cv2.LINE_AA, _SUBPIXEL)
        cv2.fillConvexPoly(mask, hull, (1,), cv2.LINE_8, _SUBPIXEL)
    folds, share = _crop(scenes, random), random.uniform(0.05, 0.4)
    cloth = cv2.addWeighted(picture, 1 - share, folds, share, 0)
    cv2.copyTo(_hooped(cloth, random) if random.random() < 0.25 else cloth, mask, picture)
    pelvis, legs = figure.hips.mean(axis=0)[:2], np.vstack([figure.knees, figure.ankles])[:, :2]
    height = legs[2:, 1].max() - (figure.head[0, 1] - _HEAD * STATURE)
    return Player(np.asarray(picture, np.uint8), pelvis, legs, height, lean=0)


def _hooped(cloth: Array, random: Any) -> Array:
    """Stripes across the shirt or the socks."""
    top = CANVAS[1] // 2 + random.choice([-40, 25])
    rows = np.arange(top, top + random.integers(20, 40))
    rows = rows[rows // random.uniform(2, 5) % 2 == 0]
    cloth[rows] = 255 - cloth[rows]
    return cloth


def _shadow(picture: Array, figure: Figure, random: Any) -> None:
    foot = figure.ankles[figure.ankles[:, 1].argmax(), :2] + (random.normal(0, 12), 4)
    box = foot.tolist(), (random.uniform(20, 90), random.uniform(4, 12)), random.normal(0, 12)
    dark = picture[int(foot[1]), CANVAS[0] // 2] * random.uniform(0.4, 0.85)
    cv2.ellipse(picture, box, dark.tolist(), -1, cv2.LINE_AA)


def _crop(scenes: Sequence[Array], random: Any) -> Array:
    scene = scenes[random.integers(len(scenes))]
    x, y = random.integers(np.subtract(scene.shape[1::-1], CANVAS) + 1)
    return np.asarray(scene[y : y + CANVAS[1], x : x + CANVAS[0]])


def _scene(path: Path) -> Array:
    picture = read_shrunk(path, 640)
    below, right = np.maximum(np.subtract(CANVAS[::-1], picture.shape[:2]), 0)
    return np.pad(picture, ((0, below), (0, right), (0, 0)), "symmetric")


def _clouds(random: Any) -> Array:
    """Like a pitch or a pavement."""
    coarse = random.normal(random.uniform(60, 200), 15, (*random.integers(3, 40, 2), 1))
    smooth = cv2.resize(coarse, (max(CANVAS),) * 2, interpolation=cv2.INTER_CUBIC)
    grain = random.normal(0, random.uniform(1, 8), smooth.shape)
    return np.repeat(np.clip(smooth + grain, 0, 255).astype(np.uint8)[..., None], 3, axis=2)
