"""Cameras, URLs and GStreamer pipelines."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from posefab.errors import Refused
from posefab.runtime.feed import Feed, LiveFeed
from posefab.runtime.frames import Frame, Frames, Source
from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array
from posefab.runtime.video import Opener, Video, frame_count, frame_rate, opened, read_rgb

PATIENCE_SECONDS = 300.0
NETWORK_SECONDS = 10
LONGEST_PAUSE_SECONDS = 5.0
PIPELINE_END = "End it with `! videoconvert ! video/x-raw,format=BGR ! appsink`."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Live:
    """A source that does not wait for its reader. It is opened again whenever it is lost.

    Frames are numbered as they are captured, so a dropped frame leaves a gap.
    """

    name: str
    open: Opener
    fps: float
    patience: float = PATIENCE_SECONDS
    pause: float = 0.1  # before the first try at reopening; it then doubles
    files = ()
    count = None

    def __iter__(self) -> Frames:
        with closing(self.feed()) as feed:
            yield from feed

    def feed(self) -> LiveFeed:
        return LiveFeed(self._frames, self.name, self.patience)

    def _frames(self, stop: threading.Event) -> Iterator[Frame]:
        start = time.monotonic()
        for index, picture in enumerate(self._pictures(stop)):
            yield Frame(index, self.name, picture, time.monotonic() - start)

    def _pictures(self, stop: threading.Event) -> Iterator[Array]:
        yield from self._until_lost()  # a first opening that fails is a refusal
        while not stop.is_set():
            log.warning("Lost %s; opening it again.", self.name)
            yield from self._reopened(stop)

    def _reopened(self, stop: threading.Event) -> Iterator[Array]:
        pause, found = self.pause, False
        while not found and not stop.wait(pause):
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            try:
                for picture in self._until_lost():
                    found = True
                    yield picture
            except Refused as refusal:
                log.info("%s", refusal.cause)

    def _until_lost(self) -> Iterator[Array]:
        with self.open() as capture:
            while (picture := read_rgb(capture)) is not None:
                yield picture


def feed_of(source: Source) -> Feed:
    """Any source's frames, read in a thread of their own. Only a live one drops any."""
    return source.feed() if isinstance(source, Live) else Feed(lambda _: source)


def open_camera(device: int | str) -> Live:
    """A camera by its number, or by a link to its device, which outlasts a change of number."""
    path = f"/dev/video{device}" if isinstance(device, int) else device
    refusal = f"Camera {device} cannot be opened."
    remedy = f"Check that {path} exists and that no other program uses it."
    backend = opencv().CAP_ANY if isinstance(device, int) else opencv().CAP_V4L2
    opener = partial(opened, (device, backend), refusal, remedy)
    with opener() as capture:
        return Live(f"camera {device}", opener, frame_rate(capture))


def open_url(url: str) -> Source:
    cv2, name = opencv(), without_secrets(url)
    limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, cv2.CAP_PROP_READ_TIMEOUT_MSEC]
    options = [number for limit in limits for number in (limit, 1000 * NETWORK_SECONDS)]
    refusal = f"{name} gives no video that OpenCV reads."
    remedy = "Check the address, the password and the network."
    return _stream(name, partial(opened, (url, cv2.CAP_FFMPEG, options), refusal, remedy))


def open_pipeline(pipeline: str) -> Source:
    cv2 = opencv()
    if "appsink" not in pipeline:
        raise Refused("The GStreamer pipeline has no appsink.", PIPELINE_END)
    if not re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()):
        raise Refused(
            "This OpenCV was built without GStreamer, as those from pip are.",
            "Use the system's (python3-opencv), or name a camera or a URL.",
        )
    refusal = "The GStreamer pipeline does not start."
    remedy = f"Try it with gst-launch-1.0. {PIPELINE_END}"
    opener = partial(opened, (pipeline, cv2.CAP_GSTREAMER), refusal, remedy)
    finite = re.search(r"filesrc\b|\bnum-buffers\s*=\s*\d", pipeline) is not None
    return _stream("pipeline", opener, finite)


def without_secrets(url: str) -> str:
    """A URL as it may stand in results and messages: with no user, password or query."""
    return re.split(r"[?#&]", re.sub(r"://.*@", "://", url))[0]


def _stream(name: str, opener: Opener, finite: bool = False) -> Source:
    """Whatever has an end is a recording, of which no frame may be lost or repeated."""
    with opener() as capture:
        frames, fps = frame_count(capture), frame_rate(capture)
    return Video(name, opener, frames, fps) if frames or finite else Live(name, opener, fps)
