"""Recorded video, of which every frame is read."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from posefab.errors import Failed, Refused
from posefab.runtime.frames import Frame, Frames
from posefab.runtime.opencv import opencv, opencv_name
from posefab.runtime.stream import Array

Opener = Callable[[], AbstractContextManager[Any]]  # of a cv2.VideoCapture

# A list, because FFmpeg would also play text files and follow playlists.
VIDEO_ENDINGS = frozenset(
    ".3gp .asf .avi .dv .flv .gif .h264 .h265 .hevc .m2ts .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .vob .webm .wmv .y4m".split()  # noqa: E501, SIM905
)
USUAL_FPS = 25.0
_STRIP_BYTES = 2**18
REENCODE = "Copy it again, or re-encode it with ffmpeg."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Video:
    """A file, or a URL or pipeline that has an end. `where` names it in messages."""

    where: str
    open: Opener
    count: int | None
    fps: float
    files: tuple[Path, ...] = ()

    def __iter__(self) -> Frames:
        name = self.files[0].name if self.files else self.where
        decoded, seconds = 0, -1 / self.fps
        with self.open() as capture:
            while (picture := read_rgb(capture)) is not None:
                stamp = capture.get(opencv().CAP_PROP_POS_MSEC) / 1000
                # Raw streams have no stamps, and OpenCV 4.5 loses those of the last frames.
                seconds = stamp if stamp > seconds else seconds + 1 / self.fps
                yield Frame(decoded, name, picture, seconds)
                decoded += 1
            self._check_end(capture, decoded, seconds)

    def _check_end(self, capture: Any, decoded: int, seconds: float) -> None:
        """OpenCV reports a bad frame, a cut file and the true end all alike."""
        if not decoded:
            raise Refused(f"{self.where} holds no frame that OpenCV can decode.", REENCODE)
        if any(capture.grab() for _ in range(100)):
            raise Failed(f"{self.where} is damaged: frame {decoded} cannot be decoded.", REENCODE)
        if self.count is None or decoded >= self.count:
            return
        shortfall = f"{self.where} gave {decoded} of the {self.count} frames in its header"
        # Whole files fall short too: with a varying rate, a trimmed start or a longer sound track.
        if seconds * self.fps + 1 < 0.9 * self.count and self._stored() < self.count:
            raise Failed(f"{shortfall}: it is cut short, or its sound runs far longer.", REENCODE)
        log.warning("%s, which is an estimate in some formats", shortfall)

    def _stored(self) -> int:
        """The number of frames that a file holds, shown or not. A URL may have broken off."""
        if not self.files:
            return 0
        with self.open() as capture:
            capture.set(opencv().CAP_PROP_FORMAT, -1)  # no decoding
            return sum(iter(capture.grab, False))


def open_video(path: Path) -> Video:
    refusal = f"{path} is empty, damaged or not a video that OpenCV reads."
    opener = partial(opened, (opencv_name(path), opencv().CAP_FFMPEG), refusal, REENCODE)
    with opener() as capture:
        return Video(str(path), opener, frame_count(capture), frame_rate(capture), (path,))


@contextmanager
def opened(arguments: tuple[object, ...], cause: str, remedy: str) -> Iterator[Any]:
    """`cv2.VideoCapture(*arguments)`, or a refusal in the given words."""
    cv2 = opencv()
    capture = cv2.VideoCapture(*arguments)
    try:
        if not capture.isOpened():
            raise Refused(cause, remedy)
        if arguments[1] == cv2.CAP_FFMPEG:
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store video on its side
        yield capture
    finally:
        capture.release()


def read_rgb(capture: Any) -> Array | None:
    cv2 = opencv()
    try:
        found, picture = capture.read()
    except cv2.error:  # as on a camera's broken JPEG
        return None
    if found and (picture.shape[2:] != (3,) or picture.dtype != "uint8"):
        raise Refused(
            "The video does not come as 8-bit colour pictures.",
            "In a pipeline, put `videoconvert ! video/x-raw,format=BGR` before the appsink.",
        )
    return _to_rgb(picture) if found else None


def _to_rgb(picture: Array) -> Array:
    """In place. OpenCV copies its input first, which costs nothing while that fits the cache."""
    cv2, rows = opencv(), max(1, _STRIP_BYTES // picture[0].nbytes)
    for top in range(0, len(picture), rows):
        strip = picture[top : top + rows]
        cv2.cvtColor(strip, cv2.COLOR_BGR2RGB, dst=strip)
    return picture


def frame_count(capture: Any) -> int | None:
    declared = capture.get(opencv().CAP_PROP_FRAME_COUNT)
    return int(declared) if 1 <= declared < 2**31 else None


def frame_rate(capture: Any) -> float:
    fps = float(capture.get(opencv().CAP_PROP_FPS))
    return fps if 0 < fps < 10_000 else USUAL_FPS
