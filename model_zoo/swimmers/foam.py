"""Bubbles and splash: shed by hands, feet and mouth, and carried away by the flow."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from posefab.model_zoo.swimmers.camera import FRAME, Camera
from posefab.model_zoo.swimmers.crawl import Floats

STEP, STEPS = 0.04, 20  # seconds between puffs, and how many of them last
SOURCES = 5  # two hands, two feet, the mouth
SPECKS = 3  # single bubbles or drops round each puff


class Foam:
    """Each puff follows from the moment of its birth, so frames can be drawn in any order."""

    def __init__(self, rng: np.random.Generator, camera: Camera, flow: float) -> None:
        self._camera, self._flow = camera, flow  # body heights a second
        self._luck = rng.random((61, SOURCES, 1 + SPECKS, 5))
        self._amount = rng.uniform(0.35, 1.4) * rng.uniform(0.6, 1.2, 3)[[0, 0, 1, 1, 2]]
        self._stream = rng.random((int(400 * rng.random() ** 2), 5))

    @staticmethod
    def births(time: float) -> Floats:
        return np.asarray((np.floor(time / STEP) - np.arange(STEPS)) * STEP)

    def shed(self, time: float, pose: Mapping[str, Floats], arms: Floats) -> tuple[Floats, Floats]:
        """The puffs behind the swimmer and those in front, from the pose at their births."""
        births, arms = self.births(time), arms % 1
        luck = np.moveaxis(self._luck[np.rint(births / STEP).astype(int) % len(self._luck)], -1, 0)
        age = (time - births)[:, None, None]
        mouth = pose["neck"] + 0.06 * pose["face"] + [0.06, 0, 0]
        source = np.concatenate([pose["wrist"], pose["toe"], mouth], 1)
        hands = np.exp(-arms / 0.14) + 0.2 * (arms < 0.6) + 0.6 * (np.abs(arms - 0.66) < 0.05)
        feet = np.clip(1.15 - 4 * pose["toe"][..., 1], 0.3, 1)
        strength = (np.column_stack([hands, feet, np.full(STEPS, 0.3)]) * self._amount)[..., None]
        speck = np.arange(1 + SPECKS) > 0
        scatter = (0.025 + 0.13 * age) * (1 + speck)
        x = source[..., :1] - 0.7 * self._flow * age + scatter * (luck[0] - 0.5)
        depth = np.maximum(source[..., 1:2], 0)
        y = np.abs(depth + scatter * (luck[1] - 0.3) + (0.18 - 0.3 * age) * age * luck[2])
        thrown = (depth < 0.05) & (luck[2] < 0.4) & (age < 0.4)
        y = np.where(thrown, -(0.4 - age) * age * 4 * luck[1] * strength, y)
        z = source[..., 2:] + 0.2 * (luck[3] - 0.5)
        seen = self._camera.project(np.stack([x, y, z], -1))
        radius = np.where(speck, 0.003 + 0.004 * luck[4], (0.035 + 0.09 * age) * (0.5 + luck[4]))
        radius = radius * seen[..., 3] * np.where(thrown, 0.7, 1)
        opacity = np.minimum(strength * (1 + speck), 1) * (1 - age / (STEP * STEPS))
        table = np.stack([seen[..., 0], seen[..., 1], radius, opacity, 512 * luck[0]], -1)
        shown = (opacity > 0.06) & ~(thrown & (self._camera.glass_line < 0))
        return table[shown & (seen[..., 2] < 0)], table[shown & (seen[..., 2] >= 0)]

    def stream(self, time: float) -> Floats:
        """The bubbles that the channel's pump stirs in, swimmer or not."""
        camera, (x, y, size, opacity, speed) = self._camera, self._stream.T
        travel = camera.heading * self._flow * camera.height * time * (0.6 + 0.8 * speed)
        down = camera.water_line + y**2 * (FRAME[1] - camera.water_line)
        down += 4 * np.sin(5 * time + 40 * x)
        across = (x * FRAME[0] - travel) % FRAME[0]
        return np.column_stack([across, down, 1 + 2.5 * size**2, opacity, 512 * x])
