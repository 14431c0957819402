"""Flesh, suit, cap and goggles on the moving skeleton, as the cones that `paint.solids` takes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from posefab.model_zoo.swimmers.camera import Camera
from posefab.model_zoo.swimmers.crawl import Floats
from posefab.model_zoo.swimmers.pool import colour

SKINS = np.array([(250, 214, 184), (232, 180, 140), (196, 140, 100), (104, 68, 50)])
# Each bone's radius in body heights, at shares of its length.
LIMBS = {
    ("shoulder", "elbow"): ((0, 0.034), (0.45, 0.029), (1, 0.021)),
    ("elbow", "wrist"): ((0, 0.021), (0.28, 0.0235), (1, 0.0135)),
    ("wrist", "finger"): ((0, 0.0135), (0.4, 0.018), (0.95, 0.008)),
    ("knee", "ankle"): ((0, 0.029), (0.3, 0.033), (0.75, 0.02), (1, 0.017)),
    ("ankle", "toe"): ((0, 0.021), (0.6, 0.016), (1, 0.009)),
}
PARTS = (
    *("neck", "head_top", "face", "belly"),
    *("shoulder", "elbow", "wrist", "finger", "hip", "knee", "ankle", "toe"),
)
UNCUT = 9.0

Cone = tuple[Floats, float, Floats, float, float, Floats, Floats]


class Physique:
    """One swimmer's looks. The ends of each cone are weighted sums of the pose's points."""

    def __init__(self, rng: np.random.Generator, tint: Floats) -> None:
        between = rng.uniform
        tone = 3 * rng.random() ** 1.6
        skin = [np.interp(tone, range(4), channel) for channel in SKINS.T] * between(0.95, 1.05, 3)
        self._skin = np.append(skin * tint, between(0.015, 0.05))
        self._suit = np.append(_cloth(rng) * tint, max(between(-0.8, 0.45), 0.03))
        self._cap = np.append(_cloth(rng, dark=0.4) * tint, between(0, 0.12))
        self._goggles = np.append(_cloth(rng) * tint / 2, 0)
        self._one_piece, self._open_back = rng.random() < 0.5, rng.random() < 0.6
        self._leg_cut = rng.choice([0.03, 0.25, 0.85]) + between(-0.05, 0.08)
        self._girth = between(0.88, 1.16) * between(0.93, 1.07, 4)
        self._shutter = between(0.1, 0.7)
        cones = [*self._head(), *self._side(0), *self._side(1)]
        start, first, end, last, cut, *colours = map(np.array, zip(*cones, strict=True))
        self._weights, self._radii = np.stack([start, end], 1), np.column_stack([first, last])
        self._looks = np.column_stack([cut, *colours])

    def cones(self, pose: Mapping[str, Floats], camera: Camera) -> Floats:
        """The far ones first. The pose's first time is now, and its second a frame earlier."""
        points = np.concatenate([pose[part][:2] for part in PARTS], 1)
        now, before = camera.project(np.einsum("cep,tpa->tcea", self._weights, points))
        blur = self._shutter * np.abs(now - before)[..., :2].mean((1, 2))
        now[..., 3] *= self._radii
        table = np.column_stack([now.reshape(-1, 8), blur, self._looks])
        return np.asarray(table[np.argsort(now[..., 2].sum(1))])

    def _head(self) -> Iterator[Cone]:
        neck, top, face = _point("neck"), _point("head_top"), _point("face")
        skin, cap, goggles, up = self._skin, self._cap, self._goggles, top - neck
        crown, brow = neck + 0.66 * up, neck + 0.6 * up + 0.034 * face
        yield neck - 0.2 * up, 0.036, neck + 0.35 * up, 0.03, UNCUT, skin, skin
        yield neck + 0.5 * up - 0.01 * face, 0.046, crown, 0.053, UNCUT, cap, cap
        yield neck + 0.22 * up + 0.034 * face, 0.022, brow - 0.018 * face, 0.044, UNCUT, skin, skin
        yield neck + 0.4 * up + 0.061 * face, 0.008, brow, 0.014, UNCUT, skin, skin
        yield brow + 0.016 * face, 0.016, brow - 0.006 * face, 0.026, UNCUT, goggles, goggles

    def _side(self, side: int) -> Iterator[Cone]:
        yield from self._trunk(side)
        skin, hip, knee = self._skin, _point("hip", side), _point("knee", side)
        thick, middle = self._girth[1], 0.55 * hip + 0.45 * knee
        yield hip, 0.05 * thick, middle, 0.045 * thick, self._leg_cut / 0.45, self._suit, skin
        cut = (self._leg_cut - 0.45) / 0.55 if self._leg_cut > 0.45 else -UNCUT
        yield middle, 0.045 * thick, knee, 0.029 * thick, cut, self._suit, skin
        for (first, last), outline in LIMBS.items():
            start, end = _point(first, side), _point(last, side)
            girth = self._girth[1 if last in ("ankle", "toe") else 0]
            rings = [(start + share * (end - start), girth * radius) for share, radius in outline]
            for ring, following in pairwise(rings):
                yield *ring, *following, UNCUT, skin, skin

    def _trunk(self, side: int) -> Iterator[Cone]:
        """Half of the trunk: two halves make a section that is wider than it is deep."""
        skin, suit, belly, neck = self._skin, self._suit, _point("belly"), _point("neck")
        shoulder, hip = _point("shoulder", side), _point("hip", side)
        pelvis = (_point("hip", 0) + _point("hip", 1)) / 2
        chest = 0.4 * shoulder + 0.38 * neck + 0.22 * pelvis + 0.008 * belly
        waist = 0.06 * shoulder + 0.24 * neck + 0.3 * hip + 0.4 * pelvis + 0.006 * belly
        seat = 0.75 * hip + 0.25 * pelvis - 0.008 * belly
        deep, slim, top = 0.061 * self._girth[2], 0.05 * self._girth[3], skin
        if self._one_piece:
            top = skin if self._open_back else suit
            front = 0.02 * belly
            yield chest + front, 0.85 * deep, waist + front / 2, 0.95 * slim, -0.2, skin, suit
            yield shoulder * 0.6 + neck * 0.4, 0.035, chest, 0.8 * deep, 0.1, skin, suit
        yield neck, 0.03, shoulder, 0.034 * self._girth[0], UNCUT, skin, skin
        yield shoulder, 0.032, chest, 0.9 * deep, UNCUT, skin, skin
        yield chest, deep, waist, slim, -0.1, skin, top
        yield waist, slim, seat, 0.055 * self._girth[1], 0.1 if self._one_piece else 0.35, top, suit


def _point(part: str, side: int = 0) -> Floats:
    """The weights that pick one point. The first four parts have no sides."""
    index, weights = PARTS.index(part), np.zeros(2 * len(PARTS) - 4)
    weights[index if index < 4 else 2 * index - 4 + side] = 1
    return weights


def _cloth(rng: np.random.Generator, dark: float = 0.6) -> Floats:
    if rng.random() < dark:
        return colour(rng.uniform(0.55, 0.8), rng.uniform(0, 0.8), rng.uniform(0.06, 0.35))
    return colour(rng.random(), min(rng.uniform(-0.1, 1.3) ** 2, 1), rng.uniform(0.5, 1))
