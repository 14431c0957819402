"""A bundle on a device: pictures or samples in, real outputs and poses out."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posefab.errors import Refused
from posefab.runtime.bundle import Bundle, as_bundle
from posefab.runtime.clipping import Clipping
from posefab.runtime.decoding import Decoder, Pose, Result
from posefab.runtime.device import Answer, Batching, Device, Overlapping
from posefab.runtime.feed import Feed
from posefab.runtime.fitting import Placement
from posefab.runtime.frames import Frame, Source
from posefab.runtime.inputs import named_frame
from posefab.runtime.live import Live, feed_of
from posefab.runtime.manifest import Manifest
from posefab.runtime.samples import as_sample
from posefab.runtime.sources import open_source
from posefab.runtime.stream import Array

__all__ = ["Accelerator", "Pose", "Result", "check_usable"]


class _Pending(NamedTuple):
    frame: Frame
    placement: Placement
    answer: Answer


class Accelerator:
    """Runs a bundle on `device`, by default this machine's fabric. Closing it closes the device.

    Poses that score under `threshold`, by default the model's own, are left out.
    """

    def __init__(
        self,
        bundle: Bundle | str | Path,
        device: Device | None = None,
        *,
        threshold: float | None = None,
    ) -> None:
        self.bundle = as_bundle(bundle)
        check_usable(self.bundle.manifest, threshold)
        self._decode = Decoder(self.bundle.manifest, threshold)
        self._clipping = Clipping()
        self._feeds: list[Feed] = []
        self._dropped_earlier = 0
        self._calls = 0
        self.device = _this_board(self.bundle) if device is None else device

    def __call__(self, data: Array | Mapping[str, Array]) -> Result:
        """Run one picture (uint8, RGB [H, W, 3] or grey [H, W]) or one floating-point sample.

        A model with several inputs takes a sample for each, by name.
        """
        if isinstance(data, Mapping):
            result = self._run(named_frame(self._calls, "the mapping", data))
        else:
            result = self._run(Frame(self._calls, "the array", _frame_data(np.asarray(data))))
        self._calls += 1
        return result

    def stream(
        self, source: str | Path | int | Iterable[Frame | Array]
    ) -> Generator[Result, None, None]:
        """Run each frame of a source, in order, with capture, fabric and decoding overlapped.

        The caller's own frames or arrays run one at a time, so their memory may be reused.
        """
        frames = open_source(source) if isinstance(source, str | Path | int) else source
        if isinstance(frames, Source):
            return self._captured(frames)
        return (self._run(item) if isinstance(item, Frame) else self(item) for item in frames)

    @property
    def dropped(self) -> int:
        """How many frames of live sources were passed over for newer ones."""
        return self._dropped_earlier + sum(feed.dropped for feed in self._feeds)

    @property
    def clipped(self) -> int:
        """How many samples had values clearly outside the input's range."""
        return self._clipping.samples

    def close(self) -> None:
        with closing(self.device):
            for feed in self._feeds:
                feed.close()

    def __enter__(self) -> Accelerator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _captured(self, source: Source) -> Generator[Result, None, None]:
        feed = feed_of(source)
        self._feeds.append(feed)
        try:
            if isinstance(self.device, Overlapping):
                yield from self._overlapped(feed, self.device, isinstance(source, Live))
            else:
                yield from map(self._run, feed)
        finally:
            feed.close()
            self._feeds.remove(feed)
            self._dropped_earlier += feed.dropped

    def _overlapped(self, feed: Feed, device: Overlapping, live: bool) -> Iterator[Result]:
        """Frame n + 1 is sent before frame n is decoded, unless that would mean waiting for it."""
        ahead = device.ahead if isinstance(device, Batching) and not live else 1
        pending: deque[_Pending] = deque()
        while True:
            try:
                frame = next(feed)
                integers, placement = self._clipping.encode(frame, self.bundle.manifest)
                pending.append(_Pending(frame, placement, device.submit(integers)))
            except Exception as error:
                yield from map(self._result, pending)
                if isinstance(error, StopIteration):
                    return
                raise
            if len(pending) > ahead:
                yield self._result(pending.popleft())
            if feed.lags:
                pending[-1].answer()  # by then a new frame may be there after all
            if feed.lags:
                yield self._result(pending.popleft())

    def _result(self, pending: _Pending) -> Result:
        return self._decode(pending.frame, pending.placement, pending.answer())

    def _run(self, frame: Frame) -> Result:
        integers, placement = self._clipping.encode(frame, self.bundle.manifest)
        return self._decode(frame, placement, self.device.run(integers))


def check_usable(manifest: Manifest, threshold: float | None) -> None:
    """Refuse a threshold that cannot apply to a bundle."""
    if threshold is not None and manifest.pose is None:
        raise Refused("A threshold was given, but the model finds no poses.", "Leave it out.")
    if threshold is not None and math.isnan(threshold):
        raise Refused("The threshold is NaN.", "Give a number, or -inf for a pose in every frame.")


def _this_board(bundle: Bundle) -> Device:
    from posefab.runtime.driver import open_board

    return open_board(bundle)


def _frame_data(data: Array) -> Array:
    if data.dtype.kind == "f":
        return as_sample(data, "The array")
    if data.dtype != np.uint8 or data.ndim < 2 or data.shape[2:] not in ((), (3,)) or not data.size:
        raise Refused(
            f"The array has {data.dtype} values of shape {data.shape}.",
            "Pass a uint8 picture, [H, W, 3] or [H, W], or a float sample in the model's layout.",
        )
    return data if data.ndim == 3 else np.dstack([data] * 3)
