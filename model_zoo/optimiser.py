"""Muon for the backbone's convolutions and AdamW for the rest, as one optimiser."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

MUON_RATE = 0.01
ADAM_RATE = 0.004


class Optimiser:
    """`kernels` must be channels-last, so that Muon can work on 2-D views of them."""

    def __init__(self, kernels: Sequence[Tensor], others: Sequence[Tensor]) -> None:
        self._kernels, self.parameters = kernels, [*kernels, *others]
        self._matrices = [k.detach().movedim(1, -1).view(len(k), -1) for k in kernels]
        adam = torch.optim.AdamW(others, ADAM_RATE, (0.9, 0.99), weight_decay=0.005)
        self._parts: dict[str, torch.optim.Optimizer] = {"adam": adam}
        if kernels:
            self._parts["muon"] = torch.optim.Muon(self._matrices, MUON_RATE, weight_decay=0.015)

    def step(self, gradients: Sequence[Tensor | None], pace: float) -> None:
        """Descends the gradients of `parameters` at `pace` times the full learning rates."""
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = kernel.grad.movedim(1, -1).reshape(matrix.shape)
        for part in self._parts.values():
            part.param_groups[0]["lr"] = part.defaults["lr"] * pace
            part.step()
        for parameter in self.parameters:
            parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}.{index}.{key}": value
            for name, part in self._parts.items()
            for index, entry in part.state_dict()["state"].items()
            for key, value in entry.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        saved = {name: part.state_dict() for name, part in self._parts.items()}
        for path, value in state.items():
            name, index, key = path.split(".")
            saved[name]["state"].setdefault(int(index), {})[key] = value
        for name, part in self._parts.items():
            part.load_state_dict(saved[name])
