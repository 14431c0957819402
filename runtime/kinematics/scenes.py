"""What joints cannot tell: where the scene changes, and where only the camera moves."""

from __future__ import annotations

from collections import deque

import numpy as np

from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array

THUMBNAIL = 48  # pixels a side, to find cuts
SIDE = 96  # and to follow the camera
MOST_LEFT = 0.35  # of the change round the athlete, once the camera's move is undone


class Cuts:
    """Says whether a picture differs far more from the last one than those before it did."""

    def __init__(self) -> None:
        self._last: Array | None = None
        self._changes: deque[float] = deque(maxlen=12)

    def __call__(self, picture: Array) -> bool:
        rows, columns = (np.linspace(0, n - 1, THUMBNAIL).astype(int) for n in picture.shape[:2])
        last, self._last = self._last, picture[rows[:, None], columns].astype(np.int16)
        if last is None:
            return False
        change = float(np.abs(self._last - last).mean())
        limit = 2 * max(self._changes) + 2 if len(self._changes) >= 3 else change
        self._changes.append(min(change, limit))  # a cut must not hide the next one
        return change > limit


def is_camera_move(earlier: Array, later: Array, joints: Array) -> bool:
    """Whether moving the whole picture explains what changed round the joints of the later one."""
    cv2, before, after = opencv(), _grey(earlier), _grey(later)
    start, steps = np.eye(2, 3, dtype=np.float32), (cv2.TERM_CRITERIA_COUNT, 5, 0)
    try:
        _, move = cv2.findTransformECC(after, before, start, cv2.MOTION_AFFINE, steps, None, 1)
    except cv2.error:  # no move makes them alike
        return False
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    undone = cv2.warpAffine(before, move, (SIDE, SIDE), None, flags, cv2.BORDER_REPLICATE)
    points = joints * SIDE / later.shape[1::-1]
    corners = np.array([points.min(axis=0) - 2, points.max(axis=0) + 3]).clip(3, SIDE - 3)
    (left, top), (right, bottom) = corners.astype(int)
    change, rest = (np.abs(after - x)[top:bottom, left:right].sum() for x in (before, undone))
    return bool(rest < MOST_LEFT * change)


def _grey(picture: Array) -> Array:
    cv2 = opencv()
    small = cv2.resize(picture, (2 * SIDE, 2 * SIDE), interpolation=cv2.INTER_LINEAR)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(cv2.pyrDown(grey), (5, 5), 1))
