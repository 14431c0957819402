"""A tracked player as it is reported: in a .jsonl, and drawn."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from posefab.runtime.decoding import Pose, Result
from posefab.runtime.drawing import MIDDLE, OUTLINE, draw_pose
from posefab.runtime.fitting import fit_picture
from posefab.runtime.label_grid import JOINTS
from posefab.runtime.manifest import PoseInfo
from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array
from posefab.runtime.writers import frame_record

_LEGS = PoseInfo("", (*JOINTS, "pelvis"), (4, 4, 0, 1, -1), stride=1, threshold=0.0)
_HIDDEN = (255, 225, 0)


@dataclass(frozen=True)
class Player(Pose):
    """`id` counts the first boxes from 0, and `height` is from head to foot, in pixels.

    A hidden player coasts: the pelvis is a prediction, and the legs and score are the last seen.
    """

    id: int
    state: Literal["tracked", "hidden"]
    pelvis: tuple[float, float]
    height: float

    def record(self) -> dict[str, object]:
        pelvis = [round(self.pelvis[0], 2), round(self.pelvis[1], 2)]
        about = {"state": self.state, "pelvis": pelvis, "height": round(self.height, 2)}
        return {"id": self.id, **about, **super().record()}


def team_record(size: int, result: Result) -> dict[str, object]:
    """The usual line, and the ids of those among `size` players who are lost."""
    present = {player.id for player in _players(result)}
    return frame_record(result) | {"lost": [n for n in range(size) if n not in present]}


def draw_players(result: Result, size: tuple[int, int] | None) -> Array:
    """A copy of the picture, with each player's id, and legs or else a ring where they coast."""
    cv2 = opencv()
    fitted, placement = fit_picture(result.frame.data, *(size or result.frame.data.shape[:2]))
    picture = fitted.copy()
    for player in reversed(_players(result)):
        (x, y), hidden = player.pelvis, player.state == "hidden"
        points = placement.to_frame(
            np.array([*player.joints.values(), (x, y), (x, y - 0.6 * player.height)])
        )
        height = float(points[4, 1] - points[5, 1]) / 0.6
        width, colour = max(1, round(height / 70)), _HIDDEN if hidden else MIDDLE
        if hidden:
            centre = tuple(points[4].round().astype(int).tolist())
            cv2.circle(picture, centre, round(height / 5), colour, width, cv2.LINE_AA)
        else:
            draw_pose(picture, points[:5], _LEGS, width)
        _write(picture, str(player.id), points[5], colour)
    return picture


def _write(picture: Array, text: str, foot: Array, colour: tuple[int, int, int]) -> None:
    cv2, scale = opencv(), max(0.45, max(picture.shape) / 3000)
    font, width = cv2.FONT_HERSHEY_SIMPLEX, max(1, round(2 * scale))
    corner = round(foot[0] - cv2.getTextSize(text, font, scale, width)[0][0] / 2), round(foot[1])
    for ink, rim in ((OUTLINE, 2), (colour, 0)):
        cv2.putText(picture, text, corner, font, scale, ink, width + rim, cv2.LINE_AA)


def _players(result: Result) -> list[Player]:
    return cast(list[Player], result.poses)
