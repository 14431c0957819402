"""Calibration data, as batches that a lowered float graph takes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
from tqdm import tqdm

from posefab.compile.channels import Batches
from posefab.compile.graph import Graph, Terminal
from posefab.compile.memory import ceil_div
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.reference import as_tensor
from posefab.errors import Refused
from posefab.runtime.fitting import encode
from posefab.runtime.frames import Frame, Source
from posefab.runtime.inputs import NamedSamples, by_input
from posefab.runtime.manifest import Camera
from posefab.runtime.samples import Samples
from posefab.runtime.stream import Array, Port

MAX_PICTURES = 512  # of a longer video or folder, this many are taken, evenly spread
MAX_PROBES = 64  # the samples on which accuracy is tuned and measured
_PROBE_VALUES = 2**24  # in all the probes' largest maps together
_BATCH_VALUES = 2**21  # in a batch's largest map
_PICTURE_CHANNELS = (1, 3)


def arrays_of(source: Source | None) -> Mapping[str, Array]:
    """The arrays of an .npy or .npz file. That of an .npy has no name."""
    if isinstance(source, Samples):
        return {"": source.array}
    return source.arrays if isinstance(source, NamedSamples) else {}


def guess_preprocessing(graph: Graph, source: Source | None) -> Preprocessing | None:
    """Pictures are taken to be in 0..1. Samples are pixels if they fill 0..1 or 0..255."""
    first, arrays = graph.inputs[0], arrays_of(source)
    if not can_take_pixels(graph):
        return None
    if not arrays:
        return Preprocessing()
    if graph[first.node].pinned:
        return None
    lowest, highest = _range(graph, source)
    whites = [white for white in (1.0, 255.0) if lowest >= 0 and white / 2 < highest <= white]
    return Preprocessing(whites[0]) if whites else None


def check_are_pixels(graph: Graph, source: Source | None, given: Preprocessing) -> None:
    """Refuse samples that no picture could give under this preprocessing, or that fill little."""
    if arrays_of(source):
        gains, offsets = given.coefficients(graph[graph.inputs[0].node].shape.channels)
        black, white = min(offsets), max(255 * g + o for g, o in zip(gains, offsets, strict=True))
        (lowest, highest), span = _range(graph, source), white - black
        outside = lowest < black - span / 20 or highest > white + span / 20
        if outside or highest < black + span / 100:
            raise Refused(
                f"The calibration samples run from {lowest:.3g} to {highest:.3g}, but with these "
                f"options pictures give {black:.3g} to {white:.3g}.",
                "Set --white, --mean and --std as in training; for 0..255, add --white 255.",
            )


def _range(graph: Graph, source: Source | None) -> tuple[float, float]:
    arrays = arrays_of(source)
    array = arrays.get(graph.inputs[0].name, next(iter(arrays.values())))
    parts = source.parts() if isinstance(source, Samples) else [array]
    ends = np.array([(part.min(), part.max()) for part in parts])
    return float(ends.min()), float(ends.max())


def can_take_pixels(graph: Graph) -> bool:
    first = graph.inputs[0]
    return first.layout == "CHW" and graph[first.node].shape.channels in _PICTURE_CHANNELS


@dataclass(frozen=True)
class CalibrationData:
    """A source, seen at the model's own size: as pixels if there is `preprocessing`."""

    source: Source
    graph: Graph
    preprocessing: Preprocessing | None

    def batches(self) -> Iterator[list[Array]]:
        return self._batches(None if arrays_of(self.source) else MAX_PICTURES, "calibrating")

    def probe(self) -> Batches:
        """A few samples, evenly spread, to keep in memory."""
        count = min(MAX_PROBES, max(2, _PROBE_VALUES // self._largest_map))
        probe = [[as_tensor(x) for x in batch] for batch in self._batches(count, "sampling")]
        if not probe:
            raise Refused("The calibration data is empty.", "Give at least one sample.")
        if not any(x.any() for batch in probe for x in batch):
            raise Refused("The calibration data is all zeros.", "Give the model's real inputs.")
        return probe

    @property
    def _largest_map(self) -> int:
        return max(math.prod(node.shape) for node in self.graph.nodes)

    def _batches(self, most: int | None, label: str) -> Iterator[list[Array]]:
        count = self.source.count
        frames = iter(tqdm(self.source, label, count, leave=False, disable=None))
        if most is not None:
            step = max(1, ceil_div(count or 1, most))
            frames = islice(islice(frames, 0, None, step), most)
        samples = map(self._samples, frames)
        while batch := list(islice(samples, max(1, _BATCH_VALUES // self._largest_map))):
            yield [np.stack(port) for port in zip(*batch, strict=True)]

    def _samples(self, frame: Frame) -> list[Array]:
        first, *others = self.graph.inputs
        main, *rest = by_input(frame, [terminal.name for terminal in self.graph.inputs])
        numbers = (self._sample(*pair, None) for pair in zip(rest, others, strict=True))
        return [self._sample(main, first, self.preprocessing), *numbers]

    def _sample(self, frame: Frame, end: Terminal, preprocessing: Preprocessing | None) -> Array:
        shape, chosen = self.graph[end.node].shape, preprocessing or Preprocessing()
        port = Port(end.name, shape, 8, False, *chosen.coefficients(shape.channels), end.layout)
        camera = Camera(1, shape[:2], chosen.channel_order, preprocessing is not None)
        pixels, _ = encode(frame, port, camera)  # it also refuses a frame that does not suit
        if preprocessing is not None:
            return pixels
        return frame.data.reshape(shape.planar).transpose(1, 2, 0)
