"""What every kind of zoo network provides, and the list of the kinds."""

from __future__ import annotations

import abc
import dataclasses
import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from posefab.compile.maxsum import Skeleton
from posefab.errors import Refused
from posefab.model_zoo.layers import PoseTree

USUAL = "pose-edge"


class Kind(NamedTuple):
    """Names within the zoo. They are imported on demand, since training needs more packages."""

    module: str
    network: str  # the ZooNetwork in `module`
    trainer: str  # the module with its `Recipe` and `train`


KINDS = {
    "label-grid": Kind("label_grid.network", "LabelGrid", "label_grid.training"),
    "pose-edge": Kind("pose_edge", "PoseEdge", "training"),
    "pose-alexnet": Kind("alexnet.network", "PoseAlexNet", "alexnet.training"),
}


class ZooNetwork(nn.Module, abc.ABC):
    """A network that takes pixels from 0 to 255, and that a checkpoint can rebuild."""

    kind: ClassVar[str]  # its key in KINDS
    frame: ClassVar[tuple[int, int]] = (720, 576)  # the default camera's width and height
    longer_side: ClassVar[int] = 256  # the default shrink brings a frame down to this
    multiple: ClassVar[int] = 16  # each side of the input is a multiple of this
    input_shapes: ClassVar[tuple[tuple[int, ...], ...]] = ()  # if it takes crops, not a frame

    def __init__(self) -> None:
        super().__init__()
        self.onnx_metadata = {"posefab.pixels": "255", "posefab.kind": self.kind}

    def check_input(self, pixels: Tensor) -> None:
        shape = list(pixels.shape)
        if len(shape) != 4 or shape[1] != 3 or any(side % self.multiple for side in shape[2:]):
            raise Refused(
                f"{self.kind} cannot take an input of shape {shape}.",
                f"Give [B, 3, H, W] with H and W multiples of {self.multiple}, as in 1,3,192,240.",
            )

    @abc.abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that `from_settings` needs, in values that JSON can hold."""

    @classmethod
    @abc.abstractmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> ZooNetwork:
        """The same network, untrained. A key that older checkpoints lack needs a default."""


def network_class(kind: str) -> type[ZooNetwork]:
    found: type[ZooNetwork] = getattr(_imported(_kind(kind).module), _kind(kind).network)
    return found


def trainer(kind: str) -> ModuleType:
    return _imported(_kind(kind).trainer)


def tree_settings(tree: PoseTree) -> dict[str, Any]:
    return {"joints": tree.joints, "threshold": tree.threshold} | dataclasses.asdict(tree.skeleton)


def tree_from(settings: Mapping[str, Any]) -> tuple[Skeleton, tuple[str, ...], float | None]:
    """The skeleton, the joints and the threshold that `tree_settings` wrote."""
    offsets = tuple(tuple((dx, dy) for dx, dy in edge) for edge in settings["offsets"])
    skeleton = Skeleton(
        tuple(settings["parents"]), offsets, settings["radius"], settings["pairing"]
    )
    return skeleton, tuple(settings["joints"]), settings["threshold"]


def _kind(name: str) -> Kind:
    if name not in KINDS:
        raise Refused(
            f"This release has no network named {name!r}.",
            f"Use one of {', '.join(KINDS)}, or upgrade posefab.",
        )
    return KINDS[name]


def _imported(module: str) -> ModuleType:
    return importlib.import_module(f"posefab.model_zoo.{module}")
