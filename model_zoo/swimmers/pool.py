"""The empty pool: water, tiles, markings, lane ropes, and the hall above the glass."""

from __future__ import annotations

import colorsys
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import ArrayLike

from posefab.model_zoo.swimmers import paint
from posefab.model_zoo.swimmers.camera import FRAME, Camera
from posefab.model_zoo.swimmers.crawl import Floats

WIDTH, HEIGHT = FRAME
FLOATS = np.array([(30, 40, 130), (200, 35, 45), (240, 210, 50), (30, 130, 70), (25, 25, 50)])


def colour(hue: float, saturation: float, value: float) -> Floats:
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, 255 * value))


class Pool:
    """All that stands still, as a table of boxes, and how the water disturbs each row of it."""

    def __init__(self, rng: np.random.Generator, camera: Camera) -> None:
        between = rng.uniform
        self.water = colour(between(0.46, 0.62), between(0.3, 0.95), between(0.45, 0.92))
        self.tint = 1 - between(0.05, 0.5) * (1 - self.water / self.water.max())
        self._rng, self._camera = rng, camera
        self._far = camera.water_line + between(10, 60 if camera.glass_line > 0 else 130)
        self._floor = self._far + between(90, 300)
        self._boxes = np.vstack([*self._walls(), *self._fittings(), *self._ropes(), *self._hall()])
        self._glow = (between(0.8, 1.2, (3, 4, 1)) * between(0.94, 1.06, (3, 4, 3))).astype("f4")
        self._ripples = between(1, 5), between(0.015, 0.08), between(0, 0.3), between(0, 512)

    def backdrop(self, shrink: int) -> paint.Canvas:
        size = WIDTH // shrink, HEIGHT // shrink
        canvas = np.zeros((size[1], size[0], 3), np.float32)
        paint.boxes(canvas, self._boxes, shrink)
        canvas *= cv2.resize(self._glow, size)
        return canvas

    def rows(self, shrink: int) -> Floats:
        """What `paint.ripple` takes."""
        y = (np.arange(HEIGHT // shrink) + 0.5) * shrink
        bend, glitter, caustics, start = self._ripples
        wet, surface = y > self._camera.glass_line, y < self._far
        range_ = 1 / (np.abs(y - (self._far + self._floor) / 2) + 60)
        on_wall = ~surface & (y < self._floor)
        return np.column_stack(
            [
                np.where(on_wall, 0.5, 90 * range_),
                start + np.where(on_wall, 0.3 * y, 90_000 * range_),
                np.where(surface, bend, 0.2) * wet,
                glitter * surface * wet,
                caustics * np.where(on_wall, 0.3, 1) * wet,
            ]
        )

    def _seen(self, paint_colour: ArrayLike, haze: float) -> Floats:
        return np.asarray((1 - haze) * self.tint * np.asarray(paint_colour) + haze * self.water)

    def _walls(self) -> Iterator[Floats]:
        between, water, far, floor = self._rng.uniform, self.water, self._far, self._floor
        yield _boxes(0, 0, WIDTH, far + 3, self._seen(between(90, 255), between(0.6, 1)))
        yield _boxes(0, far, WIDTH, floor - far + 3, water * between(0.7, 1, 3) ** 0.5, 1)
        yield _boxes(0, floor, WIDTH, HEIGHT, self._seen(between(120, 255), between(0.5, 1)) * 1.1)
        tile, grout, dark = between(14, 70), between(0, 0.5) ** 1.5, water * between(0.2, 0.7)
        across = np.arange(-WIDTH, 2 * WIDTH, tile) + between(0, tile)
        yield _boxes(across, far, 1.5, floor - far, dark, grout)
        yield _boxes(0, np.arange(far, floor, tile * between(0.5, 1)), WIDTH, 1.5, dark, grout)
        yield _boxes(across, floor, 2, HEIGHT, dark, grout, (across - WIDTH / 2) / between(90, 300))
        lanes = np.arange(1, 7) ** 2 * between(5, 16)
        yield _boxes(0, floor + lanes, WIDTH, 2 + lanes / 14, 0.5 * dark, between(0, 0.9))

    def _fittings(self) -> Iterator[Floats]:
        """Marks, rails and windows, which a network must learn not to take for limbs."""
        between, count = self._rng.uniform, self._rng.integers(9)
        sizes = np.exp(between(1.5, [3.5, 5.8], (count, 2)))
        width, height = self._rng.permuted(sizes, axis=1).T
        colours = self._seen(between(0, 255, (count, 1)) * between(0.6, 1.2, (count, 3)), 0.35)
        left, top = between(-50, WIDTH, count), between(self._far - 30, HEIGHT - 100, count)
        slant = between(-1, 1, count) * (between(size=count) < 0.3)
        yield _boxes(left, top, width, height, colours, between(0.3, 0.9, count), slant)
        marks, side = np.arange(between(-60, 0), WIDTH, between(30, 140)), between(6, 18)
        level = between(self._far, self._floor)
        yield _boxes(marks, level, side, side, 0.3 * self.water, max(between(-0.8, 0.8), 0))

    def _ropes(self) -> Iterator[Floats]:
        line, rng = self._camera.water_line, self._rng
        count, floats = rng.integers(4), FLOATS[rng.integers(len(FLOATS))]
        for share in (0.95, 0.65, 0.25)[3 - count :]:
            size = (1.15 - share) * rng.uniform(18, 34)
            yield self._rope(line + share * (self._far - line), size, floats, 0.35 + 0.4 * share)
        if self._camera.glass_line < 0 and rng.random() < 0.7:
            yield self._rope(line - rng.uniform(60, 130), rng.uniform(28, 56), floats, 0.15)

    def _rope(self, y: float, size: float, floats: Floats, haze: float) -> Floats:
        between, pitch = self._rng.uniform, max(0.3 * size, 5)
        left = np.arange(0, WIDTH, pitch)
        white = (left / size / between(2.5, 6) + between(0, 2)) % 2 < 1
        colours = np.where(white[:, None], 255, floats) * between(0.8, 1.15, (len(left), 1))
        tall = size * between(0.8, 1.1, len(left))
        return _boxes(left, y - tall / 2, 0.8 * pitch, tall, self._seen(colours, haze))

    def _hall(self) -> Iterator[Floats]:
        between, glass, count = self._rng.uniform, self._camera.glass_line, 14
        if glass < 0:
            return
        wall = colour(between(0, 1), between(0, 0.35), between(0.15, 0.9))
        yield _boxes(0, 0, WIDTH, glass, wall + between(0, 0.6) * (self.water - wall))
        top, (width, height) = between(-40, glass, count), np.exp(between(1.5, 5.7, (2, count)))
        colours = between(10, 255, (count, 1)) * between(0.7, 1.15, (count, 3))
        left, height = between(-80, WIDTH, count), np.minimum(height, glass - top)
        yield _boxes(left, top, width, height, colours, between(0.1, 0.8, count))
        yield _boxes(0, glass - 2, WIDTH, between(2, 7), self._seen(between(0, 255), 0.3), 0.8)


def _boxes(
    left: ArrayLike, top: ArrayLike, width: ArrayLike, height: ArrayLike,
    colours: ArrayLike, opacity: ArrayLike = 1, slant: ArrayLike = 0,
) -> Floats:  # fmt: skip
    columns = left, top, width, height, slant, opacity
    table = np.empty((np.broadcast(*columns).size, 9))
    for index, column in enumerate(columns):
        table[:, index] = column
    table[:, 6:] = colours
    return table
