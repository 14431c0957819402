"""The recipe that trains pose-edge, from data sets to a checkpoint that is ready to compile."""

from __future__ import annotations

import hashlib
import json
import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from posefab.compile.calibrate import calibrate_pictures
from posefab.errors import Refused
from posefab.model_zoo import phases
from posefab.model_zoo.batches import CROP, Batches
from posefab.model_zoo.checkpoint import CALIBRATION_KEY, WIDTHS_KEY, save_checkpoint
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.export import export
from posefab.model_zoo.grid import WIDTHS
from posefab.model_zoo.limb_types import fit_skeleton
from posefab.model_zoo.metrics import Accuracy, evaluate
from posefab.model_zoo.people import Body, at_training_scale
from posefab.model_zoo.pose_edge import PoseEdge
from posefab.model_zoo.predict import predictor
from posefab.model_zoo.run import Run
from posefab.model_zoo.threshold import Threshold, fit_threshold
from posefab.runtime.joints import find

STEPS = 40_000
WORTH_COMPILING = 8000  # steps: compiling takes minutes, and then saves a quarter
CALIBRATION_CROPS = 128
MAX_HELD_OUT_EMPTY = 500


def _has_bfloat16() -> bool:
    return any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)


@dataclass(frozen=True)
class Recipe:
    """`steps` are those of the first phase. The two later ones add a few per cent."""

    steps: int = STEPS
    seed: int = 0
    bfloat16: bool = field(default_factory=_has_bfloat16)  # emulated, it is slower than float32

    def __post_init__(self) -> None:
        if self.steps < 1 or not 0 <= self.seed < 2**63:
            raise Refused(
                f"Training cannot take {self.steps} steps with the seed {self.seed}.",
                "Give at least one step, and a seed from 0 to 2^63 - 1.",
            )

    def phases(self, is_fresh: bool) -> list[phases.Phase]:
        first, rate = (phases.FromScratch, 1.0) if is_fresh else (phases.FromCheckpoint, 0.3)
        compiles = self.steps >= WORTH_COMPILING and shutil.which("g++") is not None
        return [
            first("float", self.steps, rate, self.bfloat16, compiles),
            phases.OnGrid("narrow weights", math.ceil(self.steps / 50), 0.04, self.bfloat16),
            phases.Structured("tree", math.ceil(self.steps / 160), 0.5, self.bfloat16),
        ]


@dataclass(frozen=True)
class Trained:
    """Both are measured on pictures that were held out."""

    validation: Accuracy
    threshold: Threshold


def train(
    datasets: Sequence[Dataset],
    empty: Sequence[Path],
    output: Path,
    recipe: Recipe,
    start: PoseEdge | None = None,
) -> Trained:
    """Writes the checkpoint `output`, and until then a state beside it, from which it resumes.

    The first data set gives the joints and the validation pictures. `empty` show nobody.
    """
    body = _body(datasets[0].body, start)
    first, validation = datasets[0].with_body(body).hold_out()
    groups = [first, *(other.with_body(body) for other in datasets[1:])]
    held_out = list(empty[4::5][:MAX_HELD_OUT_EMPTY])
    backgrounds = [path for path in empty if path not in held_out]
    people = [at_training_scale(group.people, body) for group in groups]
    batches = Batches(body, people, backgrounds, recipe.seed)

    state = output.with_name(f"{output.name}.resume")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        model = _first_model(batches, start)
    identity = _identity(recipe, batches, model)
    Run(model, batches, recipe.phases(start is None), state, identity).finish()

    threshold = fit_threshold(model.eval(), validation, held_out[::2])  # the rest can test it
    trained = Trained(evaluate(predictor(model), body.joints, validation), threshold)
    model.tree.threshold = threshold.score
    _calibrate(model, batches)
    save_checkpoint(
        model, output, {"posefab.training": json.dumps(asdict(recipe) | asdict(trained))}
    )
    state.unlink()
    return trained


def _body(labelled: Body, start: PoseEdge | None) -> Body:
    """A checkpoint keeps its tree if the data has the same joints."""
    if start and sorted(find(start.tree.joints, labelled.joints)) == [*range(len(labelled.joints))]:
        return Body(start.tree.joints, start.tree.skeleton.parents)
    return labelled


def _first_model(batches: Batches, start: PoseEdge | None) -> PoseEdge:
    joints = batches.body.joints
    if start and start.tree.joints == joints:
        model = PoseEdge(start.tree.skeleton, joints)
        model.load_state_dict(model.state_dict() | start.state_dict())
        model.unfold_gains()
    else:
        model = PoseEdge(fit_skeleton(batches), joints)
        # At first no joint is anywhere, and every type is as likely as any other.
        nn.init.constant_(model.get_parameter("appearance.bias"), -5)
        nn.init.constant_(model.get_parameter("pairwise.bias"), -2.4)
        # Neighbouring terms share their evidence, so a weight of 1 would count it often.
        nn.init.constant_(model.tree.pairwise_weights, 0.25)
        for ours, theirs in zip(model.backbone, start.backbone if start else (), strict=False):
            ours.load_state_dict(theirs.state_dict())
    return model.to(memory_format=torch.channels_last)  # type: ignore


def _identity(recipe: Recipe, batches: Batches, model: PoseEdge) -> str:
    digest = hashlib.sha256(repr((recipe, batches.body, [p.name for p in batches.empty])).encode())
    digest.update(
        safetensors.torch.save({k: v.contiguous() for k, v in model.state_dict().items()})
    )
    for group in batches.groups:
        digest.update(
            repr([(person.path.name, person.joints.tolist()) for person in group]).encode()
        )
    return digest.hexdigest()


def _calibrate(model: PoseEdge, batches: Batches) -> None:
    pictures = batches.draw(0, CALIBRATION_CROPS).pixels.permute(0, 2, 3, 1).byte().numpy()
    calibration = calibrate_pictures(export(model, (1, 3, CROP, CROP)), pictures)
    model.onnx_metadata.update({CALIBRATION_KEY: calibration, WIDTHS_KEY: WIDTHS.to_json()})
