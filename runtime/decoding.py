"""From the integers of a frame's outputs to real values and poses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posefab.runtime.fitting import Placement
from posefab.runtime.frames import Frame
from posefab.runtime.manifest import Manifest, PoseInfo
from posefab.runtime.poses import select
from posefab.runtime.stream import Array


@dataclass(frozen=True)
class Pose:
    """One person. Joints are (x, y) by name, in the source's own pixels, 0-based."""

    score: float
    joints: dict[str, tuple[float, float]]

    def record(self) -> dict[str, object]:
        """As a .jsonl holds it."""
        joints = {name: [round(x, 2), round(y, 2)] for name, (x, y) in self.joints.items()}
        return {"score": self.score, "joints": joints}


@dataclass(frozen=True)
class Result:
    """One frame's outputs, by ONNX name and in ONNX's layout, and its poses, best first."""

    frame: Frame
    outputs: dict[str, NDArray[np.float32]]
    poses: list[Pose]


@dataclass(frozen=True)
class Decoder:
    """Leaves out poses that score under `threshold`, by default the model's own."""

    manifest: Manifest
    threshold: float | None = None

    def __call__(self, frame: Frame, placement: Placement, integers: Sequence[Array]) -> Result:
        ports, info = self.manifest.outputs.ports, self.manifest.pose
        outputs = {p.name: p.to_real(values) for p, values in zip(ports, integers, strict=True)}
        poses = self._poses(outputs[info.output], info, placement) if info else []
        return Result(frame, outputs, poses)

    def _poses(self, candidates: Array, info: PoseInfo, placement: Placement) -> list[Pose]:
        rows = select(candidates, info.threshold if self.threshold is None else self.threshold)
        cell_size = info.stride * self.manifest.camera.shrink
        poses = []
        for row in rows:
            score, *cells = candidates[row].tolist()
            xs, ys = (placement.cells_to_source(cells[a::2], cell_size, a) for a in (0, 1))
            points = zip(xs, ys, strict=True)
            poses.append(Pose(score, dict(zip(info.joints, points, strict=True))))
        return poses
