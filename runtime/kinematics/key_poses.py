"""Key-pose classifiers: their input, their arithmetic and their file."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from posefab.errors import Refused
from posefab.runtime.joints import HEAD, find
from posefab.runtime.kinematics.motion import Shot
from posefab.runtime.kinematics.signals import filled, low_pass, running_median
from posefab.runtime.npz import write_npz
from posefab.runtime.scratch import whole_file
from posefab.runtime.stream import Array

FORMAT = 1
FORMAT_KEY = "posefab.key_poses"
IN_BUNDLE = "key-poses.npz"
MAX_BYTES = 2**25  # unpacked
MAX_EXAMPLES = 2048
TRUNK_DEPTH = 0.045  # body lengths below the water line
RETRAIN = "Use a file that `posefab key-poses` wrote."


@dataclass(frozen=True, eq=False)
class KeyPoses:
    """K networks, each with one hidden layer of H units, over the F numbers of `centred`."""

    names: tuple[str, ...]
    joints: tuple[str, ...]
    hidden: Array  # [K, H, F]
    hidden_bias: Array  # [K, H]
    output: Array  # [K, H]
    output_bias: Array  # [K]
    examples: Array  # [N, F] of the training poses: to tell unlike footage, and to calibrate

    def logits(self, poses: Array) -> Array:
        """[T, K] for poses [T, F]."""
        layers = zip(self.hidden, self.hidden_bias, self.output, strict=True)
        sums = [np.maximum(poses @ first.T + bias, 0) @ second for first, bias, second in layers]
        return np.asarray(np.stack(sums, axis=1) + self.output_bias)

    def places(self, joints: Sequence[str]) -> list[int]:
        """Where the classifiers' joints stand among a pose model's."""
        places = find(self.joints, joints)
        if -1 in places:
            raise Refused(
                f"The key poses need the joint {self.joints[places.index(-1)]!r}, which the pose "
                "model does not find.",
                "Train them with this model, by `posefab key-poses --model`.",
            )
        return places


def centred(shot: Shot, water_line: float | None = None) -> Array:
    """Poses [T, J, 2] from the head's x and the water line, in body lengths, heading right.

    A swimmer floats, so by default the water line lies just above the trunk, wherever that is.
    """
    head = running_median(shot.middle(HEAD)[:, 0], 2)
    level = low_pass(shot.trunk[:, 1], shot.times, 3.0) - TRUNK_DEPTH * shot.length
    origin = np.stack([head, level if water_line is None else np.full_like(head, water_line)], 1)
    poses = (shot.joints - origin[:, None]) / shot.length
    poses[..., 0] *= np.where(filled(shot.heading[:, 0]) < 0, -1, 1)[:, None]
    return np.asarray(poses, np.float32)


def save_key_poses(key_poses: KeyPoses, path: str | Path) -> None:
    """The file appears whole or not at all."""
    arrays = {field.name: np.array(getattr(key_poses, field.name)) for field in fields(key_poses)}
    with whole_file(Path(path)) as staged:
        write_npz(staged, {FORMAT_KEY: np.array(FORMAT), **arrays})


def load_key_poses(path: str | Path) -> KeyPoses:
    path = Path(path)
    if not path.is_file():
        raise Refused(f"There is no file {path}.", "Check the path.")
    with path.open("rb") as file:
        return parse_key_poses(file.read(MAX_BYTES), str(path))


def parse_key_poses(content: bytes, where: str) -> KeyPoses:
    try:
        arrays = _arrays(content)
        if (version := int(arrays[FORMAT_KEY])) > FORMAT:
            cause = f"{where} has format {version}; this release reads up to {FORMAT}."
            raise Refused(cause, "Upgrade posefab.")
        names, joints, *weights = (arrays[field.name] for field in fields(KeyPoses))
        numbers = [weight.astype(np.float32) for weight in weights]
        return _checked(KeyPoses(tuple(map(str, names)), tuple(map(str, joints)), *numbers))
    except (KeyError, TypeError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise Refused(f"{where} is damaged or does not hold key poses.", RETRAIN) from None


def _arrays(content: bytes) -> dict[str, Array]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError("too large")
    with np.load(io.BytesIO(content), allow_pickle=False) as members:
        return {name: np.asarray(members[name]) for name in members.files}


def _checked(found: KeyPoses) -> KeyPoses:
    count, units, inputs = len(found.names), len(found.output.T), 2 * len(found.joints)
    arrays = found.hidden, found.hidden_bias, found.output, found.output_bias, found.examples
    examples = min(len(found.examples), MAX_EXAMPLES), inputs
    shapes = [(count, units, inputs), (count, units), (count, units), (count,), examples]
    if [a.shape for a in arrays if a.size and np.isfinite(a).all()] != shapes:
        raise ValueError("the arrays do not fit together")
    return found
