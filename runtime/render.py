"""Results drawn into a video, a picture or a folder of pictures."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from posefab.errors import Failed, Refused
from posefab.runtime.decoding import Result
from posefab.runtime.drawing import draw_pose
from posefab.runtime.fitting import fit_picture, to_channels
from posefab.runtime.frames import Source
from posefab.runtime.inputs import NamedSamples
from posefab.runtime.manifest import Manifest, PoseInfo
from posefab.runtime.opencv import opencv, opencv_name
from posefab.runtime.samples import Samples
from posefab.runtime.stream import Array
from posefab.runtime.writers import WriterFactory, check_not_folder

STILLS_FPS = 2.0
FASTEST_FPS = 600.0  # MPEG-4 counts at most 65,535 ticks a second
CHOICES = "Render to an .mp4, to a folder, or (for one picture) to a .png or .jpg."


# Makes a result's picture, fitted to (height, width) if that is given.
Draw = Callable[[Result, tuple[int, int] | None], Array]


def render_writer(path: Path, manifest: Manifest, source: Source) -> WriterFactory:
    """The writer of a bundle's poses."""
    if manifest.pose is None:
        raise Refused("The model finds no poses to draw.", "Leave out --render.")
    if isinstance(source, Samples | NamedSamples):
        raise Refused(f"{source.path} holds no pictures to draw on.", "Leave out --render.")
    info = manifest.pose
    # Stills differ in size, so a video shows them as the core saw them.
    size = None if source.fps else manifest.inputs.ports[0].shape[:2]
    return drawing_writer(
        path,
        lambda result, to: draw(result, info, to),
        source.count,
        source.fps or STILLS_FPS,
        size,
    )


def drawing_writer(
    path: Path, drawn: Draw, count: int | None, fps: float, size: tuple[int, int] | None = None
) -> WriterFactory:
    """The writer of `count` frames for the ending of `path`. No ending means a folder."""
    ending = path.suffix.lower()
    if ending == ".mp4":
        return partial(VideoWriter, drawn, size, fps)
    if path.is_dir() or not (ending or path.exists()):
        return partial(FolderWriter, drawn)
    if ending in (".png", ".jpg", ".jpeg") and count == 1:
        return partial(PictureWriter, drawn)
    raise Refused(f"This source cannot be rendered to {path}.", CHOICES)


def draw(result: Result, info: PoseInfo, size: tuple[int, int] | None = None) -> Array:
    """A copy of the result's RGB picture with its poses, fitted to (height, width) if given."""
    fitted, placement = fit_picture(result.frame.data, *(size or result.frame.data.shape[:2]))
    picture = fitted.copy()
    for pose in reversed(result.poses):  # the best on top
        draw_pose(picture, placement.to_frame(np.array(list(pose.joints.values()))), info)
    return picture


class VideoWriter:
    """MPEG-4 Part 2, which every build of OpenCV can write."""

    def __init__(
        self, drawn: Draw, size: tuple[int, int] | None, fps: float, path: Path, scratch: Path
    ) -> None:
        check_not_folder(path)
        self._drawn, self._size, self._fps = drawn, size, round(min(fps, FASTEST_FPS), 2)
        self._path, self._staged = path, scratch / "staged.mp4"
        self._video: Any = None

    def write(self, result: Result) -> None:
        self._size = self._size or (result.frame.data.shape[0], result.frame.data.shape[1])
        picture = self._drawn(result, self._size)
        even = np.pad(picture, [(0, self._size[0] % 2), (0, self._size[1] % 2), (0, 0)], "edge")
        if self._video is None:
            self._video = self._open(even.shape[1], even.shape[0])
        self._video.write(to_channels(even, 3, "bgr"))

    def close(self, keep: bool) -> None:
        if self._video is not None:
            self._video.release()
            if keep:
                self._staged.replace(self._path)

    def _open(self, width: int, height: int) -> Any:
        cv2 = opencv()
        name, codec = opencv_name(self._staged), cv2.VideoWriter.fourcc(*"mp4v")
        video = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, self._fps, (width, height))
        if not video.isOpened():
            raise Failed(
                f"OpenCV cannot write {self._path} at {width}x{height}.", "Render to a folder."
            )
        return video


class PictureWriter:
    def __init__(self, drawn: Draw, path: Path, scratch: Path) -> None:
        self._drawn, self._path, self._staged = drawn, path, scratch / f"staged{path.suffix}"

    def write(self, result: Result) -> None:
        _save(self._drawn(result, None), self._staged)

    def close(self, keep: bool) -> None:
        if keep and self._staged.exists():
            self._staged.replace(self._path)


class FolderWriter:
    """Adds a picture a frame, such as 000012-swim.jpg, and leaves the folder's other files."""

    def __init__(self, drawn: Draw, path: Path, scratch: Path) -> None:
        self._drawn, self._path, self._scratch = drawn, path, scratch

    def write(self, result: Result) -> None:
        name = f"{result.frame.index:06d}-{Path(result.frame.source).stem[:60]}.jpg"
        _save(self._drawn(result, None), self._scratch / name)

    def close(self, keep: bool) -> None:
        for picture in self._scratch.glob("*.jpg") if keep else ():
            self._path.mkdir(exist_ok=True)
            shutil.move(picture, self._path / picture.name)


def _save(picture: Array, path: Path) -> None:
    _, encoded = opencv().imencode(path.suffix.lower(), to_channels(picture, 3, "bgr"))
    partly = path.with_name("partly")
    partly.write_bytes(encoded.tobytes())
    partly.replace(path)
