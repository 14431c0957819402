"""The recipe that trains pose-edge, from data sets to a checkpoint that is ready to compile."""

from __future__ import annotations

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from posefab.model_zoo import phases
from posefab.model_zoo.batches import Batches
from posefab.model_zoo.course import Course, Settings, Trained
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.grid import WIDTHS
from posefab.model_zoo.inherit import inherit
from posefab.model_zoo.limb_types import fit_skeleton
from posefab.model_zoo.people import Body
from posefab.model_zoo.pose_edge import PoseEdge
from posefab.runtime.joints import find

STEPS = 40_000
WORTH_COMPILING = 8000  # steps: compiling takes minutes, and then saves a quarter


@dataclass(frozen=True)
class Recipe(Settings):
    """`steps` are those of the first phase. The two later ones add a few per cent."""

    steps: int = STEPS

    def phases(self, is_fresh: bool) -> list[phases.Phase]:
        first, rate = (phases.FromScratch, 1.0) if is_fresh else (phases.FromCheckpoint, 0.3)
        can_compile = self.device == "cpu" and shutil.which("g++") is not None
        compiles = can_compile and self.steps >= WORTH_COMPILING
        return [
            first("float", self.steps, rate, self.bfloat16, compiles),
            phases.OnGrid("narrow weights", math.ceil(self.steps / 50), 0.04, self.bfloat16),
            phases.Structured("tree", math.ceil(self.steps / 160), 0.5, self.bfloat16),
        ]


def train(
    datasets: Sequence[Dataset],
    empty: Sequence[Path],
    output: Path,
    recipe: Recipe,
    start: PoseEdge | None = None,
) -> Trained:
    """The first data set gives the joints."""
    course = Course(body_for(datasets[0].body, start), datasets, empty, output, recipe)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        model = _first_model(course.batches, start)
    course.run(model, recipe.phases(start is None))
    return course.conclude(model, model.tree, WIDTHS)


def body_for(labelled: Body, start: PoseEdge | None) -> Body:
    """A checkpoint keeps its tree if the data has the same joints."""
    if start and sorted(find(start.tree.joints, labelled.joints)) == [*range(len(labelled.joints))]:
        return Body(start.tree.joints, start.tree.skeleton.parents)
    return labelled


def _first_model(batches: Batches, start: PoseEdge | None) -> PoseEdge:
    if start and start.tree.joints == batches.body.joints:
        model = _continued(start)
    else:
        model = _fresh(batches)
        if start:
            inherit(model, _continued(start), batches.draw(0, 64, 0.3))
    return model.to(memory_format=torch.channels_last)


def _continued(start: PoseEdge) -> PoseEdge:
    model = PoseEdge(start.tree.skeleton, start.tree.joints)
    weights = start.state_dict()
    if start.tree.tables:  # the backbone learns beside parabolas, which start afresh
        del weights["tree.deformation"]
    model.load_state_dict(model.state_dict() | weights)
    model.unfold_gains()
    return model


def _fresh(batches: Batches) -> PoseEdge:
    model = PoseEdge(fit_skeleton(batches), batches.body.joints)
    # At first no joint is anywhere, and every type is as likely as any other.
    nn.init.constant_(model.get_parameter("appearance.bias"), -5)
    nn.init.constant_(model.get_parameter("pairwise.bias"), -2.4)
    # Neighbouring terms share their evidence, so a weight of 1 would count it often.
    nn.init.constant_(model.tree.pairwise_weights, 0.25)
    return model
