"""The pictures of a stroke report: the athlete, close up, with the joints drawn on."""

from __future__ import annotations

import base64
from collections import deque
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np

from posefab.runtime.drawing import draw_pose
from posefab.runtime.frames import Frame, Source
from posefab.runtime.kinematics.follower import Network
from posefab.runtime.kinematics.views import View
from posefab.runtime.manifest import PoseInfo
from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array

SIZE = 400, 260
RECENT_FRAMES, RECENT_SIDE = 250, 256  # 37 MB at 4:3


@dataclass(frozen=True, eq=False)
class Photo:
    """Every `thinned`-th pixel of a frame."""

    picture: Array
    thinned: int = 1


class Album(Protocol):
    @property
    def first(self) -> int:
        """The earliest frame that can be had."""
        ...

    def photos(self, frames: Collection[int]) -> dict[int, Photo]: ...


@dataclass(frozen=True)
class VideoPictures:
    video: Source
    first = 0

    def photos(self, frames: Collection[int]) -> dict[int, Photo]:
        with closing(iter(self.video)) as every:
            needed = islice(every, max(frames, default=-1) + 1)
            return {frame.index: Photo(frame.data) for frame in needed if frame.index in frames}


class RecentPictures:
    """A camera cannot be read again, so its last frames that show the athlete are kept, small."""

    def __init__(self) -> None:
        self._photos: deque[tuple[int, Photo]] = deque(maxlen=RECENT_FRAMES)

    def add(self, frame: Frame) -> None:
        step, (height, width, _) = -(-max(frame.data.shape) // RECENT_SIDE), frame.data.shape
        cv2, size = opencv(), (max(1, width // step), max(1, height // step))
        small = cv2.resize(frame.data, size, interpolation=cv2.INTER_NEAREST)
        self._photos.append((frame.index, Photo(small, step)))

    @property
    def first(self) -> int:
        return self._photos[0][0] if self._photos else 0

    def photos(self, frames: Collection[int]) -> dict[int, Photo]:
        return {index: photo for index, photo in self._photos if index in frames}


def close_up(photo: Photo, joints: Array, around: Array, network: Network) -> str:
    """A JPEG as a data address, of the box that holds the poses `around` [N, J, 2]."""
    joints, points = joints / photo.thinned, around.reshape(-1, 2) / photo.thinned
    low, high = points.min(axis=0), points.max(axis=0)
    whole = View.whole((photo.picture.shape[1], photo.picture.shape[0]), SIZE)
    zoom = float(np.min(SIZE / np.maximum(1.25 * (high - low), 16)))
    view = whole.moved((low + high) / 2, max(zoom / whole.zoom, 1))
    picture, cv2 = np.array(view.cut(photo.picture)), opencv()
    draw_pose(picture, view.to_frame(joints), PoseInfo("", network.joints, network.parents, 1, 0))
    jpeg = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 82])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
