"""A team of players through a label-grid bundle: the fabric's cycles, and the host's time."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import cast

import cv2
import numpy as np

from posefab.bench.targets import Figure
from posefab.bench.tracking import DATA, TEAM, frame_times
from posefab.flow.devices import open_device
from posefab.rtl.backend import RtlBackend
from posefab.runtime.bundle import Bundle
from posefab.runtime.device import Device, pass_of
from posefab.runtime.legs import DeviceLegs
from posefab.runtime.manifest import Manifest
from posefab.runtime.stream import Array
from posefab.runtime.vectors import Vectors

_RATE = 60
_REPEATS = 100


def fabric(bundle: Bundle) -> Iterator[Figure]:
    """A pass is one transfer into an idle core. No cycle depends on a value, so both are alike."""
    ends, vectors = bundle.manifest, Vectors(bundle)
    transfer = b"".join(ends.inputs.pack(vectors.inputs(n)).tobytes() for n in range(TEAM))
    with RtlBackend().simulate(bundle) as core:
        profile = core.profile([transfer], 2)
    answers = ends.outputs.unpack_frames(profile.packets[0])
    for player in range(TEAM):
        vectors.check(player, [batch[player] for batch in answers])
    yield Figure("cycles a player", profile.cycles / TEAM, "simulated")
    yield Figure("cycles a player", bundle.plan()["cycles"], "estimated")
    yield Figure(f"cycles for a pass of {TEAM}", profile.latency, "simulated")
    rate = ends.clock_mhz * 1e6 / (ends.inputs.passes * profile.latency)
    yield Figure(f"frames a second at {ends.clock_mhz:g} MHz", rate, "simulated", least=_RATE)


def host(bundle: Bundle) -> Iterator[Figure]:
    """All that a board's processor does for a frame, but decoding and the DMA's registers."""
    cv2.setNumThreads(1)
    ends = bundle.manifest
    legs = DeviceLegs(ends, cast(Device, _Copying(ends)))
    regions, windows = (np.ones((TEAM, *port.shape), np.uint8) for port in ends.inputs.ports[:2])
    began = time.process_time()
    for _ in range(_REPEATS):
        legs.detect(regions)
        legs.joints(windows[..., 0])
    packing = 1000 * (time.process_time() - began) / _REPEATS
    yield Figure("pyramids, packing and votes, ms", packing, "measured")
    if (DATA / "soccer_fixed").is_dir():
        with open_device(bundle, "cpu") as device:
            _, _, tracking = frame_times(DeviceLegs(ends, device)).mean(axis=0)
        yield Figure("cropping and tracking, ms", tracking, "measured")


class _Copying:
    """The driver's copies into and out of its buffers, with no fabric between them."""

    def __init__(self, ends: Manifest) -> None:
        self._inputs, self._outputs = ends.inputs, ends.outputs
        self._source = np.zeros(TEAM * ends.inputs.nbytes, np.uint8)
        self._target = np.zeros(TEAM * ends.outputs.nbytes, np.uint8)

    def run_pass(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        pass_of(self._inputs, inputs)
        self._inputs.pack_frames([inputs.get(p.name) for p in self._inputs.ports], self._source)
        names = (port.name for port in self._outputs.ports)
        return dict(zip(names, self._outputs.unpack_frames(self._target), strict=True))
