"""What the training of every pose network begins and ends with."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from posefab.compile.calibrate import calibrate_pictures
from posefab.compile.reference import check_device
from posefab.compile.widths import Widths
from posefab.errors import Refused
from posefab.model_zoo.batches import CROP, Batches
from posefab.model_zoo.checkpoint import CALIBRATION_KEY, WIDTHS_KEY, save_checkpoint
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.export import export
from posefab.model_zoo.layers import PoseTree
from posefab.model_zoo.metrics import Accuracy, evaluate
from posefab.model_zoo.network import ZooNetwork
from posefab.model_zoo.people import Body, at_training_scale
from posefab.model_zoo.predict import predictor
from posefab.model_zoo.run import Run, Stage
from posefab.model_zoo.threshold import Threshold, fit_threshold

CALIBRATION_CROPS = 128
MAX_HELD_OUT_EMPTY = 500
BATCH, MAX_BATCH = 32, 2048


@dataclass(frozen=True)
class Settings:
    steps: int
    seed: int = 0
    batch: int = BATCH
    device: str = field(default="cpu", repr=False)  # a run may resume on the other

    def __post_init__(self) -> None:
        if self.steps < 1 or not 0 <= self.seed < 2**63:
            raise Refused(
                f"Training cannot take {self.steps} steps with the seed {self.seed}.",
                "Give at least one step, and a seed from 0 to 2^63 - 1.",
            )
        if not 2 <= self.batch <= MAX_BATCH:
            raise Refused(f"A batch cannot have {self.batch} crops.", f"Give 2 to {MAX_BATCH}.")
        if self.device not in ("cpu", "cuda"):
            raise Refused(f"Training cannot run on {self.device!r}.", "Choose cpu or cuda.")
        check_device(self.device, "Train with --device cpu")

    @property
    def bfloat16(self) -> bool:
        """Only where the hardware has it: emulated, it is slower than float32."""
        if self.device == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)


@dataclass(frozen=True)
class Trained:
    """Both are measured on pictures that were held out."""

    validation: Accuracy
    threshold: Threshold

    def __str__(self) -> str:
        return (
            f"PCK@0.2 on {self.validation.people} held-out people: {self.validation.pck:.1f}% "
            "(measured, in float)."
        )


class Course:
    """Ends in the checkpoint `output`, and until then keeps a state beside it to resume from.

    The first data set gives the validation pictures. `empty` show nobody.
    """

    def __init__(
        self,
        body: Body,
        datasets: Sequence[Dataset],
        empty: Sequence[Path],
        output: Path,
        recipe: Settings,
    ) -> None:
        first, self._validation = datasets[0].with_body(body).hold_out()
        groups = [first, *(other.with_body(body) for other in datasets[1:])]
        self._held_out = list(empty[4::5][:MAX_HELD_OUT_EMPTY])
        backgrounds = [path for path in empty if path not in self._held_out]
        people = [at_training_scale(group.people, body) for group in groups]
        self.batches = Batches(body, people, backgrounds, recipe.seed)
        self._output, self._recipe = output, recipe
        self._state = output.with_name(f"{output.name}.resume")

    def run(self, model: nn.Module, phases: Sequence[Stage[Any]]) -> None:
        batch, device = self._recipe.batch, self._recipe.device
        if device == "cuda":
            self.batches.decode()
        run = Run(model, self.batches, phases, self._state, self._identity(model), batch, device)
        try:
            run.finish()
        except torch.OutOfMemoryError:
            raise Refused(
                f"The GPU has no room for a batch of {batch} crops.",
                f"Free it and repeat the command, or delete {self._state} and lower --batch.",
            ) from None

    def conclude(self, model: ZooNetwork, tree: PoseTree, widths: Widths) -> Trained:
        """Sets the threshold and the calibration, and writes the checkpoint."""
        # The other half of the empty pictures can test the threshold.
        threshold = fit_threshold(model.eval(), self._validation, self._held_out[::2])
        trained = Trained(evaluate(predictor(model), tree.joints, self._validation), threshold)
        tree.threshold = threshold.score
        self._calibrate(model, widths)
        record = json.dumps(asdict(self._recipe) | asdict(trained))
        save_checkpoint(model, self._output, {"posefab.training": record})
        self._state.unlink()
        return trained

    def _identity(self, model: nn.Module) -> str:
        names = [path.name for path in self.batches.empty]
        digest = hashlib.sha256(repr((self._recipe, self.batches.body, names)).encode())
        digest.update(
            safetensors.torch.save({k: v.contiguous() for k, v in model.state_dict().items()})
        )
        for group in self.batches.groups:
            digest.update(
                repr([(person.path.name, person.joints.tolist()) for person in group]).encode()
            )
        return digest.hexdigest()

    def _calibrate(self, model: ZooNetwork, widths: Widths) -> None:
        crops = self.batches.draw(0, CALIBRATION_CROPS).crops.numpy()
        calibration = calibrate_pictures(export(model, (1, 3, CROP, CROP)), crops)
        model.onnx_metadata.update({CALIBRATION_KEY: calibration, WIDTHS_KEY: widths.to_json()})
