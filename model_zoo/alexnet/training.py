"""The recipe that trains pose-alexnet, from data sets to a checkpoint that is ready to compile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from posefab.compile.maxsum import Skeleton
from posefab.compile.widths import Widths
from posefab.errors import Refused
from posefab.model_zoo.alexnet.classes import BODY, count_classes, limbs_of
from posefab.model_zoo.alexnet.network import PatchClassifier, PoseAlexNet, sizes
from posefab.model_zoo.alexnet.patches import STRENGTH, Classifying
from posefab.model_zoo.alexnet.svm import fit_tree
from posefab.model_zoo.batches import Batches
from posefab.model_zoo.course import Course, Settings, Trained
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.limb_types import augmented_cells, fit_offsets
from posefab.model_zoo.people import Body
from posefab.runtime.joints import find

# In 8 bits, neighbouring cells of the upsampled logarithms would often tie.
_LOGARITHMS = [
    f"{maps}.{layer}"
    for maps in ("appearance", "pairwise")
    for layer in ("log#3.low", "log#3", "upsample.lines", "upsample")
]
WIDTHS = Widths(activations={"softmax": 16, "tree.maps": 11} | dict.fromkeys(_LOGARITHMS, 11))
LEAST_WHOLE = 0.05  # of the people, with every joint labelled
REACHED = 0.98  # the share of limbs that lie within the radius of some type


@dataclass(frozen=True)
class Recipe(Settings):
    """The defaults are those of the shipped checkpoint."""

    steps: int = 4500
    width: float = 0.16
    types: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes(self.width)
        if self.types < 1:
            raise Refused(f"A limb cannot have {self.types} types.", "Give at least one.")


def train(
    datasets: Sequence[Dataset],
    empty: Sequence[Path],
    output: Path,
    recipe: Recipe,
    start: PoseAlexNet | None = None,
) -> Trained:
    """The first data set gives the joints: the paper's 13 if it has them all."""
    body = _body(datasets[0].body)
    _check(body, empty, recipe, start)
    course = Course(body, datasets, empty, output, recipe)
    skeleton = _skeleton(course.batches, recipe.types)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        classifier = PatchClassifier(skeleton, recipe.width)
        model = PoseAlexNet(skeleton, body.joints, width=recipe.width)
    classifier.to(memory_format=torch.channels_last)
    course.run(classifier, [Classifying(skeleton, recipe.steps, recipe.bfloat16)])
    model.adopt(classifier)
    fit_tree(model, course.batches)
    return course.conclude(model, model.tree, WIDTHS)


def _body(labelled: Body) -> Body:
    return BODY if min(find(BODY.joints, labelled.joints)) >= 0 else labelled


def _check(body: Body, empty: Sequence[Path], recipe: Recipe, start: PoseAlexNet | None) -> None:
    count_classes(body.parents, recipe.types)
    if start is not None:
        raise Refused(
            "pose-alexnet is trained from scratch, since its classes come from the data.",
            "Give --network pose-alexnet in place of --start.",
        )
    if not empty:
        raise Refused(
            "The SVM of pose-alexnet needs pictures that show nobody.", "Give --negatives FOLDER."
        )


def _skeleton(batches: Batches, types: int) -> Skeleton:
    """Fewer types need a wider radius."""
    cells = augmented_cells(batches, STRENGTH)
    if np.isfinite(cells).all((1, 2)).mean() < LEAST_WHOLE:
        raise Refused(
            f"The SVM needs whole poses, and under {LEAST_WHOLE:.0%} of these people have them.",
            "Label every joint of more people, hidden ones too, or drop the rare joints.",
        )
    skeleton = Skeleton(batches.body.parents, fit_offsets(batches.body, cells, types), 0)
    steps = limbs_of(torch.from_numpy(cells), skeleton).abs().amax(-1).amin(-1)
    return replace(skeleton, radius=math.ceil(steps.nanquantile(REACHED)), pairing="cartesian")
