"""The max-convolution as one fused operation with a gradient, on a CPU or a GPU."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def transform(x: Tensor, cost_x: Tensor, cost_y: Tensor, border: int) -> Tensor:
    """`maxsum`'s transform of x [B, C, H, W] within a border of minus infinity.

    Of several steps that tie, the first takes the whole gradient.
    """
    if cost_x.ndim > cost_y.ndim:
        return sweep(x, cost_x + cost_y[..., None], (border, border))
    return sweep(sweep(x, cost_x[:, None], (0, border)), cost_y[..., None], (border, 0))


def sweep(x: Tensor, costs: Tensor, border: tuple[int, int]) -> Tensor:
    """The most that x less a cost [C, rows, columns] reaches in each window."""
    result: Tensor = _Sweep.apply(x.contiguous(), costs.contiguous(), border)
    return result


class _Sweep(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, costs: Tensor, border: tuple[int, int]) -> Tensor:
        sides = [x.shape[2 + a] + 2 * border[a] - costs.shape[1 + a] + 1 for a in (0, 1)]
        result = x.new_empty((*x.shape[:2], *sides))
        taps = torch.empty_like(result, dtype=torch.int16)  # the winner of each window
        kernels(x).forward(x, costs, border, result, taps)
        context.save_for_backward(taps)
        context.geometry = x.shape, costs.shape, border
        return result

    @staticmethod
    @once_differentiable
    def backward(context: Any, given: Tensor) -> tuple[Tensor, Tensor, None]:
        size, window, border = context.geometry
        (taps,), given = context.saved_tensors, given.contiguous()
        of_x, of_costs = kernels(given).backward(given, taps, border, size, window)
        return of_x, of_costs, None


def kernels(x: Tensor) -> ModuleType:
    if x.is_cuda:
        from posefab.compile import sweeps_cuda

        return sweeps_cuda
    from posefab.compile import sweeps_cpu

    return sweeps_cpu
