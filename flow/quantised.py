"""From a model and its calibration to its integer graph, before any board is chosen."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from posefab.boards.board import Board
from posefab.compile import calibrate
from posefab.compile.cells import tiling_stride
from posefab.compile.graph import Graph
from posefab.compile.lower import lower
from posefab.compile.onnx_import import import_onnx
from posefab.compile.ops.tree import Tree
from posefab.compile.passes.fit_camera import fit_camera
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.quantise import quantise
from posefab.compile.tune import MAX_ERROR, Tuned, check_max_error, tune
from posefab.compile.widths import Bits, Widths
from posefab.errors import Refused
from posefab.flow import samples
from posefab.flow.models import Framing, Model, open_model
from posefab.runtime.frames import Source
from posefab.runtime.inputs import NamedSamples
from posefab.runtime.kinematics.key_poses import load_key_poses
from posefab.runtime.manifest import Camera, PoseInfo
from posefab.runtime.sources import open_source

log = logging.getLogger(__name__)
_UNPLACED = (
    "The cells of %r do not tile the input in equal squares, so its poses cannot be given in "
    "pixels, only in cells, in an .npz. For pixels, pad every layer and use equal strides."
)


@dataclass(frozen=True, eq=False)
class Quantised:
    """`real` and `integer` take the model's own size: pixels with `preprocessing`, else numbers."""

    model: Model
    imported: Graph
    tuned: Tuned
    preprocessing: Preprocessing | None
    source: Source | None

    @property
    def real(self) -> Graph:
        return self.tuned.real

    @property
    def integer(self) -> Graph:
        return self.tuned.integer

    @property
    def camera(self) -> Camera:
        height, width, _ = self.real[self.real.inputs[0].node].shape
        _, shrink = self.model.framing.settled((width, height))
        order = self.preprocessing.channel_order if self.preprocessing else "rgb"
        return Camera(shrink, (height, width), order, pictures=self.preprocessing is not None)

    @property
    def pose(self) -> PoseInfo | None:
        """The first tree whose cells can be placed in the picture gives `run` its poses."""
        for output in self.real.outputs:
            node = self.real[output.node]
            if isinstance(node.op, Tree):
                stride = tiling_stride(self.real, self.real[node.inputs[0]])
                if stride is None:
                    log.warning(_UNPLACED, output.name)
                    continue
                names, threshold = self.model.pose
                if len(names) != node.op.joints:
                    names = tuple(f"joint_{index}" for index in range(node.op.joints))
                level = -math.inf if threshold is None else threshold
                return PoseInfo(output.name, names, node.op.skeleton.parents, stride, level)
        return None

    def for_camera(self) -> Graph:
        """The integer graph that takes whole frames."""
        size = self.camera.model_size[1], self.camera.model_size[0]
        frame, shrink = self.model.framing.settled(size)
        if self.preprocessing is None and (frame, shrink) != (size, 1):
            raise Refused(
                "The model's input is not a picture's pixels, so it cannot be shrunk or padded.",
                "Leave out --frame and --shrink, or give its preprocessing with --mean and --std.",
            )
        return fit_camera(self.integer, (frame[1], frame[0]), shrink)


def quantise_model(
    model: str | Path | nn.Module,
    framing: Framing,
    *,
    calibration: str | Path | None = None,
    input_shape: Sequence[int] | None = None,
    preprocessing: Preprocessing | None = None,
    weight_bits: Bits = None,
    activation_bits: Bits = None,
    max_error: float = MAX_ERROR,
    board: Board | None = None,
) -> Quantised:
    Widths().overridden(weight_bits, activation_bits)  # refuses a bad width before the export
    check_max_error(max_error)
    source = _own_samples(model) if calibration is None else open_source(calibration)
    shapes = {name: array.shape[1:] for name, array in samples.arrays_of(source).items()}
    opened = open_model(model, framing, input_shape, shapes, board)
    imported = import_onnx(opened.onnx)
    preprocessing = _preprocessing(opened, imported, source, preprocessing)
    real = lower(imported, preprocessing)
    widths = _stored_widths(opened).overridden(weight_bits, activation_bits)
    if source is None:
        tuned = Tuned(real, quantise(real, _stored_calibration(opened), widths))
    else:
        data = samples.CalibrationData(source, real, preprocessing)
        if opened.is_zoo:  # it was trained for its widths, and its weights lie on their grid
            tuned = Tuned(real, quantise(real, calibrate.calibrate(real, data.batches()), widths))
        else:
            tuned = tune(real, data.batches(), data.probe(), widths, max_error)
    return Quantised(opened, imported, tuned, preprocessing, source)


def _own_samples(model: str | Path | nn.Module) -> Source | None:
    """Key-pose classifiers hold some of the poses that they were trained on."""
    if isinstance(model, nn.Module) or Path(model).suffix.lower() != ".npz":
        return None
    return NamedSamples(Path(model), {"pose": load_key_poses(model).examples})


def _preprocessing(
    model: Model, graph: Graph, source: Source | None, given: Preprocessing | None
) -> Preprocessing | None:
    if given is not None and not samples.can_take_pixels(graph):
        raise Refused(
            f"The input {graph.inputs[0].name!r} does not have the 1 or 3 channels of a picture.",
            "Leave out --white, --mean, --std and --bgr, and calibrate on an .npy file.",
        )
    if not model.is_zoo:
        if given is not None:
            samples.check_are_pixels(graph, source, given)
        return given or samples.guess_preprocessing(graph, source)
    if given not in (None, Preprocessing(255)):
        raise Refused(
            "A zoo model takes pixels as they are.",
            "Leave out --white, --mean, --std and --bgr.",
        )
    # A model with several inputs takes crops that the host makes, and no camera's frame.
    return Preprocessing(255) if len(graph.inputs) == 1 else None


def _stored_calibration(model: Model) -> calibrate.Calibration:
    text = model.metadata("calibration")
    if text is None:
        raise Refused(
            "The model carries no calibration, so the range of its values is not known.",
            "Give --calibration: an .npy file, pictures or a video like its real input.",
        )
    with _damaged("calibration"):
        return calibrate.from_json(text)


def _stored_widths(model: Model) -> Widths:
    with _damaged("widths"):
        return Widths.from_json(model.metadata("widths") or "{}")


@contextmanager
def _damaged(key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AttributeError):
        raise Refused(f"The model's posefab.{key} is damaged.", "Export it again.") from None
