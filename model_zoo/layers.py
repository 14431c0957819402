"""Pictorial structures as ordinary PyTorch layers. Each exports as one ONNX node."""

from __future__ import annotations

import copy
import json
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from posefab.compile import maxsum
from posefab.compile.maxsum import Edge, Skeleton
from posefab.errors import Refused
from posefab.runtime.poses import select

__all__ = ["MaxConv2d", "PartToPart", "PoseTree", "Skeleton"]

DOMAIN = "posefab"
POSE_KEY = "posefab.pose"
STIFFNESS = 0.05  # the first cost of a squared step


Layer = TypeVar("Layer", bound="Deformable")


class Deformable(nn.Module):
    """A layer with kernels: parabolas [..., 4] or, with `tables`, a cost for each (dy, dx)."""

    def __init__(self, kernels: tuple[int, ...], radius: int, tables: bool) -> None:
        super().__init__()
        maxsum.check_radius(radius)
        self.radius, self.tables = radius, False
        first = torch.tensor([0, STIFFNESS, 0, STIFFNESS])
        self.deformation = nn.Parameter(first.repeat(*kernels, 1))
        if tables:
            self._tabulate()

    def with_tables(self: Layer) -> Layer:
        """A copy whose kernels are tables, which start with the costs that these have."""
        layer = copy.deepcopy(self)
        layer._tabulate()
        return layer

    def costs(self) -> tuple[Tensor, Tensor]:
        """The kernels, as `compile.maxsum` takes them."""
        if self.tables:
            return maxsum.table(self.deformation)
        return maxsum.parabola(self.deformation, self.radius)

    def _tabulate(self) -> None:
        self.deformation = nn.Parameter(maxsum.step_costs(*self.costs()).detach())
        self.tables = True

    def _attributes(self, *edges: Edge) -> dict[str, Any]:
        kernels = {"radius": self.radius} | ({"tables": 1} if self.tables else {})
        offsets = [number for edge in edges for pair in edge.offsets for number in pair]
        return {"offsets": offsets, **kernels, "pairing": edges[0].pairing} if edges else kernels


class MaxConv2d(Deformable):
    """y[l] = the most of x[l + d] - h(d) within `radius`, with a learned kernel h a channel."""

    def __init__(self, channels: int, radius: int, tables: bool = False) -> None:
        super().__init__((channels,), radius, tables)

    def forward(self, x: Tensor) -> Tensor:
        _check_maps(self, x=(x, len(self.deformation)))
        if torch.onnx.is_in_onnx_export():
            return onnx_node("MaxConv2d", [x, self.deformation], self._attributes(), x.shape)
        return maxsum.max_conv(x, *self.costs())


class PartToPart(Deformable):
    """One edge: the best score of a child's subtree, for each place of its parent.

    `offsets` holds the (dx, dy) of each of K types, child minus parent, in cells.
    """

    def __init__(
        self,
        offsets: Sequence[tuple[int, int]],
        radius: int,
        pairing: str = "tied",
        tables: bool = False,
    ) -> None:
        super().__init__((len(offsets),), radius, tables)
        self.edge = Edge(tuple(offsets), radius, pairing)
        self.pairwise_weights = nn.Parameter(torch.ones(2))

    def forward(self, child: Tensor, pairwise: Tensor) -> Tensor:
        """[B, 1, H, W] and [B, 2K, H, W] (K maps of the child, K of the parent) to [B, 1, H, W]."""
        _check_maps(self, child=(child, 1), pairwise=(pairwise, 2 * len(self.edge.offsets)))
        if torch.onnx.is_in_onnx_export():
            inputs = [child, pairwise, self.pairwise_weights, self.deformation]
            return onnx_node("PartToPart", inputs, self._attributes(self.edge), child.shape)
        maps, weights = (child[:, 0], _split(pairwise, 2)), self.pairwise_weights
        return maxsum.message(*maps, *self.costs(), self.edge, weights)[:, None]


class PoseTree(Deformable):
    """A whole tree with backtracking: appearance and pairwise maps in, pose candidates out.

    `appearance` is [B, J, H, W]. `pairwise` is [B, E * 2 * K, H, W], by edge, then end (child,
    parent), then type. `joints` and `threshold` travel with the model into ONNX and the bundle.
    """

    def __init__(
        self,
        skeleton: Skeleton,
        candidates: int = 8,
        joints: Sequence[str] | None = None,
        threshold: float | None = None,
        tables: bool = False,
    ) -> None:
        count = len(skeleton.parents)
        super().__init__((count - 1, skeleton.types), skeleton.radius, tables)
        self.skeleton, self.candidates, self.threshold = skeleton, candidates, threshold
        self.joints = tuple(joints or (f"joint_{joint}" for joint in range(count)))
        if not len(self.joints) == len(set(self.joints)) == count:
            raise Refused(
                f"The tree has {count} joints, but their names are {self.joints}.",
                "Give each joint a name of its own.",
            )
        if candidates < 1:
            raise Refused(f"The tree is to return {candidates} candidates.", "Ask for one or more.")
        self.appearance_weights = nn.Parameter(torch.ones(count))
        self.pairwise_weights = nn.Parameter(torch.ones(count - 1, 2))

    def forward(self, appearance: Tensor, pairwise: Tensor, shifts: Tensor | None = None) -> Tensor:
        """[B, candidates, 1 + 2J], best first: a differentiable score, then x and y in cells.

        A row that holds no candidate is (-inf, 0, 0, ...). `shifts` [B, 2J, H, W] holds dx and dy
        of each joint in cells: a joint found at a cell is reported that far from it.
        """
        self._check(appearance, pairwise)
        if shifts is not None:
            joints = len(self.joints)
            _check_maps(self, appearance=(appearance, joints), shifts=(shifts, 2 * joints))
        if torch.onnx.is_in_onnx_export():
            return self._as_node(appearance, pairwise, shifts)
        terms = self.terms(appearance, pairwise)
        return maxsum.best_poses(*terms, self.skeleton, self.candidates, shifts)

    def root_scores(self, appearance: Tensor, pairwise: Tensor) -> Tensor:
        """The best pose's score for each place of the root: [B, H, W], differentiable."""
        self._check(appearance, pairwise)
        return maxsum.root_scores(*self.terms(appearance, pairwise), self.skeleton)

    def detect(
        self,
        appearance: Tensor,
        pairwise: Tensor,
        threshold: float | None = None,
        overlap: float = 0.5,
        shifts: Tensor | None = None,
    ) -> list[Tensor]:
        """For each picture, the candidates [N, 1 + 2J] that are people, best first.

        They pass `threshold` (by default the layer's own), and no better one's box overlaps
        theirs by more than `overlap`.
        """
        least = next(t for t in (threshold, self.threshold, -math.inf) if t is not None)
        return [
            rows[list(select(rows.numpy(force=True), least, overlap))]
            for rows in self(appearance, pairwise, shifts)
        ]

    def terms(self, appearance: Tensor, pairwise: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The weighted maps and the costs, as `compile.maxsum` takes them. For custom losses."""
        return (
            maxsum.weigh(appearance, self.appearance_weights),
            maxsum.weigh(
                _split(pairwise, *self.pairwise_weights.shape), self.pairwise_weights[..., None]
            ),
            *self.costs(),
        )

    def _check(self, appearance: Tensor, pairwise: Tensor) -> None:
        maps = self.pairwise_weights.numel() * self.skeleton.types
        _check_maps(self, appearance=(appearance, len(self.joints)), pairwise=(pairwise, maps))

    def _as_node(self, appearance: Tensor, pairwise: Tensor, shifts: Tensor | None) -> Tensor:
        inputs = [
            appearance,
            pairwise,
            self.appearance_weights,
            self.pairwise_weights,
            self.deformation,
            *([] if shifts is None else [shifts]),
        ]
        own = {"parents": list(self.skeleton.parents), "candidates": self.candidates}
        shape = (appearance.shape[0], self.candidates, 1 + 2 * len(self.joints))
        threshold = None if self.threshold in (None, -math.inf) else self.threshold
        pose = json.dumps({"joints": self.joints, "threshold": threshold})
        attributes = self._attributes(*self.skeleton.edges) | own
        return onnx_node("PoseTree", inputs, attributes, shape, {POSE_KEY: pose})


def _split(maps: Tensor, *groups: int) -> Tensor:
    return torch.unflatten(maps, 1, (*groups, -1))


def _check_maps(layer: nn.Module, **inputs: tuple[Tensor, int]) -> None:
    first = next(iter(inputs.values()))[0].shape
    for name, (maps, channels) in inputs.items():
        if maps.dim() != 4 or maps.shape != (first[0], channels, *first[2:]):
            raise Refused(
                f"{type(layer).__name__} was given {name} of shape {list(maps.shape)}.",
                f"It takes [B, {channels}, H, W], with the same B, H and W in every input.",
            )


def onnx_node(
    operator: str,
    inputs: Sequence[Tensor],
    attributes: dict[str, Any],
    shape: Sequence[int],
    metadata: dict[str, str] | None = None,
) -> Tensor:
    return torch.onnx.ops.symbolic(
        f"{DOMAIN}::{operator}",
        inputs,
        attributes,
        dtype=torch.float32,
        shape=shape,
        version=1,
        metadata_props=metadata,
    )
