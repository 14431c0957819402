"""`posefab eval`: a pose model's accuracy, in float and in integers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from posefab.compile.fixed import Format
from posefab.compile.graph import Graph, Node
from posefab.compile.graph_file import load_graph
from posefab.compile.lower import lower
from posefab.compile.maxsum import refined
from posefab.compile.onnx_import import import_onnx, load_onnx
from posefab.compile.ops.tree import Tree
from posefab.compile.passes.fit_camera import without_camera
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.reference import Reference, as_tensor, layers
from posefab.compile.widths import Bits
from posefab.errors import Refused
from posefab.flow.arguments import as_paths, is_bundle, name_of
from posefab.flow.evaluate_legs import LegEvaluation, evaluate_legs, finds_legs
from posefab.flow.models import Framing
from posefab.flow.quantised import quantise_model
from posefab.flow.summaries import table
from posefab.model_zoo import metrics
from posefab.model_zoo.datasets import Dataset, public_data, read_dataset
from posefab.model_zoo.people import Picture, Points, list_pictures, read_shrunk
from posefab.model_zoo.predict import all_poses, predictor
from posefab.model_zoo.threshold import LONGER_SIDE, passing
from posefab.runtime.bundle import Bundle, as_bundle
from posefab.runtime.manifest import Camera, PoseInfo


@dataclass(frozen=True)
class Evaluation:
    """In per cent, measured. All but `float_pck` and `real` are the integer model's."""

    pck: float
    float_pck: float
    argmax_pck: float  # each joint at the centre of its best cell, with no tree
    refined_argmax_pck: float  # the same, moved by the model's shifts
    found: float  # the people whose pose reaches the threshold
    false_alarms: float | None  # the pictures of nobody in which one does
    integer: metrics.Accuracy
    real: metrics.Accuracy
    data: str
    evidence: str = "measured"

    def __str__(self) -> str:
        rows = [("PCK, %", *(f"@{share}" for share in metrics.CURVE), "float @0.2")]
        floats = self.real.by_joint | {"all": self.float_pck}
        rows += [
            (joint, *(f"{value:.1f}" for value in (*curve, floats[joint])))
            for joint, curve in self.integer.curves.items()
        ]
        return "\n".join([table(rows, right=tuple(range(1, len(rows[0])))), *self._remarks()])

    def _remarks(self) -> Iterator[str]:
        yield (
            f"Measured in integers on {self.integer.people:,} people of {self.data}, in shares "
            f"of {self.integer.reference}."
        )
        if self.integer.pcp is not None:
            limbs = ", ".join(f"{name} {p:.1f}" for name, p in self.integer.pcp_by_limb.items())
            yield f"Strict PCP: {self.integer.pcp:.1f}% ({limbs})."
        yield (
            f"Without the tree, PCK@0.2 is {self.refined_argmax_pck:.1f}%, and "
            f"{self.argmax_pck:.1f}% at the centres of the best cells."
        )
        yield f"{self.found:.1f}% of the people reach the threshold."
        if self.false_alarms is not None:
            yield f"So do {self.false_alarms:.1f}% of the pictures of nobody."


def evaluate(
    model: str | Path | Bundle,
    data: str | Path | None = None,
    *,
    split: str = "test",
    negatives: Sequence[str | Path] = (),
    device: str = "cpu",
    weight_bits: Bits = None,
    activation_bits: Bits = None,
) -> Evaluation | LegEvaluation:
    """Score the best pose in each picture, seen at its own scale and centred on black.

    A label-grid model is scored on a window round each labelled pelvis instead.

    Args:
        model: A bundle, or a zoo name or checkpoint, which is quantised as `compile` would.
        data: An LSP folder or a COCO keypoint file. By default, lsp in POSEFAB_DATA.
        split: Of LSP: "test" (the last 1,000), "validation", "train" or "all".
        negatives: Folders of pictures that show nobody, for the share of false alarms.
        device: "cpu" or "cuda", for the integer reference.
        weight_bits: As for `compile_model`. A bundle's widths are fixed.
        activation_bits: The same for activations.
    """
    dataset = read_dataset(public_data() / "lsp" if data is None else data, split)
    if is_bundle(model):
        if weight_bits is not None or activation_bits is not None:
            raise Refused("A bundle's widths are fixed.", "Give the model, or compile it again.")
        network = _of_bundle(as_bundle(model))
    else:
        network = _of_model(name_of(model), weight_bits, activation_bits)
    if isinstance(network, Graph):
        if negatives:
            raise Refused(
                "label-grid is scored on labelled people alone.", "Leave out --negatives."
            )
        return evaluate_legs(network, dataset, device)
    empty = [path for folder in as_paths(negatives) for path in list_pictures(folder)]
    return _evaluation(network, dataset, empty, Reference(network.integer, device))


def _evaluation(
    network: _Network, dataset: Dataset, empty: Sequence[Path], reference: Reference
) -> Evaluation:
    joints, look = network.pose.joints, partial(network.look, reference)
    real = metrics.evaluate(network.in_float(), joints, dataset)
    looks, truths = metrics.gather(look, joints, dataset)
    integer, moved, plain = (
        metrics.score(guesses, joints, truths, dataset.body.joints)
        for guesses in np.stack([poses for _, poses in looks], 1)
    )
    found = passing([score for score, _ in looks], network.pose.threshold)
    nobody = [look(read_shrunk(path, LONGER_SIDE))[0] for path in empty]
    alarms = passing(nobody, network.pose.threshold) if nobody else None
    figures = integer.pck, real.pck, plain.pck, moved.pck, found, alarms
    return Evaluation(*figures, integer, real, str(dataset.source))


@dataclass(frozen=True, eq=False)
class _Network:
    """A pose model's two graphs, which both take pixels at the model's own scale."""

    real: Graph
    integer: Graph
    pose: PoseInfo
    camera: Camera

    def in_float(self) -> metrics.Predict:
        tree = self._tree(self.real)

        def candidates(rgb: Tensor) -> Tensor:
            results = layers(self.real, [self._ordered(rgb)])
            return next(y for node, y, _ in results if node is tree)[0]

        return predictor(candidates, self.pose.stride, self._multiple)

    def look(self, reference: Reference, picture: Picture) -> tuple[float, Points]:
        """The best score, and joints [3, J, 2]: the tree's, and the refined and plain argmax."""
        scores, joints = all_poses(
            partial(self._three_ways, reference), picture, self.pose.stride, self._multiple
        )
        joints[scores == -np.inf] = np.nan
        return float(scores[0]), joints

    def _three_ways(self, reference: Reference, rgb: Tensor) -> Tensor:
        node = self._tree(self.integer)
        tree, format = cast(Tree, node.op), cast(Format, node.format)
        pixels = self._ordered(rgb).permute(0, 2, 3, 1).numpy().astype(np.uint8)
        found = reference.trace([pixels], {node.name, *node.inputs})
        best = as_tensor(found[node.name])[0, 0, 0]
        score = best[:1].where(best[:1] > format.lowest, -math.inf) * format.step
        ways = [best[1:] / tree.cell_steps, *_argmax(tree, as_tensor(found[node.inputs[0]]))]
        return torch.stack([torch.cat([score, joints.flatten()]) for joints in ways])[None]

    def _tree(self, graph: Graph) -> Node:
        return graph[next(out.node for out in graph.outputs if out.name == self.pose.output)]

    def _ordered(self, rgb: Tensor) -> Tensor:
        return rgb if self.camera.channel_order == "rgb" else rgb.flip(1)

    @cached_property
    def _multiple(self) -> int:
        """Every map must keep a whole number of cells, down to the coarsest."""
        tree = self._tree(self.real)
        coarsest = min(node.shape.height for node in self.real.nodes if node is not tree)
        return round(self.camera.model_size[0] / coarsest)


def _argmax(tree: Tree, features: Tensor) -> tuple[Tensor, Tensor]:
    """Each joint's best cell by appearance alone, with and without its shift."""
    terms = tree.term_format.round_(tree.heads.evaluate(features)).float()
    index, width = terms[:, None, : tree.joints].flatten(3).argmax(-1), terms.shape[-1]
    cells = torch.stack([index % width, index // width], -1)
    shifts = terms[:, tree.energy_rows :] / tree.cell_steps
    return refined(cells, shifts) if tree.refines else cells, cells


def _of_model(model: str | Path, weight_bits: Bits, activation_bits: Bits) -> _Network | Graph:
    found = quantise_model(
        model, Framing(), weight_bits=weight_bits, activation_bits=activation_bits
    )
    if finds_legs(found.integer):
        return found.integer
    return _Network(found.real, found.integer, _pose(found.pose, model), found.camera)


def _of_bundle(bundle: Bundle) -> _Network | Graph:
    if finds_legs(graph := load_graph(bundle.path)):
        return graph
    manifest, port = bundle.manifest, bundle.manifest.inputs.ports[0]
    pose = _pose(manifest.pose, bundle.path)
    if not manifest.camera.pictures or port.shape[2] != 3:
        raise Refused(f"{bundle.path} does not take colour pictures.", "Give a bundle that does.")
    std = tuple(1 / gain for gain in port.scale)
    mean = tuple(-offset / gain for gain, offset in zip(port.scale, port.offset, strict=True))
    real = lower(import_onnx(load_onnx(bundle.path / "model.onnx")), Preprocessing(255, mean, std))
    return _Network(real, without_camera(graph), pose, manifest.camera)


def _pose(pose: PoseInfo | None, model: str | Path) -> PoseInfo:
    if pose is None:
        raise Refused(f"{model} gives no poses.", "Use `posefab verify` for other networks.")
    return pose
