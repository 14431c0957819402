"""The kernels of `sweeps` in numba."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from posefab.compile.tuned.jit import jit
from posefab.compile.tuned.threads import in_shares
from posefab.runtime.stream import Array

Pair = tuple[int, int]


def forward(x: Tensor, costs: Tensor, border: Pair, result: Tensor, taps: Tensor) -> None:
    maps, prices, best, winners = (t.detach().numpy() for t in (x, costs, result, taps))
    in_shares(lambda part: _forward(maps[part], prices, border, best[part], winners[part]), len(x))


def backward(
    given: Tensor, taps: Tensor, border: Pair, size: torch.Size, window: torch.Size
) -> tuple[Tensor, Tensor]:
    of_x, of_costs = np.zeros(size, np.float32), np.zeros((size[0], *window))
    gradients, winners = given.detach().numpy(), taps.numpy()
    # Where each tap lies, in a flat map, from its window's corner.
    steps = (np.arange(window[1])[:, None] * size[3] + np.arange(window[2])).ravel()

    def work(part: slice) -> None:
        _backward(gradients[part], winners[part], border, steps, of_x[part], of_costs[part])

    in_shares(work, size[0])
    return torch.from_numpy(of_x), torch.from_numpy(of_costs.sum(axis=0)).float()


@jit
def _forward(x: Array, costs: Array, border: Pair, result: Array, taps: Array) -> None:
    (height, width), (rows, columns) = x.shape[2:], costs.shape[1:]
    for b, c, y in np.ndindex(result.shape[:3]):
        best, winners = result[b, c, y], taps[b, c, y]
        for i in range(len(best)):
            best[i], winners[i] = -np.inf, -1
        for row in range(max(0, border[0] - y), min(rows, height + border[0] - y)):
            line = x[b, c, y + row - border[0]]
            for column in range(columns):
                shift = column - border[1]
                first, tap = max(0, -shift), np.int16(row * columns + column)
                values = line[min(first + shift, width) :]
                _improve(best[first:], winners[first:], values, costs[c, row, column], tap)


@jit
def _improve(best: Array, winners: Array, values: Array, cost: float, tap: int) -> None:
    for i in range(min(len(best), len(values))):
        score, old, winner = values[i] - cost, best[i], winners[i]
        better = (score > old) | (score != score)
        best[i], winners[i] = score if better else old, tap if better else winner


@jit
def _backward(
    given: Array, taps: Array, border: Pair, steps: Array, of_x: Array, of_costs: Array
) -> None:
    for b, c, y in np.ndindex(given.shape[:3]):
        cells, prices = of_x[b, c].flat, of_costs[b, c].flat
        corner = (y - border[0]) * of_x.shape[3] - border[1]
        for x in range(given.shape[3]):
            tap, gradient = taps[b, c, y, x], given[b, c, y, x]
            if gradient != 0 and tap >= 0:
                cells[corner + x + steps[tap]] += gradient
                prices[tap] -= gradient
