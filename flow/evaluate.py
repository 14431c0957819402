"""`posefab eval`: a pose model's accuracy, in float and in integers."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from posefab.compile.graph import Graph
from posefab.compile.graph_file import load_graph
from posefab.compile.lower import lower
from posefab.compile.onnx_import import import_onnx, load_onnx
from posefab.compile.ops.tree import Tree
from posefab.compile.passes.fit_camera import without_camera
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.reference import check_device, layers
from posefab.compile.widths import Bits
from posefab.errors import Refused
from posefab.flow.models import Framing
from posefab.flow.quantised import quantise_model
from posefab.flow.summaries import table
from posefab.flow.train import public_data
from posefab.model_zoo import metrics
from posefab.model_zoo.datasets import Dataset, read_dataset
from posefab.model_zoo.predict import predictor
from posefab.runtime.bundle import Bundle, as_bundle
from posefab.runtime.manifest import Camera, PoseInfo


@dataclass(frozen=True)
class Evaluation:
    """PCK@0.2 in per cent, measured. `pck` is the integer model's, which every device gives."""

    pck: float
    float_pck: float
    integer: metrics.Accuracy
    real: metrics.Accuracy
    data: str
    evidence: str = "measured"

    def __str__(self) -> str:
        rows = [("PCK@0.2, %", "float", "integer")]
        rows += [
            (j, f"{self.real.by_joint[j]:.1f}", f"{p:.1f}")
            for j, p in self.integer.by_joint.items()
        ]
        rows.append(("all", f"{self.float_pck:.1f}", f"{self.pck:.1f}"))
        return (
            f"{table(rows, right=(1, 2))}\nMeasured on {self.integer.people:,} people of "
            f"{self.data}, against a fifth of {self.integer.reference}."
        )


def evaluate(
    model: str | Path | Bundle,
    data: str | Path | None = None,
    *,
    split: str = "test",
    device: str = "cpu",
    weight_bits: Bits = None,
    activation_bits: Bits = None,
) -> Evaluation:
    """Score the best pose in each picture, seen at its own scale and centred on black.

    Args:
        model: A bundle, or a zoo name or checkpoint, which is quantised as `compile` would.
        data: An LSP folder or a COCO keypoint file. By default, lsp in POSEFAB_DATA.
        split: Of LSP: "test" (the last 1,000), "validation", "train" or "all".
        device: "cpu" or "cuda", for the integer reference.
        weight_bits: As for `compile_model`. A bundle's widths are fixed.
        activation_bits: The same for activations.
    """
    dataset = read_dataset(public_data() / "lsp" if data is None else data, split)
    if isinstance(model, Bundle) or Path(model).is_dir():
        if weight_bits is not None or activation_bits is not None:
            raise Refused("A bundle's widths are fixed.", "Give the model, or compile it again.")
        network = _of_bundle(as_bundle(model))
    else:
        network = _of_model(model, weight_bits, activation_bits)
    check_device(device)
    real = network.score(network.real, dataset, "cpu")
    integer = network.score(network.integer, dataset, device)
    return Evaluation(integer.pck, real.pck, integer, real, str(dataset.source))


@dataclass(frozen=True, eq=False)
class _Network:
    """A pose model's two graphs, which both take pixels at the model's own scale."""

    real: Graph
    integer: Graph
    pose: PoseInfo
    camera: Camera

    def score(self, graph: Graph, dataset: Dataset, device: str) -> metrics.Accuracy:
        tree = next(output.node for output in graph.outputs if output.name == self.pose.output)

        steps = cast(Tree, graph[tree].op).cell_steps

        def candidates(rgb: Tensor) -> Tensor:
            pixels = (rgb if self.camera.channel_order == "rgb" else rgb.flip(1)).to(device)
            rows = next(y for node, y, _ in layers(graph, [pixels]) if node.name == tree)[0].cpu()
            return torch.cat([rows[..., :1], rows[..., 1:] / steps], -1)

        # Every map must keep a whole number of cells, down to the coarsest.
        coarsest = min(node.shape.height for node in graph.nodes if node.name != tree)
        multiple = round(self.camera.model_size[0] / coarsest)
        predict = predictor(candidates, self.pose.stride, multiple)
        return metrics.evaluate(predict, self.pose.joints, dataset)


def _of_model(model: str | Path, weight_bits: Bits, activation_bits: Bits) -> _Network:
    found = quantise_model(
        model, Framing(), weight_bits=weight_bits, activation_bits=activation_bits
    )
    return _Network(found.real, found.integer, _pose(found.pose, model), found.camera)


def _of_bundle(bundle: Bundle) -> _Network:
    manifest, port = bundle.manifest, bundle.manifest.inputs.ports[0]
    pose = _pose(manifest.pose, bundle.path)
    if not manifest.camera.pictures or port.shape[2] != 3:
        raise Refused(f"{bundle.path} does not take colour pictures.", "Give a bundle that does.")
    std = tuple(1 / gain for gain in port.scale)
    mean = tuple(-offset / gain for gain, offset in zip(port.scale, port.offset, strict=True))
    real = lower(import_onnx(load_onnx(bundle.path / "model.onnx")), Preprocessing(255, mean, std))
    return _Network(real, without_camera(load_graph(bundle.path)), pose, manifest.camera)


def _pose(pose: PoseInfo | None, model: str | Path) -> PoseInfo:
    if pose is None:
        raise Refused(f"{model} gives no poses.", "Use `posefab verify` for other networks.")
    return pose
