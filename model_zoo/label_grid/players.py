"""Labelled people as the label-grid network sees them: grey windows centred on the pelvis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from posefab.errors import Refused
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.people import Picture, Points, read_picture, rearranged, resized
from posefab.runtime.joints import find
from posefab.runtime.label_grid import FILL, PELVIS, WINDOW
from posefab.runtime.stream import Array

LEGS = ("left_knee", "right_knee", "left_ankle", "right_ankle")
_NEEDED = (*LEGS, "left_hip", "right_hip", "left_shoulder", "right_shoulder")
_HEAD_OVER_TORSO = 1.58  # how far the head's top lies above the pelvis, where it has no label
_KEPT_HEIGHT = 128  # pixels: no window shows a player larger
_KEPT_REACH = np.array([0.9, 1.2])  # of the picture round the pelvis, in heights
_LEAST_HEIGHT = 32
_FAR_AWAY = 0.4  # the share of training windows that are blurred
MAX_LEAN = 30  # degrees
# In heights, from the pelvis of an upright player: the lower ankle, both knees, and every joint.
LEG_DROP, LEAST_KNEE_DROP, MOST_REACH = (0.41, 0.58), 0.08, 0.4
LONGEST_THIGH = 0.33


@dataclass(frozen=True)
class View:
    """How a player lies in a window. `shift` is from the window's centre to the pelvis."""

    fill: float = FILL
    shift: tuple[float, float] = (0.0, 0.0)
    mirrored: bool = False
    turn: float = 0.0  # radians
    widen: float = 1.0

    @classmethod
    def drawn(cls, fill: float, shift: Points, mirrored: bool, random: Any) -> View:
        """With a slight random turn and change of build."""
        turn, widen = random.normal(0, 0.04), random.uniform(0.85, 1.1)
        return cls(fill, (shift[0], shift[1]), mirrored, turn, widen)


@dataclass(frozen=True, eq=False)
class Player:
    """`legs` are both knees, then both ankles. `height` is from head top to lower ankle."""

    picture: Picture
    pelvis: Points
    legs: Points
    height: float
    lean: float  # degrees

    @property
    def is_upright(self) -> bool:
        across, down = ((self.legs - self.pelvis) / self.height).T
        stands = LEG_DROP[0] < down[2:].max() < LEG_DROP[1] and down.min() > LEAST_KNEE_DROP
        crouches = np.hypot(across[:2], down[:2]).max() > LONGEST_THIGH
        return bool(
            stands and not crouches and self.lean < MAX_LEAN and np.abs(across).max() < MOST_REACH
        )

    def window(self, view: View, size: tuple[int, int] = WINDOW) -> Array:
        """In colour. Another size adds the same margin on opposite sides.

        The picture is mirrored at its edges, since streaks would betray where a tight crop ends.
        """
        matrix = self._matrix(view)
        matrix[:, 2] += np.subtract(size, WINDOW) / 2
        return cv2.warpAffine(self.picture, matrix, size, borderMode=cv2.BORDER_REFLECT)

    def joints(self, view: View) -> Points:
        """[4, 2] in the window, in the order of `runtime.label_grid.JOINTS`."""
        matrix = self._matrix(view)
        return by_picture_side(self.legs @ matrix[:, :2].T + matrix[:, 2])

    def _matrix(self, view: View) -> Points:
        cos, sin = np.cos(view.turn), np.sin(view.turn)
        across = -view.widen if view.mirrored else view.widen
        linear = np.array([[cos, -sin], [sin, cos]]) * [across, 1]
        linear *= view.fill * WINDOW[1] / self.height
        return np.column_stack([linear, np.add(PELVIS, view.shift) - linear @ self.pelvis])


def by_picture_side(legs: Points) -> Points:
    """Of two knees and two feet, the one further left in the picture comes first."""
    pairs = legs.reshape(2, 2, 2)
    return np.take_along_axis(pairs, pairs[..., :1].argsort(axis=1), axis=1).reshape(4, 2)


def grey(picture: Array) -> Array:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)


def varied(window: Array, random: Any) -> Array:
    """In grey, as if in other colours and light, and at times from further away."""
    weights = random.dirichlet([1.5, 3, 1]) * random.uniform(0.5, 1.1)
    picture = cv2.transform(window, weights[None])
    if random.random() < _FAR_AWAY:
        return cv2.GaussianBlur(picture, (7, 7), random.uniform(0.6, 1.6))
    return picture


def players_of(dataset: Dataset, upright: bool = False, most: int | None = None) -> list[Player]:
    """Everybody with labelled legs and torso whose head is above their feet, or just the upright.

    Of more than `most`, an evenly spaced choice is read.
    """
    places = find((*_NEEDED, "head_top"), dataset.body.joints)
    if missing := [name for name, place in zip(_NEEDED, places, strict=False) if place < 0]:
        raise Refused(
            f"{dataset.source} does not label {', '.join(missing)}.",
            "label-grid needs both shoulders, hips, knees and ankles. Joints are matched by name.",
        )
    measured = ((p.path, _measured(rearranged(p.joints, places))) for p in dataset.people)
    found = [(path, p) for path, p in measured if p and (p.is_upright or not upright)]
    if most is not None and len(found) > most:
        found = [found[i * len(found) // most] for i in range(most)]
    return [_with_picture(player, read_picture(path)) for path, player in found]


def windows(players: Sequence[Player], views: Sequence[View]) -> tuple[Array, Points]:
    """Grey windows [N, 128, 64], and their joints [N, 4, 2]."""
    pairs = list(zip(players, views, strict=True))
    pictures = [grey(player.window(view)) for player, view in pairs]
    return np.stack(pictures), np.stack([player.joints(view) for player, view in pairs])


def _measured(joints: Points) -> Player | None:
    """A player who has no picture yet."""
    if not np.isfinite(joints[:-1]).all():
        return None
    pelvis = joints[4:6].mean(axis=0)
    across, up = pelvis - joints[6:8].mean(axis=0)
    top = joints[-1, 1] if np.isfinite(joints[-1, 1]) else pelvis[1] - _HEAD_OVER_TORSO * up
    height, lean = joints[2:4, 1].max() - top, np.degrees(np.arctan2(abs(across), up))
    blank = np.empty((0, 0, 3), np.uint8)
    return Player(blank, pelvis, joints[:4], height, lean) if height >= _LEAST_HEIGHT else None


def _with_picture(player: Player, picture: Picture) -> Player:
    """Keeps only what windows can show, no larger than they show it."""
    size, reach = np.array(picture.shape[1::-1]), _KEPT_REACH * player.height
    low = np.clip(player.pelvis - reach, 0, size - 1).astype(int)
    high = np.clip(player.pelvis + reach, low + 1, size).astype(int)
    scale = min(1, _KEPT_HEIGHT / player.height)
    wanted = np.maximum(np.rint((high - low) * scale), 1).astype(int)
    part, gains = picture[low[1] : high[1], low[0] : high[0]], wanted / (high - low)
    pelvis, legs = ((points - low + 0.5) * gains - 0.5 for points in (player.pelvis, player.legs))
    return Player(resized(part, *wanted), pelvis, legs, player.height * scale, player.lean)
