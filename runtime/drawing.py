"""A skeleton on a picture."""

from __future__ import annotations

import numpy as np

from posefab.runtime.joints import words
from posefab.runtime.manifest import PoseInfo
from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array

Colour = tuple[int, int, int]

# RGB. Orange and blue stay apart for colour-blind eyes, and the outline lifts both off water.
LEFT, RIGHT, MIDDLE, OUTLINE = (255, 140, 0), (0, 190, 255), (255, 255, 255), (0, 0, 0)
FRACTION_BITS = 4  # OpenCV draws between pixels in fixed point


def draw_pose(picture: Array, joints: Array, info: PoseInfo, width: int | None = None) -> None:
    """Draw joints [J, 2] on an RGB picture. A limb has the colour of its outer joint's side."""
    cv2 = opencv()
    points = [(round(x), round(y)) for x, y in (joints * 2**FRACTION_BITS).tolist()]
    width = width or _line_width(picture, joints)
    style = {"lineType": cv2.LINE_AA, "shift": FRACTION_BITS}
    for rim, colours in ((1, [OUTLINE] * len(points)), (0, map(side_colour, info.joints))):
        radius = round((0.8 * width + 0.7 + rim) * 2**FRACTION_BITS)
        for point, parent, colour in zip(points, info.parents, colours, strict=True):
            if parent >= 0:
                cv2.line(picture, points[parent], point, colour, width + 2 * rim, **style)
            cv2.circle(picture, point, radius, colour, cv2.FILLED, **style)


def side_colour(joint: str) -> Colour:
    """By the joint's name: left_knee, LeftKnee, l_knee, LKnee and knee.L are all on the left."""
    said = words(joint)
    return LEFT if "left" in said else RIGHT if "right" in said else MIDDLE


def _line_width(picture: Array, joints: Array) -> int:
    body = float(np.ptp(joints, axis=0).max())
    return max(2, round(max(body / 110, max(picture.shape) / 500)))
