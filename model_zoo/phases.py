"""The phases of training. Each changes the model's form at its start and restores it at its end."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from posefab.model_zoo import grid, losses
from posefab.model_zoo.batches import Batch, Batches
from posefab.model_zoo.optimiser import Optimiser
from posefab.model_zoo.pose_edge import Conv, PoseEdge

WARM_UP = 200
DECAY_SHARE = 0.7
LEAST_GAIN = 0.02  # a term with no weight could not be unfolded for further training
MOST_SEARCHED = 128  # crops in a batch: whole maps take several times the memory of a float step
KERNEL_NORM = 2.5  # where Muon and its weight decay hold an output channel's weights


@dataclass(frozen=True)
class Phase(abc.ABC):
    name: str
    steps: int
    rate: float  # relative to the optimiser's own
    bfloat16: bool
    is_compiled: bool = False
    is_replayable = True

    @abc.abstractmethod
    def begin(self, model: PoseEdge, sample: Batch) -> Optimiser: ...

    @abc.abstractmethod
    def end(self, model: PoseEdge) -> None: ...

    def loss(self, model: PoseEdge, batch: Batch) -> Tensor:
        _constrain(model)
        # Left free, all the tree's weights grow, which makes the soft hinge hard and noisy.
        model.tree.appearance_weights.detach().fill_(1)
        loss = _compiled_loss() if self.is_compiled else losses.total_loss
        return loss(model, batch.pixels, batch.cells, self.bfloat16)

    def pace(self, step: int) -> float:
        """The learning rate: it rises, holds, then falls in a line to nothing."""
        return self.rate * min((step + 1) / min(WARM_UP, self.steps / 10), self._left(step))

    def draw(self, batches: Batches, start: int, step: int, size: int) -> Batch:
        """So small a network underfits, so the augmentation eases as the rate falls."""
        return batches.draw(start + step, size, 0.5 + 0.5 * self._left(step), slim=True)

    def _left(self, step: int) -> float:
        return min(1, (self.steps - step) / (self.steps * DECAY_SHARE))


class FromScratch(Phase):
    """Trains the backbone, the heads and the tree in float, with batch normalisation."""

    def begin(self, model: PoseEdge, sample: Batch) -> Optimiser:
        self._normalise(model, sample)
        kernels = [conv.weight for conv in model.backbone[1:]]
        taken = set(kernels)
        return Optimiser(kernels, [p for p in model.parameters() if p not in taken])

    def end(self, model: PoseEdge) -> None:
        for conv in model.backbone:
            conv.fold()

    def _normalise(self, model: PoseEdge, sample: Batch) -> None:
        for conv in model.backbone:
            conv.normalise()


class FromCheckpoint(FromScratch):
    """The same, after putting batch normalisation back so that the network's function stays."""

    @torch.no_grad()
    def _normalise(self, model: PoseEdge, sample: Batch) -> None:
        inputs: dict[nn.Module, Tensor] = {}
        hooks = [
            conv.register_forward_pre_hook(lambda layer, given: inputs.update({layer: given[0]}))
            for conv in model.backbone
        ]
        model.features(sample.pixels)
        for conv, hook in zip(model.backbone, hooks, strict=True):
            hook.remove()
            conv.unfold(inputs[conv], KERNEL_NORM)


class OnGrid(Phase):
    """Tunes the folded network with its backbone's weights rounded as in the hardware."""

    def begin(self, model: PoseEdge, sample: Batch) -> Optimiser:
        for name, layer in model.named_children():
            if isinstance(layer, Conv):
                grid.attach(layer, name)
        return Optimiser([], list(model.parameters()))

    def end(self, model: PoseEdge) -> None:
        for conv in model.backbone:
            grid.settle(conv)

    def draw(self, batches: Batches, start: int, step: int, size: int) -> Batch:
        """The weights' last steps see pictures much as they are, and small data sets more."""
        return batches.draw(start + step, size, strength=0.25, evenly=True)


class Structured(Phase):
    """Fits the tree's weights and parabolas to whole poses, as the paper's SVM does."""

    is_replayable = False

    def begin(self, model: PoseEdge, sample: Batch) -> Optimiser:
        return Optimiser([], list(model.tree.parameters()))

    def draw(self, batches: Batches, start: int, step: int, size: int) -> Batch:
        return super().draw(batches, start, step, min(size, MOST_SEARCHED))

    def loss(self, model: PoseEdge, batch: Batch) -> Tensor:
        _constrain(model)
        with torch.no_grad():
            appearance, pairwise, *_ = model.maps(batch.pixels)
        return losses.structured_loss(model.tree, appearance, pairwise, batch.cells)

    @torch.no_grad()
    def end(self, model: PoseEdge) -> None:
        """The compiler would multiply the heads by the tree's weights and round them: do so now."""
        _constrain(model)
        model.fold_gains()
        for head in model.heads:
            grid.attach(head, "tree")
            grid.settle(head)


@functools.cache
def _compiled_loss() -> Callable[[PoseEdge, Tensor, Tensor, bool], Tensor]:
    return torch.compile(losses.total_loss, dynamic=False)


def _constrain(model: PoseEdge) -> None:
    if not model.tree.tables:
        model.tree.deformation.detach()[..., 1::2].clamp_(min=0)
    model.tree.appearance_weights.detach().clamp_(min=LEAST_GAIN)
    model.tree.pairwise_weights.detach().clamp_(min=LEAST_GAIN)
