"""One part-to-part edge, beside SciPy, DIPlib and the paper's dense form."""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from posefab.bench.speed.trial import Measurement, Trial, expect, faster
from posefab.compile import maxsum
from posefab.compile.tuned.threads import thread_count
from posefab.model_zoo.layers import PartToPart
from posefab.runtime.stream import Array

TYPES, REACH = 11, 6
SIZES, RADII = ((60, 48), (180, 144), (333, 257), (720, 576)), (2, 4, 16)


@dataclass(frozen=True)
class Case:
    """Random maps. The parabolas are so steep that no step beyond the radius could win."""

    size: tuple[int, int]
    radius: int
    pairing: str = "tied"

    def __str__(self) -> str:
        return f"{self.size[0]}x{self.size[1]}, radius {self.radius}"

    @cached_property
    def maps(self) -> Tensor:
        """[1, 1 + 2K, H, W]: the child, and both ends' pairwise terms."""
        shape = (1, 1 + 2 * TYPES, *self.size[::-1])
        return torch.rand(shape, generator=torch.Generator().manual_seed(self.radius))

    @cached_property
    def layer(self) -> PartToPart:
        rng = np.random.default_rng(self.radius)
        offsets = [(dx, dy) for dx, dy in rng.integers(-REACH, REACH + 1, (TYPES, 2)).tolist()]
        layer = PartToPart(offsets, self.radius, self.pairing).requires_grad_(False)
        layer.deformation[:, 1::2] = torch.tensor(rng.uniform(2, 3, (TYPES, 2))) / self.radius**2
        return layer

    def ours(self) -> partial[Tensor]:
        pairwise = torch.unflatten(self.maps[:, 1:], 1, (2, TYPES))
        return partial(
            maxsum.message, self.maps[:, 0], pairwise, *self.layer.costs(), self.layer.edge
        )

    def by_type(self, dilate: partial[Array]) -> Array:
        """The edge round a peer's dilation. Only cells far from the border come out right."""
        maps = self.maps[0].numpy()
        best: Array = np.full_like(maps[0], -np.inf)
        for k, (dx, dy) in enumerate(self.layer.edge.offsets):
            spread = dilate(k, maps[0] + maps[1 + k])
            to, moved = zip(*map(_overlap, (dy, dx), best.shape), strict=True)
            np.maximum(best[to], spread[moved] + maps[1 + TYPES + k][to], out=best[to])
        return best


def time_edge(trial: Trial) -> Iterator[Measurement]:
    for case in (Case(size, radius) for size in trial.sizes(*SIZES) for radius in RADII):
        ours, wanted = trial.repeated(case.ours())
        others, inner = {}, (slice(REACH, -REACH),) * 2
        for name, dilate in _dilations(case).items():
            others[name], got = trial.repeated(partial(case.by_type, dilate))
            expect(
                np.allclose(got[inner], wanted[0][inner], atol=1e-4), f"{name} differs at {case}"
            )
        layer, got = trial.repeated(partial(case.layer, case.maps[:, :1], case.maps[:, 1:]))
        expect(np.array_equal(got[0], wanted), f"The layer differs at {case}")
        figure, detail = faster(f"edge {case}", ours, others, least=10)
        yield Measurement(figure, f"{detail}; the layer {1000 * layer:.3g} ms")


def time_dense(trial: Trial) -> Iterator[Measurement]:
    for case in (Case(size, 4, "cartesian") for size in trial.sizes(*SIZES[:2])):
        ours, wanted = trial.repeated(case.ours())
        literal, got = trial.repeated(partial(_dense, case))
        expect(torch.allclose(got, wanted[0], atol=1e-4), f"The dense form differs at {case}")
        yield faster(f"dense edge {case}", ours, {"PyTorch": literal}, least=200)


def _dilations(case: Case) -> dict[str, partial[Array]]:
    if "IPython" in sys.modules:  # as after pynq. DIPlib then uses this without importing it.
        importlib.import_module("IPython.terminal.pt_inputhooks")
    import diplib

    diplib.SetNumberOfThreads(thread_count())
    cost_x, cost_y = (cost.numpy() for cost in case.layer.costs())
    widths = (case.layer.deformation[:, 1::2] ** -0.5).tolist()
    return {
        "SciPy": partial(_two_passes, cost_x, cost_y),
        "DIPlib": partial(_parabolic, diplib.Dilation, [diplib.SE(w, "parabolic") for w in widths]),
    }


def _two_passes(cost_x: Array, cost_y: Array, k: int, x: Array) -> Array:
    for structure in (-cost_x[k, None, ::-1], -cost_y[k, ::-1, None]):
        x = ndimage.grey_dilation(x, structure=structure, mode="constant", cval=-np.inf)
    return x


def _parabolic(dilation: partial[Array], elements: list[object], k: int, x: Array) -> Array:
    return np.asarray(dilation(x, elements[k]))


def _overlap(offset: int, size: int) -> tuple[slice, slice]:
    low, high = max(0, -offset), min(size, size - offset)
    return slice(low, high), slice(low + offset, high + offset)


def _dense(case: Case) -> Tensor:
    """Every pair of types, and every step of the window, as the paper's figure has it."""
    maps, (width, height), radius = case.maps[0], case.size, case.radius
    padded = functional.pad(maps[0] + maps[1 : 1 + TYPES], [REACH + radius] * 4, value=-math.inf)
    costs, best = maxsum.step_costs(*case.layer.costs()), torch.full_like(maps[0], -math.inf)
    for k, (dx, dy) in enumerate(case.layer.edge.offsets):
        window, pairs = (
            padded[:, REACH + dy :, REACH + dx :],
            torch.full_like(maps[:TYPES], -math.inf),
        )
        for y, x in np.ndindex(costs.shape[1:]):
            pairs = pairs.maximum(window[:, y : y + height, x : x + width] - costs[k, y, x])
        best = best.maximum(pairs.amax(0) + maps[1 + TYPES + k])
    return best
