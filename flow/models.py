"""From what a user calls a model to ONNX, at the size that their camera needs."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from posefab.boards.board import Board
from posefab.compile.graph import MAX_SIDE
from posefab.compile.memory import ceil_div
from posefab.compile.misfit import check_weights_fit
from posefab.compile.onnx_import import load_onnx
from posefab.errors import Refused
from posefab.model_zoo.export import export, input_names
from posefab.model_zoo.key_pose_training import KeyPoseNetworks
from posefab.model_zoo.models import load_model
from posefab.model_zoo.network import USUAL, ZooNetwork, network_class
from posefab.runtime.kinematics.key_poses import KeyPoses, parse_key_poses

if TYPE_CHECKING:
    from torch import nn

Size = tuple[int, int]  # width, height, as users write it
MAX_SHRINK = 64


@dataclass(frozen=True)
class Framing:
    """What the user asked of the camera. Either part may be left to the model."""

    frame: Size | None = None
    shrink: int | None = None

    def __post_init__(self) -> None:
        if self.frame and not all(1 <= side <= MAX_SIDE for side in self.frame):
            raise Refused(f"A frame cannot be {_text(self.frame)}.", f"Use 1 to {MAX_SIDE} a side.")
        if self.shrink is not None and not 1 <= self.shrink <= MAX_SHRINK:
            raise Refused(f"A frame cannot shrink by {self.shrink}.", f"Use 1 to {MAX_SHRINK}.")

    def for_zoo(self, network: type[ZooNetwork]) -> Framing:
        frame = self.frame or network.frame
        return Framing(frame, self.shrink or ceil_div(max(frame), network.longer_side))

    def input_shape(self, multiple: int = 1) -> tuple[int, ...] | None:
        """The RGB input that just holds the shrunk frame."""
        if self.frame is None:
            return None
        unit = (self.shrink or 1) * multiple
        return 1, 3, *(ceil_div(side, unit) * multiple for side in reversed(self.frame))

    def settled(self, model: Size) -> tuple[Size, int]:
        """The frame and the shrink for a model whose input has this size."""
        frame = self.frame or (model[0] * (self.shrink or 1), model[1] * (self.shrink or 1))
        least = max(ceil_div(f, m) for f, m in zip(frame, model, strict=True))
        if self.shrink is not None and self.shrink < least:
            raise Refused(
                f"A {_text(frame)} frame, shrunk by {self.shrink}, is larger than the model's "
                f"{_text(model)} input.",
                f"Use --shrink {least}, or export the model for a larger input.",
            )
        Framing(frame, self.shrink or least)  # the limits hold for derived values too
        return frame, self.shrink or least


@dataclass(frozen=True, eq=False)
class Model:
    onnx: onnx.ModelProto
    module: nn.Module | None  # unless it came as ONNX
    framing: Framing

    def metadata(self, key: str) -> str | None:
        return next((p.value for p in self.onnx.metadata_props if p.key == f"posefab.{key}"), None)

    @property
    def is_zoo(self) -> bool:
        return self.metadata("pixels") is not None

    @property
    def pose(self) -> tuple[tuple[str, ...], float | None]:
        """The joints' names and the detection threshold, where the model states them."""
        try:
            record = json.loads(self.metadata("pose") or "{}")
            return tuple(record.get("joints") or ()), record.get("threshold")
        except (ValueError, AttributeError, TypeError):
            raise Refused("The model's posefab.pose is damaged.", "Export it again.") from None

    @property
    def key_poses(self) -> KeyPoses | None:
        """The classifiers that go with a pose model."""
        text = self.metadata("key_poses")
        try:
            content = base64.b64decode(text or "")
        except ValueError:
            content = b""
        return None if text is None else parse_key_poses(content, "The model's posefab.key_poses")


def open_model(
    spec: str | Path | nn.Module,
    framing: Framing,
    input_shape: Sequence[int] | None = None,
    samples: Mapping[str, Sequence[int]] | None = None,
    board: Board | None = None,
) -> Model:
    """Load or export a model. `samples` has the shape of a sample of each input, if known.

    A zoo network that is far too large for `board` is refused before the export.
    """
    samples = samples or {}
    if isinstance(spec, str | Path) and Path(spec).suffix.lower() == ".onnx":
        return _from_onnx(Path(spec), framing, input_shape, samples)
    module = load_model(spec) if isinstance(spec, str | Path) else spec
    if board is not None and isinstance(module, ZooNetwork):
        check_weights_fit(module.kind, sum(p.numel() for p in module.parameters()), board)
    if isinstance(module, ZooNetwork) and module.input_shapes:
        if input_shape is not None or framing != Framing():
            raise Refused(
                f"The inputs of {module.kind} are crops of fixed sizes, which the host cuts.",
                "Leave out --input-shape, --frame and --shrink.",
            )
        return Model(export(module, *module.input_shapes), module, framing)
    if input_shape is None and isinstance(module, KeyPoseNetworks):
        input_shape = module.input_shape
    if input_shape is None and isinstance(module, ZooNetwork):
        framing = framing.for_zoo(type(module))
        input_shape = framing.input_shape(module.multiple)
    if len(names := input_names(module)) > 1:
        return Model(export(module, *_by_name(names, samples)), module, framing)
    input_shape = input_shape or _sample_shape(samples, "".join(names)) or framing.input_shape()
    if not input_shape:
        raise Refused(
            "The size of the model's input is not known.",
            "Compile or export it with --input-shape, as in 1,3,64,64.",
        )
    return Model(export(module, input_shape), module, framing)


def _sample_shape(samples: Mapping[str, Sequence[int]], name: str) -> tuple[int, ...] | None:
    shape = next(iter(samples.values())) if len(samples) == 1 else samples.get(name)
    return None if shape is None else (1, *shape)


def _by_name(names: Sequence[str], samples: Mapping[str, Sequence[int]]) -> list[tuple[int, ...]]:
    if not set(names) <= set(samples):
        raise Refused(
            f"The model takes the inputs {list(names)}, and their shapes are not known.",
            "Compile it with --calibration and an .npz that has an array of each of those names.",
        )
    return [(1, *samples[name]) for name in names]


def _fill_open_sides(proto: onnx.ModelProto, samples: Mapping[str, Sequence[int]]) -> None:
    """A file exported for any height and width takes those of its samples."""
    for value in proto.graph.input:
        sides, shape = value.type.tensor_type.shape.dim, _sample_shape(samples, value.name) or ()
        if len(sides) == len(shape):
            for side, size in zip(sides[1:], shape[1:], strict=True):
                side.dim_value = side.dim_value if side.dim_value > 0 else size


def _from_onnx(
    path: Path,
    framing: Framing,
    input_shape: Sequence[int] | None,
    samples: Mapping[str, Sequence[int]],
) -> Model:
    model = Model(load_onnx(path), None, framing)
    sides = model.onnx.graph.input[0].type.tensor_type.shape.dim if model.onnx.graph.input else []
    if input_shape is not None:
        fixed = [side.dim_value or given for side, given in zip(sides, input_shape, strict=False)]
        if len(sides) != len(input_shape) or fixed[1:] != list(input_shape[1:]):
            raise Refused(
                f"{path} takes {[side.dim_value or side.dim_param for side in sides]}, "
                f"not {list(input_shape)}.",
                "Leave out --input-shape, or export the model again.",
            )
        for side, size in zip(sides, fixed, strict=True):
            side.dim_value = size
    _fill_open_sides(model.onnx, samples)
    if model.is_zoo:
        network = network_class(model.metadata("kind") or USUAL)
        usual = framing.for_zoo(network)
        if tuple(side.dim_value for side in sides) == usual.input_shape(network.multiple):
            return Model(model.onnx, None, usual)
    return model


def _text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
