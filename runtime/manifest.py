"""manifest.json: what a bundle takes and gives, and the checksum of each of its files."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from posefab.boards.video import Video
from posefab.errors import Refused
from posefab.runtime.stream import Packet, Port

MANIFEST = "manifest.json"
FORMAT = "posefab-bundle"
VERSION = 1
RESTORE = "Copy the bundle again, or compile it again."


@dataclass(frozen=True)
class Camera:
    """How the frame on the input port relates to the model's input.

    The fabric averages the frame down by `shrink` and pads it, right and bottom, with black up to
    `model_size`. With `pictures`, the port takes 8-bit pixels as they are.
    """

    shrink: int
    model_size: tuple[int, int]  # height, width
    channel_order: Literal["rgb", "bgr"]
    pictures: bool


@dataclass(frozen=True)
class PoseInfo:
    """The output that holds poses. Cell i has its centre at model pixel (i + 0.5) stride - 0.5."""

    output: str
    joints: tuple[str, ...]
    parents: tuple[int, ...]
    stride: int
    threshold: float


@dataclass(frozen=True)
class Manifest:
    """A bundle's description. `files` (path to SHA-256) is filled in when the bundle is written."""

    board: str
    backend: str
    clock_mhz: float
    inputs: Packet
    outputs: Packet
    camera: Camera
    pose: PoseInfo | None
    interface: Literal["dma", "video"] = "dma"
    files: Mapping[str, str] = field(default_factory=dict)

    @property
    def video(self) -> Video | None:
        return (
            video_input(self.inputs.ports[0].shape, self.camera)
            if self.interface == "video"
            else None
        )

    def frames_in(self, transfer: bytes) -> int:
        """How many frames a transfer into the core holds, at least one."""
        return max(1, len(transfer) // self.inputs.nbytes)


def video_input(frame: tuple[int, int, int], camera: Camera) -> Video:
    height, width, channels = frame
    return Video(width, height, "y" if channels == 1 else camera.channel_order)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    record = {"format": FORMAT, "version": VERSION, **asdict(manifest)}
    if manifest.pose and manifest.pose.threshold == float("-inf"):
        record["pose"]["threshold"] = None  # JSON has no infinity
    text = json.dumps({**record, "checksum": checksum(record)}, indent=1, allow_nan=False)
    (folder / MANIFEST).write_bytes(f"{text}\n".encode())


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    record = _read_record(path)
    version = record.get("version")
    if isinstance(version, int) and version > VERSION:
        raise Refused(
            f"{path} has bundle format {version}, and this posefab reads formats up to {VERSION}.",
            "Upgrade posefab, or compile the bundle again with this release.",
        )
    if record.pop("checksum", None) != checksum(record):
        raise Refused(f"{path} was edited after the bundle was compiled.", RESTORE)
    return _manifest(record)


def has_manifest(folder: Path) -> bool:
    """Whether posefab wrote this folder's manifest, even if it has been damaged since."""
    path = folder / MANIFEST
    return path.is_file() and f'"{FORMAT}"'.encode() in path.read_bytes()


def checksum(record: Mapping[str, Any]) -> str:
    """The SHA-256 of JSON values, whatever their spacing and key order."""
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def _read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise Refused(f"{path} is truncated or is not JSON ({error}).", RESTORE) from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise Refused(
            f"{path} is not the manifest of a posefab bundle.",
            "Name the folder that `posefab compile` wrote.",
        )
    return record


def _manifest(record: dict[str, Any]) -> Manifest:
    return Manifest(
        board=record["board"],
        backend=record["backend"],
        clock_mhz=record["clock_mhz"],
        inputs=_packet(record["inputs"]),
        outputs=_packet(record["outputs"]),
        camera=Camera(**_with_tuples(record["camera"])),
        pose=record["pose"] and _pose(record["pose"]),
        interface=record["interface"],
        files=record["files"],
    )


def _packet(record: dict[str, Any]) -> Packet:
    ports = tuple(Port(**_with_tuples(port)) for port in record["ports"])
    return Packet(ports, tuple(record["order"]), record["counted"])


def _pose(record: dict[str, Any]) -> PoseInfo:
    if record["threshold"] is None:
        record = {**record, "threshold": float("-inf")}
    return PoseInfo(**_with_tuples(record))


def _with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in record.items()}
