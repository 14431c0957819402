"""The recipe that turns a trained pose-edge's parabolas into tables, and fits those."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from posefab.errors import Refused
from posefab.model_zoo.batches import Batch
from posefab.model_zoo.course import Course, Settings, Trained
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.grid import WIDTHS
from posefab.model_zoo.network import ZooNetwork
from posefab.model_zoo.optimiser import Optimiser
from posefab.model_zoo.phases import Structured
from posefab.model_zoo.pose_edge import PoseEdge
from posefab.model_zoo.training import body_for

RATE = 1.0


@dataclass(frozen=True)
class Recipe(Settings):
    steps: int = 600


class Kernels(Structured):
    """Fits the tree's kernels to whole poses. All other weights stay as they are."""

    def begin(self, model: PoseEdge, sample: Batch) -> Optimiser:
        return Optimiser([], [model.tree.deformation])

    def end(self, model: PoseEdge) -> None:
        """The heads have not changed, so there is nothing to round."""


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
