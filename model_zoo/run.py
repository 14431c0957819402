"""The training loop, and the file from which it resumes."""

from __future__ import annotations

import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Protocol, TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

from posefab.errors import Failed, Refused
from posefab.model_zoo.batches import Batch, Batches
from posefab.model_zoo.checkpoint import read_tensors, refusing_damage, write_tensors
from posefab.model_zoo.feed import feed, moved
from posefab.model_zoo.gradients import Gradients, Replayed
from posefab.model_zoo.optimiser import Optimiser

SAVE_SECONDS = 20

Model = TypeVar("Model", bound=nn.Module, contravariant=True)


class Stage(Protocol[Model]):
    """One phase of a run. `loss` takes what `draw` gives."""

    @property
    def name(self) -> str: ...

    @property
    def steps(self) -> int: ...

    @property
    def is_replayable(self) -> bool:
        """Whether `loss` can be recorded as a CUDA graph."""

    def begin(self, model: Model, sample: Batch) -> Optimiser: ...

    def draw(self, batches: Batches, start: int, step: int, size: int) -> Any: ...

    def loss(self, model: Model, batch: Any) -> Tensor: ...

    def pace(self, step: int) -> float: ...

    def end(self, model: Model) -> None: ...


@dataclass(frozen=True)
class Run:
    """`identity` stands for the data and the settings: only the same ones may resume."""

    model: nn.Module
    batches: Batches
    phases: Sequence[Stage[Any]]
    state: Path
    identity: str
    batch: int
    device: str

    def finish(self) -> None:
        """Trains the model, from the saved step if there is one, and leaves it on the CPU."""
        done, saved = self._saved()
        self.model.to(self.device)
        starts = list(itertools.accumulate((phase.steps for phase in self.phases), initial=0))
        with tqdm(
            total=starts[-1], initial=done, unit="step", mininterval=1, smoothing=0.05
        ) as bar:
            for phase, start in zip(self.phases, starts, strict=False):
                # A finished phase is passed through too, for the form that it leaves the model in.
                sample = moved(self.batches.draw(start, self.batch), self.device)
                optimiser = phase.begin(self.model, sample)
                if start < done <= start + phase.steps:
                    self._restore(saved, optimiser)
                bar.set_description(phase.name, refresh=False)
                self._train(phase, optimiser, start, max(done, start), bar)
                phase.end(self.model)
        self.model.cpu()

    def _train(
        self, phase: Stage[Any], optimiser: Optimiser, start: int, first: int, bar: tqdm[NoReturn]
    ) -> None:
        steps = range(first - start, phase.steps)
        drawn = feed(partial(phase.draw, self.batches, start, size=self.batch), steps, self.device)
        plain = Gradients(partial(phase.loss, self.model), optimiser.parameters)
        descend = Replayed(plain) if self.device == "cuda" and phase.is_replayable else plain
        saved_at, losses = time.monotonic(), []
        for step, batch in zip(steps, drawn, strict=True):
            loss, gradients = descend(batch)
            optimiser.step(gradients, phase.pace(step))
            losses.append(loss.clone())  # to read each would keep a GPU waiting
            if time.monotonic() - saved_at >= SAVE_SECONDS or step + 1 == phase.steps:
                bar.set_postfix(loss=f"{_finite_mean(losses, start + step):.3f}", refresh=False)
                self._save(start + step + 1, optimiser)
                saved_at, losses = time.monotonic(), []
            bar.update()

    def _save(self, done: int, optimiser: Optimiser) -> None:
        parts = {"model": self.model.state_dict(), "optimiser": optimiser.state()}
        tensors = {
            f"{part}.{name}": t for part, state in parts.items() for name, t in state.items()
        }
        write_tensors(self.state, tensors, {"identity": self.identity, "step": str(done)})

    def _saved(self) -> tuple[int, dict[str, Tensor]]:
        if not self.state.exists():
            return 0, {}
        tensors, metadata = read_tensors(self.state)
        if metadata.get("identity") != self.identity:
            raise Refused(
                f"{self.state} holds an unfinished run with other data or settings.",
                "Repeat its command to resume it, or delete that file to start afresh.",
            )
        return int(metadata["step"]), tensors

    def _restore(self, saved: Mapping[str, Tensor], optimiser: Optimiser) -> None:
        def part(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): t for k, t in saved.items() if k.startswith(prefix)}

        with refusing_damage(self.state):
            self.model.load_state_dict(part("model."))
            optimiser.restore(part("optimiser."))


def _finite_mean(losses: list[Tensor], step: int) -> float:
    mean = torch.stack(losses).mean()
    if not mean.isfinite():
        raise Failed(f"The loss has become {mean.item()} by step {step}.", "Check the labels.")
    return mean.item()
