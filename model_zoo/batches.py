"""Augmented training crops. A batch depends on the seed and the step alone."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from posefab.model_zoo.people import Body, Person, Picture, Points, cutout, read_shrunk
from posefab.model_zoo.pose_edge import STRIDE

CROP = 176
SLIM = 128  # the shorter side of a slim crop
SHIFT = 0.14  # of a crop's side
USUAL_ZOOM, ZOOM = 0.93, 0.28  # smaller people are harder, so there are more of them
TILT = 0.3  # radians, as a standard deviation
FULL_TURN_SHARE = 0.15
REACH = 200  # no crop sees further than this from a person's centre
EMPTY_SHARE = 1 / 16
NOISE_SHARE = 0.1  # of the empty crops
BLURRED_SHARE = 0.08
EMPTY_SIDE = 1600  # a larger picture of nobody is shrunk to this
CACHED_PICTURES, CACHED_BACKGROUNDS = 24_000, 1200
NOWHERE = -1e3  # where the joints of an empty picture are


class Batch(NamedTuple):
    crops: Tensor  # [B, H, W, 3], bytes
    cells: Tensor  # [B, J, 2], in map cells; NaN where unlabelled

    @property
    def pixels(self) -> Tensor:
        """As the networks take them: [B, 3, H, W], 0 to 255."""
        return self.crops.permute(0, 3, 1, 2).float()

    @property
    def is_empty(self) -> Tensor:
        """Which crops show nobody."""
        return (self.cells < NOWHERE / 8).flatten(1).any(1)


class Batches:
    """Draws crops from groups of people and from pictures of nobody.

    A group is drawn in proportion to the square root of its size, so that a large one does
    not drown a small one.
    """

    def __init__(
        self, body: Body, groups: Sequence[Sequence[Person]], empty: Sequence[Path], seed: int
    ) -> None:
        self.body, self.groups, self.empty, self.seed = body, groups, empty, seed
        self._mirrored = body.mirrored
        self._cutout = functools.lru_cache(CACHED_PICTURES)(cutout)
        self._background = functools.lru_cache(CACHED_BACKGROUNDS)(read_shrunk)

    def decode(self) -> None:
        """Reads now the pictures that will stay in memory."""
        people = list(itertools.chain(*self.groups))[:CACHED_PICTURES]
        backgrounds = self.empty[:CACHED_BACKGROUNDS]
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._cutout, people, itertools.repeat(REACH)))
            list(pool.map(self._background, backgrounds, itertools.repeat(EMPTY_SIDE)))

    def draw(
        self, step: int, size: int, strength: float = 1.0, evenly: bool = False, slim: bool = False
    ) -> Batch:
        """`strength` scales the turns and the zoom. `evenly` draws every group equally often.

        A `slim` batch saves work: its people all stand or all lie, as its first one does.
        """
        rng = np.random.default_rng([self.seed, step])
        weights = [1 if evenly else math.sqrt(len(group)) for group in self.groups]
        views = self._views(rng, strength, weights)
        first = next(views)
        shape = (CROP, CROP) if not slim else (CROP, SLIM) if first.is_wide else (SLIM, CROP)
        alike = (view for view in views if not slim or view.is_wide == first.is_wide)
        chosen = [first, *itertools.islice(alike, size - 1)]
        pictures, joints = zip(*(view.crop(shape, rng) for view in chosen), strict=True)
        cells = (np.stack(joints) + 0.5) / STRIDE - 0.5
        return Batch(torch.from_numpy(np.stack(pictures)), torch.from_numpy(cells).float())

    def _views(
        self, rng: np.random.Generator, strength: float, weights: Sequence[float]
    ) -> Iterator[_View]:
        *bounds, total = itertools.accumulate(weights)
        while True:
            linear = _turn(rng, strength)
            if self.empty and rng.random() < EMPTY_SHARE:
                yield self._nobody(linear, rng)
                continue
            group = self.groups[bisect.bisect(bounds, total * rng.random())]
            picture, joints = self._cutout(group[int(rng.integers(len(group)))], REACH)
            turned = joints @ linear.T
            low, high = np.fmin.reduce(turned), np.fmax.reduce(turned)
            if cv2.determinant(linear) < 0:
                turned = turned[self._mirrored]
            width, height = high - low
            yield _View(picture, linear, (low + high) / 2, turned, width >= height)

    def _nobody(self, linear: Points, rng: np.random.Generator) -> _View:
        picture = self._background(self.empty[int(rng.integers(len(self.empty)))], EMPTY_SIDE)
        if rng.random() < NOISE_SHARE:  # a covered lens or a broken link
            picture = rng.integers(0, rng.integers(16, 257), (CROP, CROP, 3), np.uint8)
        middle = linear @ (rng.random(2) * picture.shape[1::-1])
        joints = np.full((len(self.body.joints), 2), NOWHERE) + middle
        return _View(picture, linear, middle, joints, rng.random() < 0.5)


@dataclass(frozen=True)
class _View:
    """A picture and how to turn it. `middle` and `joints` are turned already."""

    picture: Picture
    linear: Points
    middle: Points
    joints: Points
    is_wide: bool

    def crop(self, size: tuple[int, int], rng: np.random.Generator) -> tuple[Picture, Points]:
        shift = np.multiply(size, 0.5 + rng.uniform(-SHIFT, SHIFT, 2)) - self.middle
        # Black is what the fabric pads with; a drawn-out edge stands for a filled frame.
        border = cv2.BORDER_CONSTANT if rng.random() < 0.6 else cv2.BORDER_REPLICATE
        tinted = cv2.transform(self.picture, _colours(rng))
        crop = cv2.warpAffine(
            tinted, np.column_stack([self.linear, shift]), size, borderMode=border
        )
        if rng.random() < BLURRED_SHARE:
            crop = cv2.GaussianBlur(crop, (5, 5), rng.uniform(0.5, 1.3))
        return np.asarray(crop, np.uint8), self.joints + shift


def _turn(rng: np.random.Generator, strength: float) -> Points:
    """A random 2x2 map that mirrors, turns and zooms."""
    is_full_turn = rng.random() < FULL_TURN_SHARE * strength
    angle = rng.uniform(-np.pi, np.pi) if is_full_turn else rng.normal(0, TILT * strength)
    zoom = USUAL_ZOOM * (1 + ZOOM * strength * rng.uniform(-1, 1))
    side = 1 if rng.random() < 0.5 else -1
    cos, sin = zoom * math.cos(angle), zoom * math.sin(angle)
    return np.array([[side * cos, -sin], [side * sin, cos]])


def _colours(rng: np.random.Generator) -> Points:
    """A random 3x4 colour map. One in five has a strong cast, as under water."""
    saturation, contrast = rng.uniform(0.4, 1.3), rng.uniform(0.6, 1.25)
    cast = np.exp(rng.normal(0, 0.35 if rng.random() < 0.2 else 0.06, 3))
    mix = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    lift = np.full(3, 110 * (1 - contrast) + rng.normal(0, 15))
    return np.asarray(np.column_stack([mix, lift]) * (cast / cast.mean())[:, None])
