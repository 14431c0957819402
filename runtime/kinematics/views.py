"""The part of a picture that the network is shown."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class View:
    """A window on a picture, centred on (x, y), that fills a frame when enlarged by `zoom`."""

    picture: Size
    frame: Size
    zoom: float
    x: float
    y: float

    @classmethod
    def whole(cls, picture: Size, frame: Size) -> View:
        zoom = min(frame[0] / picture[0], frame[1] / picture[1])
        return cls(picture, frame, zoom, picture[0] / 2, picture[1] / 2)

    @property
    def size(self) -> Array:
        """In the picture's pixels."""
        return np.asarray(np.divide(self.frame, self.zoom))

    @property
    def centre(self) -> Array:
        return np.array([self.x, self.y])

    def moved(self, centre: Array, factor: float = 1.0) -> View:
        """Zoomed by a factor, and as near to a centre as shows most of the picture."""
        slack = np.maximum(np.array(self.picture) - self.size / factor, 0) / 2
        middle = np.array(self.picture) / 2
        x, y = np.clip(centre, middle - slack, middle + slack).tolist()
        return View(self.picture, self.frame, self.zoom * factor, x, y)

    def tiles(self, factor: float) -> list[View]:
        """Closer views that cover the picture, and overlap."""
        size = self.size / factor
        counts = (1 + max(0, math.ceil(n - 0.15)) for n in (self.picture - size) / (0.65 * size))
        xs, ys = (
            np.linspace(own / 2, side - own / 2, count) if count > 1 else [side / 2]
            for own, side, count in zip(size, self.picture, counts, strict=True)
        )
        return [self.moved(np.array([x, y]), factor) for y in ys for x in xs]

    def cut(self, picture: Array) -> Array:
        """The frame, which is black beyond the picture's edges."""
        low, high, corner, size = self._layout()
        part = picture[low[1] : high[1], low[0] : high[0]]
        if part.shape[1::-1] != tuple(size):
            cv2 = opencv()
            method = cv2.INTER_AREA if self.zoom < 0.5 else cv2.INTER_LINEAR
            part = cv2.resize(part, tuple(size.tolist()), interpolation=method)
        if tuple(size) == self.frame:
            return part
        frame = np.zeros((self.frame[1], self.frame[0], 3), np.uint8)
        frame[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]] = part
        return frame

    def to_picture(self, points: Array) -> Array:
        low, high, corner, size = self._layout()
        return np.asarray((points + 0.5 - corner) * (high - low) / size + low - 0.5)

    def to_frame(self, points: Array) -> Array:
        low, high, corner, size = self._layout()
        return np.asarray((points + 0.5 - low) * size / (high - low) + corner - 0.5)

    def _layout(self) -> tuple[Array, Array, Array, Array]:
        """The corners of the part that is shown, and its corner and size in the frame."""
        picture = np.array(self.picture)
        low = np.clip(np.rint(self.centre - self.size / 2), 0, picture - 1).astype(int)
        high = np.clip(low + np.rint(self.size), low + 1, picture).astype(int)
        size = np.clip(np.rint((high - low) * self.zoom), 1, self.frame).astype(int)
        return low, high, (self.frame - size) // 2, size
