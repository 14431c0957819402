"""Training the classifier: which patches of a crop it sees, and what it should say of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from posefab.compile.maxsum import Skeleton
from posefab.model_zoo.alexnet.classes import fitting_classes, membership
from posefab.model_zoo.alexnet.network import STRIDE, UPSAMPLING, PatchClassifier
from posefab.model_zoo.batches import Batch, Batches
from posefab.model_zoo.optimiser import Optimiser

STRENGTH = 0.5  # of the zoo's augmentation, which is about the paper's zoom and turn
SCATTER = (0.6, 0.6, 0.6, 2.5, 2.5)  # of the patches drawn round each joint, in strides
ANYWHERE = 24  # further patches of each crop
SPREAD = 0.6  # of a joint's claim on the patches round it, in strides
RATE = 1.5
WARM_UP = 120
DECAY_SHARE = 0.6


class Patches(NamedTuple):
    crops: Batch
    places: Tensor  # [B, N, 2], in strides
    classes: Tensor  # [B, J, classes]: those that each joint may have


@dataclass(frozen=True)
class Classifying:
    """The one phase of gradient descent."""

    skeleton: Skeleton
    steps: int
    bfloat16: bool
    name: str = "patches"
    is_replayable = True

    def begin(self, model: PatchClassifier, sample: Batch) -> Optimiser:
        convolutions = model.trunk.convolutions
        for conv in convolutions:
            conv.normalise()
        kernels = [*(conv.weight for conv in convolutions[1:]), model.fc6.weight, model.fc7.weight]
        taken = set(kernels)
        return Optimiser(kernels, [p for p in model.parameters() if p not in taken])

    def end(self, model: PatchClassifier) -> None:
        for conv in model.trunk.convolutions:
            conv.fold()

    def pace(self, step: int) -> float:
        return RATE * min((step + 1) / WARM_UP, 1, (1 - step / self.steps) / DECAY_SHARE)

    def draw(self, batches: Batches, start: int, step: int, size: int) -> Patches:
        crops = batches.draw(start + step, size, STRENGTH, slim=True)
        places = _places(crops, np.random.default_rng([batches.seed, step, 1]))
        return Patches(crops, places, fitting_classes(crops.cells, self.skeleton, self._table))

    def loss(self, model: PatchClassifier, batch: Patches) -> Tensor:
        with torch.autocast(batch.places.device.type, torch.bfloat16, enabled=self.bfloat16):
            logits = model(batch.crops.pixels, batch.places)
        return cross_entropy(logits.float(), batch.places, _in_strides(batch.crops), batch.classes)

    @cached_property
    def _table(self) -> Tensor:
        return membership(self.skeleton)


def cross_entropy(logits: Tensor, places: Tensor, joints: Tensor, classes: Tensor) -> Tensor:
    """A patch is shared between the joints near its centre, and the rest of it is background."""
    distances = (places[:, :, None] - joints[:, None]).square().sum(-1)
    claims = (-distances / (2 * SPREAD**2)).clamp(min=-30).exp().nan_to_num()
    claims = claims / claims.sum(-1, keepdim=True).clamp(min=1)
    logs = logits.log_softmax(-1)
    of_joints = (logs.clamp(min=-40).exp() @ classes.float().mT).log()
    return -((claims * of_joints).sum(-1) + (1 - claims.sum(-1)) * logs[..., -1]).mean()


def _in_strides(crops: Batch) -> Tensor:
    return (crops.cells + 0.5) / UPSAMPLING - 0.5


def _places(crops: Batch, rng: np.random.Generator) -> Tensor:
    """Patches on and near each joint, and anywhere. One that would miss the crop goes anywhere."""
    joints, side = _in_strides(crops).numpy(), np.array(crops.crops.shape[2:0:-1]) // STRIDE
    near = np.hstack([rng.normal(0, scatter, joints.shape) + joints for scatter in SCATTER]).round()
    places = rng.integers(side, size=(len(joints), near.shape[1] + ANYWHERE, 2))
    is_inside = ((near >= 0) & (near < side)).all(-1)
    places[:, ANYWHERE:][is_inside] = near[is_inside]
    return torch.from_numpy(places)
