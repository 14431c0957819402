"""The two passes of a label-grid model on a device, from grey pictures to real numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from posefab.errors import Refused
from posefab.runtime import label_grid
from posefab.runtime.device import Device
from posefab.runtime.manifest import Manifest
from posefab.runtime.stream import Array


class Legs(Protocol):
    """What a tracker asks of a model. Pictures are grey uint8, and centred on a pelvis."""

    def detect(self, regions: Array) -> Array:
        """Search regions [N, 160, 96, 3 scales] to scores [N, 5, 5, 3]. Above 0 is a person."""
        ...

    def joints(self, windows: Array) -> Array:
        """Windows [N, 128, 64] to knees and feet [N, 4, 2], in a window's pixels."""
        ...


@dataclass(frozen=True)
class DeviceLegs:
    manifest: Manifest
    device: Device

    def detect(self, regions: Array) -> Array:
        return self._run({"regions": regions}, "scores")

    def joints(self, windows: Array) -> Array:
        return label_grid.joints(self._run(label_grid.pyramid(windows), "leaves"))

    def _run(self, inputs: dict[str, Array], output: str) -> Array:
        port = next(port for port in self.manifest.outputs.ports if port.name == output)
        integers = self.device.run_pass(inputs)[output]
        return np.asarray(integers * np.array(port.scale) + np.array(port.offset))


def tracks(manifest: Manifest) -> bool:
    """Whether a model has label-grid's inputs and outputs."""
    wanted = {name: (height, width, 1) for name, (width, height) in label_grid.LEVELS.items()}
    wanted["regions"] = (*label_grid.REGION[::-1], label_grid.REGION_SCALES)
    inputs = {port.name: port.shape for port in manifest.inputs.ports}
    return inputs == wanted and {p.name for p in manifest.outputs.ports} == {"scores", "leaves"}


def check_tracks(manifest: Manifest, model: object) -> None:
    if not tracks(manifest):
        raise Refused(
            f"{model} is not a model that tracks legs.",
            "Use label-grid, a checkpoint of that network, or a bundle of either.",
        )
