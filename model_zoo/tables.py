"""The recipe that turns a trained pose-edge's parabolas into tables, and fits those."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from posefab.errors import Refused
from posefab.model_zoo.batches import Batch
from posefab.model_zoo.course import Course, Settings, Trained
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.grid import WIDTHS
from posefab.model_zoo.losses import structured_loss
from posefab.model_zoo.network import ZooNetwork
from posefab.model_zoo.optimiser import Optimiser
from posefab.model_zoo.phases import Structured
from posefab.model_zoo.pose_edge import PoseEdge
from posefab.model_zoo.training import body_for

RATE = 1.0


@dataclass(frozen=True)
class Recipe(Settings):
    steps: int = 400


class Kernels(Structured):
    """Fits the tree's kernels to whole poses. All other weights stay as they are."""

    def begin(self, model: PoseEdge, sample: Batch) -> Optimiser:
        model.requires_grad_(False).to(memory_format=torch.channels_last)
        return Optimiser([], [model.tree.deformation.requires_grad_()])

    def loss(self, model: PoseEdge, batch: Batch) -> Tensor:
        with torch.autocast(batch.crops.device.type, torch.bfloat16, enabled=self.bfloat16):
            features = model.features(batch.pixels)
        appearance, pairwise = (_planar(head, features.float()) for head in model.heads[:2])
        return structured_loss(model.tree, appearance, pairwise, batch.cells)

    def end(self, model: PoseEdge) -> None:
        """The heads have not changed, so there is nothing to round."""
        model.requires_grad_()


def _planar(head: nn.Conv2d, features: Tensor) -> Tensor:
    """A 1x1 head's maps, one after another in memory, which is how the tree's search reads them."""
    assert head.bias is not None
    weights = head.weight.flatten(1).expand(len(features), -1, -1)
    maps = torch.baddbmm(head.bias[:, None], weights, features.flatten(2))
    return torch.unflatten(maps, 2, features.shape[2:])


def train(
    datasets: Sequence[Dataset],
    empty: Sequence[Path],
    output: Path,
    recipe: Recipe,
    start: ZooNetwork | None = None,
) -> Trained:
    if not isinstance(start, PoseEdge):
        raise Refused(
            "Tables start from the parabolas of a trained pose-edge network.",
            "Train one without --tables, and then give it as --start.",
        )
    model = copy.deepcopy(start)
    model.tree = model.tree.with_tables()
    return fit_kernels(datasets, empty, output, recipe, model)


def fit_kernels(
    datasets: Sequence[Dataset],
    empty: Sequence[Path],
    output: Path,
    recipe: Recipe,
    model: PoseEdge,
) -> Trained:
    """Trains the kernels that the model has, parabolas or tables, in place."""
    body = body_for(datasets[0].body, model)
    if body.joints != model.tree.joints:
        raise Refused(
            f"The model has the joints {model.tree.joints}, and the data has {body.joints}.",
            "Train it on this data without --tables first.",
        )
    course = Course(body, datasets, empty, output, recipe)
    course.run(model, [Kernels("kernels", recipe.steps, RATE, recipe.bfloat16)])
    return course.conclude(model, model.tree, WIDTHS)
