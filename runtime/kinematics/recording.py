"""A source, frame by frame, into a `Motion`, with memory that stays bounded."""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import closing
from itertools import islice

import numpy as np

from posefab.runtime.frames import Frame, Source
from posefab.runtime.kinematics.follower import SAMPLE_SECONDS, SAMPLES, Follower, Network, Sighting
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.kinematics.scenes import Cuts, is_camera_move
from posefab.runtime.live import Live, feed_of
from posefab.runtime.stream import Array

MOST_FRAMES = 200_000  # over an hour at 50 frames a second
CAMERA_EVERY = 7  # frames between checks for a picture that only moves as a whole

Seen = tuple[Frame, bool]  # with whether it shows the athlete


class Recording:
    """Follows the athlete through a source. It keeps the joints of the last MOST_FRAMES frames.

    With `fps`, a frame's time comes from its number, and not from the source.
    """

    def __init__(self, source: Source, network: Network, fps: float | None = None) -> None:
        self._source, self._network, self._fps = source, network, fps
        points = ("joints", np.float32, (len(network.joints), 2))
        columns = [("frames", np.int64), ("times", float), points, ("found", bool), ("cuts", bool)]
        self._rows = np.zeros(MOST_FRAMES, [*columns, ("rigid", np.float16)])
        self._earlier: Array | None = None
        self.count, self.time = 0, 0.0

    def __iter__(self) -> Generator[Seen, None, None]:
        source, cuts = self._source, Cuts()
        follow = Follower(self._network, () if isinstance(source, Live) else self._ahead())
        with closing(feed_of(source)) as feed:
            for frame in feed:
                time = frame.index / self._fps if self._fps else frame.time or 0.0
                is_cut = cuts(frame.data)
                seen = follow(frame.data, time, is_cut)
                is_found = self._network.accepts(seen)
                row = frame.index, time, seen.joints, is_found, is_cut, self._rigid(frame, seen)
                self._rows[self.count % len(self._rows)] = row
                self.count, self.time = self.count + 1, time
                yield frame, is_found

    def motion(self, seconds: float = math.inf) -> Motion:
        """Of the last seconds so far."""
        kept = np.arange(max(0, self.count - len(self._rows)), self.count) % len(self._rows)
        rows = self._rows[kept[self._rows["times"][kept] >= self.time - seconds]]
        return Motion(self._network.joints, *(rows[name] for name in rows.dtype.names or ()))

    def _rigid(self, frame: Frame, seen: Sighting) -> float:
        earlier, self._earlier = self._earlier, frame.data
        if earlier is None or self.count % CAMERA_EVERY or not self._network.accepts(seen):
            return math.nan
        return is_camera_move(earlier, frame.data, seen.joints)

    def _ahead(self) -> list[Array]:
        apart = max(1, round(SAMPLE_SECONDS * (self._fps or self._source.fps or 0)))
        with closing(iter(self._source)) as frames:
            pictures = [frame.data for frame in islice(frames, 0, (SAMPLES - 1) * apart + 1, apart)]
        return [picture for picture in pictures if picture.shape == pictures[0].shape]
