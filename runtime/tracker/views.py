"""Small pictures of a player, cut from a frame at any place and scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class View:
    """A grid of pixels centred on (x, y) of a frame, each `step` of the frame's pixels wide."""

    x: float
    y: float
    step: float
    size: Size

    @property
    def corner(self) -> tuple[float, float]:
        """Where the centre of its first pixel lies in the frame."""
        width, height = self.size
        return self.x - self.step * (width - 1) / 2, self.y - self.step * (height - 1) / 2

    def inside(self, frame: Array) -> tuple[slice, slice]:
        """The rows and columns that show the frame, and not its mirror image."""
        (left, top), (height, width) = self.corner, frame.shape[:2]
        return self._span(top, height), self._span(left, width)

    def sample(self, frame: Array) -> Array:
        """Bilinear samples. The frame is mirrored at its edges, since streaks look like limbs."""
        cv2, (left, top) = opencv(), self.corner
        matrix = np.array([[self.step, 0, left], [0, self.step, top]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        # Up to a pixel outside, the two borders agree to a grey level, and the mirror is slow.
        right, bottom = 2 * self.x - left, 2 * self.y - top
        is_within = min(left, top, frame.shape[1] - 1 - right, len(frame) - 1 - bottom) >= -1
        border = cv2.BORDER_REPLICATE if is_within else cv2.BORDER_REFLECT
        picture: Array = cv2.warpAffine(frame, matrix, self.size, flags=flags, borderMode=border)
        return picture

    def _span(self, first: float, side: int) -> slice:
        start, stop = ((edge - 0.5 - first) / self.step + 1 for edge in (0, side))
        return slice(max(0, int(start)), max(0, int(stop)))


class Surroundings:
    """The part of a frame under a view, grey and averaged down, so that crops do not alias."""

    def __init__(self, frame: Array, view: View) -> None:
        cv2, (left, top) = opencv(), view.corner
        self._factor = factor = max(1, min(int(view.step + 0.4), *frame.shape[:2]))
        rows = _blocks(top, 2 * view.y - top, frame.shape[0], factor)
        columns = _blocks(left, 2 * view.x - left, frame.shape[1], factor)
        self._left, self._top = columns.start, rows.start
        self._grey = cv2.cvtColor(frame[rows, columns], cv2.COLOR_RGB2GRAY)
        if factor > 1:
            size = self._grey.shape[1] // factor, self._grey.shape[0] // factor
            self._grey = cv2.resize(self._grey, size, interpolation=cv2.INTER_AREA)

    def crop(self, view: View) -> Array:
        x = (view.x - self._left + 0.5) / self._factor - 0.5
        y = (view.y - self._top + 0.5) / self._factor - 0.5
        return View(x, y, view.step / self._factor, view.size).sample(self._grey)


def _blocks(first: float, last: float, side: int, factor: int) -> slice:
    """Whole blocks of `factor` pixels within a side: at least one, and all from first to last."""
    start = min(max(0, int(first) - factor), side - factor)
    blocks = min(max(1, (int(last) - start) // factor + 2), (side - start) // factor)
    return slice(start, start + blocks * factor)
