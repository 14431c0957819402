"""One swimmer in one pool: the frames, and the truth about them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from posefab.model_zoo.people import LSP_BODY, Picture, Points
from posefab.model_zoo.swimmers import paint
from posefab.model_zoo.swimmers.body import Physique
from posefab.model_zoo.swimmers.camera import FRAME, Camera
from posefab.model_zoo.swimmers.crawl import TURN, Crawl, Floats
from posefab.model_zoo.swimmers.foam import Foam
from posefab.model_zoo.swimmers.pool import Pool

FPS = 50
SIDES = ("right", "left")
# A key pose is the upper arm passing this angle in the picture: 0 ahead, 90 down, 180 behind.
KEY_ANGLES = {"catch": 35, "pull": 90, "push": 160, "recovery": 270}
STILL_SHRINK = 3
SUBMERGED_STILLS = 0.3
FINE = 8  # samples a frame, in the search for key frames and kicks


class Clip:
    """The seed fixes swimmer, style, pool and light. Nothing is drawn until a frame is asked for.

    An `empty` clip has no swimmer. A `submerged` one is filmed from inside a pool, where the
    surface hides all that is above it.
    """

    def __init__(
        self, seed: int, seconds: float = 8, *, empty: bool = False, submerged: bool = False
    ) -> None:
        rng = np.random.default_rng(seed)
        between = rng.uniform
        self.seed, self.empty, self._count = seed, empty, round(seconds * FPS)
        self._camera, self._crawl = Camera(rng, submerged), Crawl(rng)
        self.water_line, self.heading = self._camera.water_line, self._camera.heading
        self.flow_speed = float(np.clip(self._crawl.rate * between(1.7, 2.2), 1, 1.75))  # m/s
        self._pool = Pool(rng, self._camera)
        self._physique = Physique(rng, self._pool.tint)
        self._foam = Foam(rng, self._camera, self.flow_speed / between(1.62, 1.92))
        sun = np.array([between(-0.4, 0.4), -1, between(0.2, 1.3)])
        # Ambient light, gloss and caustics on the skin; haze, and its growth with distance.
        self._light = (*sun / np.linalg.norm(sun), *between([0.35, 0, 0], [0.7, 60, 0.45]))
        self._haze = between(0.1, 0.4), between(0.7, 1.6) / self._camera.height
        # The swell, the mirror's strength, what shows through it, and its squash.
        self._surface = between([1.5, 0.45, 0.1, 0.9], [5, 0.95, 0.6, 1.6])
        self._surface[2] *= not submerged
        self._white = 255 * self._pool.tint ** between(0.5, 1.5) * between(0.8, 1)
        self._blur, self._grain, self._gain = between([0.5, 1, 0.8], [1.7, 6, 1.15])
        self._backdrops: dict[int, tuple[paint.Canvas, Floats]] = {}

    def __len__(self) -> int:
        return self._count

    def frame(self, index: float, shrink: int = 1) -> Picture:
        """RGB, 720x576, or drawn `shrink` times smaller."""
        time, texture = index / FPS, paint.noise()
        travel = self.heading * 110 * self.flow_speed * time
        if shrink not in self._backdrops:
            self._backdrops[shrink] = self._pool.backdrop(shrink), self._pool.rows(shrink)
        backdrop, rows = self._backdrops[shrink]
        canvas = np.empty_like(backdrop)
        paint.ripple(canvas, backdrop, rows, texture, travel, shrink)
        if not self.empty:
            self._draw_swimmer(canvas, time, travel, shrink)
        paint.puffs(canvas, self._foam.stream(time), self._white, texture, shrink)
        return self._filmed(canvas, int(index), shrink)

    def joints(self, index: float | Floats) -> Points:
        """LSP's 14 joints, hidden or not: [14, 2], or [N, 14, 2] for N frames. NaN if empty."""
        pose = self._crawl.pose(np.atleast_1d(index) / FPS)
        points = np.stack([_joint(pose, name) for name in LSP_BODY.joints], 1)
        joints = self._camera.project(points)[..., :2].reshape(*np.shape(index), -1, 2)
        return joints * np.nan if self.empty else joints

    @property
    def beats(self) -> int:
        """Kicks in one cycle."""
        return 0 if self.empty else self._crawl.beats

    @property
    def cycles_per_minute(self) -> float:
        """The mean over the clip. A cycle is a stroke of each arm."""
        seconds = len(self) / FPS
        first, last = self._crawl.cycles([0, seconds])
        return 0.0 if self.empty else float(60 * (last - first) / seconds)

    @property
    def kicks_per_minute(self) -> float:
        return self.beats * self.cycles_per_minute

    @cached_property
    def key_frames(self) -> dict[str, list[float]]:
        """The fractional frames of each key pose, by names such as "left_catch"."""
        frames, found = np.arange((len(self) - 1) * FINE + 1) / FINE, {}
        for side in SIDES:
            x, y = self._limb(frames, f"{side}_shoulder", f"{side}_elbow").T
            turns = np.unwrap(np.arctan2(y, self.heading * x)) / TURN
            for name, angle in KEY_ANGLES.items():
                found[f"{side}_{name}"] = _passes(turns - angle / 360, frames)
        return found

    @cached_property
    def kicks(self) -> list[float]:
        """The fractional frames at which a downbeat ends, with the ankle lowest below its hip."""
        frames, found = np.arange(-2 * FPS * FINE, (len(self) + 2 * FPS) * FINE) / FINE, []
        for side, beats in zip(SIDES, np.rint(self._crawl.leg_phases(frames / FPS)).T, strict=True):
            depth = self._limb(frames, f"{side}_hip", f"{side}_ankle")[:, 1]
            each = np.split(np.arange(len(frames)), np.flatnonzero(np.diff(beats)) + 1)
            found += [float(frames[beat[depth[beat].argmax()]]) for beat in each]
        return [] if self.empty else sorted(f for f in found if 0 <= f <= len(self) - 1)

    def _limb(self, frames: Floats, start: str, end: str) -> Points:
        joints, place = self.joints(frames), LSP_BODY.joints.index
        return np.asarray(joints[:, place(end)] - joints[:, place(start)])

    def _draw_swimmer(self, canvas: paint.Canvas, time: float, travel: float, shrink: int) -> None:
        births, texture, pool = Foam.births(time), paint.noise(), self._pool
        pose = self._crawl.pose(np.concatenate([[time, time - 1 / FPS], births]))
        earlier = {part: points[2:] for part, points in pose.items()}
        behind, in_front = self._foam.shed(time, earlier, self._crawl.arm_phases(births))
        cones = self._physique.cones(pose, self._camera)
        bottom = int(cones[:, [1, 5]].max() + 40) // shrink
        layer = np.zeros((min(bottom, len(canvas)), canvas.shape[1], 5), np.float32)
        layer[..., 4] = -1000
        light = np.array([*self._light, travel, *self._haze, self._camera.glass_line])
        surface = np.array([self.water_line, self._camera.glass_line, *self._surface, travel])
        paint.solids(layer, cones, light, pool.water, texture, shrink)
        paint.puffs(canvas, behind, self._white, texture, shrink)
        paint.immerse(canvas, layer, surface, 1 / pool.tint, texture, shrink)
        paint.puffs(canvas, in_front, self._white, texture, shrink)

    def _filmed(self, canvas: paint.Canvas, index: int, shrink: int) -> Picture:
        """Exposure, the lens's blur and the sensor's noise."""
        sharp = cv2.convertScaleAbs(canvas, alpha=self._gain)
        # A small drawing samples its textures at points, which an average would have softened.
        soft = cv2.GaussianBlur(sharp, (5, 5), np.hypot(self._blur, 0.5 * (shrink - 1)) / shrink)
        start = (self.seed * 7919 + index * 104_729) % 2**16
        grain = _grain()[start : start + soft.size].reshape(soft.shape)
        spread = self._grain / shrink / 32
        return np.asarray(cv2.addWeighted(soft, 1, grain, spread, -128 * spread), np.uint8)


def still(seed: int, *, empty: bool = False) -> tuple[Picture, Points]:
    """One moment as the network sees it, 240x192, and the joints in those pixels."""
    moment, view = np.random.default_rng([seed, 1]).random(2)
    clip = Clip(seed, empty=empty, submerged=view < SUBMERGED_STILLS)
    index = moment * len(clip)
    return clip.frame(index, STILL_SHRINK), (clip.joints(index) + 0.5) / STILL_SHRINK - 0.5


def _joint(pose: Mapping[str, Floats], name: str) -> Floats:
    side, _, part = name.partition("_")
    return pose[part][:, SIDES.index(side)] if side in SIDES else pose[name][:, 0]


def _passes(turns: Floats, frames: Floats) -> list[float]:
    """The frames at which a rising count passes a whole number."""
    if np.isnan(turns).any():
        return []
    whole = np.arange(np.ceil(turns[0]), turns[-1])
    return [float(frame) for frame in np.interp(whole, np.maximum.accumulate(turns), frames)]


@cache
def _grain() -> NDArray[np.uint8]:
    values = np.random.default_rng(0).normal(128, 32, 3 * FRAME[0] * FRAME[1] + 2**16)
    return values.clip(0, 255).astype(np.uint8)
