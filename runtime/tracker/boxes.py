"""The boxes in which a user points out players."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from posefab.errors import Refused

LEAST_HEIGHT = 16
MOST_PLAYERS = 256
FORM = "Give X,Y,W,H in the source's pixels: the top-left corner, the width and the height."


class Box(NamedTuple):
    """A player from head to foot: the top-left corner and the size, in pixels."""

    x: float
    y: float
    width: float
    height: float

    @property
    def place(self) -> tuple[float, float, float]:
        """Its middle, which is about where the pelvis is, and its height."""
        return self.x + self.width / 2, self.y + self.height / 2, self.height

    def __str__(self) -> str:
        return ",".join(f"{number:g}" for number in self)


def as_boxes(given: Sequence[Sequence[float]]) -> list[Box]:
    if not 1 <= len(given) <= MOST_PLAYERS:
        raise Refused(f"There are {len(given)} boxes.", f"Give 1 to {MOST_PLAYERS}, one a player.")
    boxes = [_as_box(numbers) for numbers in given]
    if twice := [box for n, box in enumerate(boxes) if box in boxes[:n]]:
        raise Refused(f"The box {twice[0]} is given twice.", "Give each player one box.")
    return boxes


def check_inside(box: Box, width: int, height: int) -> None:
    """A player may be cut by the frame's edge, but most of the box must show."""
    across = min(box.x + box.width, width) - max(box.x, 0)
    down = min(box.y + box.height, height) - max(box.y, 0)
    if min(across, down) <= 0 or 2 * across * down <= box.width * box.height:
        where = "outside" if min(across, down) <= 0 else "half or more outside"
        raise Refused(f"The box {box} is {where} the {width}x{height} frame.", FORM)


def _as_box(numbers: Sequence[float]) -> Box:
    try:
        box = Box(*map(float, numbers))
    except (TypeError, ValueError):
        raise Refused(f"The box {numbers!r} is not four numbers.", FORM) from None
    if not all(map(math.isfinite, box)) or min(box.width, box.height) <= 0:
        raise Refused(f"The box {box} has no proper size or place.", FORM)
    if box.height < LEAST_HEIGHT:
        raise Refused(f"The box {box} is under {LEAST_HEIGHT} pixels high.", FORM)
    if box.width > 2 * box.height:  # as when it is given as two corners
        raise Refused(f"The box {box} is too wide for an upright player.", FORM)
    return box
