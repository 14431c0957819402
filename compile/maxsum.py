"""Max-sum inference in a pose tree: the one statement of its arithmetic.

The functions take float tensors on any device. Whole numbers in float32 stay exact below 2**24,
so the integer reference uses them too. Minus infinity marks a place that is ruled out. Float32
goes to tuned kernels, which give the same bits, and any other type to the plain code here.

A step (dx, dy) costs `cost_x[dx] + cost_y[dy]`, as under a parabola. For a table, `cost_x` has one
more axis, and the step costs `cost_x[dy, dx] + cost_y[dy]`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, TypeVar

from posefab.compile.lazy import F, Tensor, torch
from posefab.compile.maxsum_routes import can_fuse, fused_transform, rules_nothing_out, tuned
from posefab.errors import Refused
from posefab.runtime.stream import Array

Offsets = tuple[tuple[int, int], ...]  # (dx, dy) of each type of one edge
PAIRINGS = ("tied", "cartesian")
MAX_RADIUS = 64
Costs = TypeVar("Costs", "Tensor", Array)


@dataclass(frozen=True)
class Edge:
    """Where a child may lie: within `radius` cells of its parent plus one type's offset."""

    offsets: Offsets
    radius: int
    pairing: str = "tied"

    def __post_init__(self) -> None:
        check_radius(self.radius)
        if self.pairing not in PAIRINGS:
            raise Refused(f"The pairing {self.pairing!r} is unknown.", "Use tied or cartesian.")
        if not self.offsets or any(
            len(pair) != 2 or not all(isinstance(n, int) for n in pair) for pair in self.offsets
        ):
            raise Refused(
                f"The offsets {self.offsets} are not pairs of integers.",
                "Give each edge at least one (dx, dy), in whole cells.",
            )


@dataclass(frozen=True)
class Skeleton:
    """A tree of joints. Edges are numbered by ascending child."""

    parents: tuple[int, ...]  # -1 for the root
    offsets: tuple[Offsets, ...]  # [E][K], child minus parent, in cells
    radius: int
    pairing: str = "tied"

    def __post_init__(self) -> None:
        depths(self.parents)
        counts = [len(edge.offsets) for edge in self.edges]
        if len(counts) != len(self.children) or len(set(counts)) != 1:
            raise Refused(
                f"The tree has {len(self.children)} edges, but the offsets have counts {counts}.",
                "Give every edge the same number of offsets.",
            )

    @property
    def root(self) -> int:
        return self.parents.index(-1)

    @property
    def types(self) -> int:
        return len(self.offsets[0])

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        return tuple(Edge(offsets, self.radius, self.pairing) for offsets in self.offsets)

    @cached_property
    def children(self) -> tuple[int, ...]:
        """The child joint of each edge."""
        return tuple(joint for joint, parent in enumerate(self.parents) if parent >= 0)

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Edge numbers, children before parents."""
        depth = depths(self.parents)
        return tuple(sorted(range(len(self.children)), key=lambda e: -depth[self.children[e]]))


class Poses(NamedTuple):
    """Candidates, best first. Where the score is minus infinity, the rest means nothing."""

    scores: Tensor  # [B, N]
    cells: Tensor  # [B, N, J, 2], x and y
    types: Tensor  # [B, N, E]


def check_radius(radius: int) -> None:
    if not isinstance(radius, int) or not 0 <= radius <= MAX_RADIUS:
        raise Refused(f"The radius is {radius}.", f"Use a whole number from 0 to {MAX_RADIUS}.")


def depths(parents: tuple[int, ...]) -> dict[int, int]:
    """Each joint's distance from the root. Refuses parents that are not one tree."""
    found = {parents.index(-1): 0} if -1 in parents else {}
    for _ in parents:
        found |= {joint: found[up] + 1 for joint, up in enumerate(parents) if up in found}
    if len(found) != len(parents) or len(parents) < 2:
        raise Refused(
            f"The parents {parents} are not one tree of two joints or more.",
            "Give one root the parent -1, and let every other joint lead to it.",
        )
    return found


def parabola(deformation: Tensor, radius: int) -> tuple[Tensor, Tensor]:
    """The costs w1 dx + w2 dx^2 and w3 dy + w4 dy^2 for steps from -radius to radius."""
    steps = torch.arange(-radius, radius + 1, dtype=deformation.dtype, device=deformation.device)
    w1, w2, w3, w4 = deformation.unsqueeze(-1).unbind(-2)
    return w1 * steps + w2 * steps**2, w3 * steps + w4 * steps**2


def table(deformation: Tensor) -> tuple[Tensor, Tensor]:
    """The costs of a table [..., dy, dx]."""
    return deformation, deformation.new_zeros(deformation.shape[:-1])


def is_table(cost_x: Costs, cost_y: Costs) -> bool:
    return cost_x.ndim > cost_y.ndim


def step_costs(cost_x: Costs, cost_y: Costs) -> Costs:
    """The whole cost of each step: [..., dy, dx]."""
    total: Costs = _by_row(cost_x, cost_y) + cost_y[..., None]
    return total


def max_conv(x: Tensor, cost_x: Tensor, cost_y: Tensor) -> Tensor:
    """The most that x[l + d] - cost(d) reaches inside the map. x is [B, C, H, W]."""
    if (result := tuned("max_conv", (x, cost_x, cost_y))) is not None:
        return torch.from_numpy(result)
    return _transform(x, cost_x, cost_y, border=cost_x.shape[-1] // 2)


def weigh(maps: Tensor, weights: Tensor) -> Tensor:
    """Scales maps so that -inf stays -inf under any weight and leaves no NaN in a gradient."""
    maps, weights = maps.contiguous(), weights[..., None, None]
    if rules_nothing_out(maps):
        return maps * weights
    finite = maps.nan_to_num(nan=math.nan, posinf=math.inf, neginf=0)
    return torch.addcmul((maps - finite).detach(), finite, weights)


def message(
    child: Tensor,
    pairwise: Tensor,
    cost_x: Tensor,
    cost_y: Tensor,
    edge: Edge,
    weights: Tensor | None = None,
) -> Tensor:
    """The best score of a child's subtree [B, H, W] for each place of its parent.

    `pairwise` is [B, 2, K, H, W]: the child's term, then the parent's. `weights` scales the two.
    """
    terms = [child, pairwise, cost_x, cost_y, *([] if weights is None else [weights])]
    if (result := tuned("message", terms, edge=edge)) is not None:
        return torch.from_numpy(result)
    pairwise = pairwise if weights is None else weigh(pairwise, weights[:, None])
    return _message(_windows(child, pairwise[:, 0], edge), pairwise[:, 1], cost_x, cost_y)


def root_scores(
    appearance: Tensor, pairwise: Tensor, cost_x: Tensor, cost_y: Tensor, skeleton: Skeleton
) -> Tensor:
    """The best pose's score for each place of the root: [B, H, W]."""
    if found := tuned("search", (appearance, pairwise, cost_x, cost_y), skeleton=skeleton):
        return torch.from_numpy(found[0].copy())
    return _ascend(appearance, pairwise, cost_x, cost_y, skeleton)[0]


def best_poses(
    appearance: Tensor,
    pairwise: Tensor,
    cost_x: Tensor,
    cost_y: Tensor,
    skeleton: Skeleton,
    count: int,
    shifts: Tensor | None = None,
) -> Tensor:
    """The poses at the `count` best local maxima of the root's map: [B, count, 1 + 2J].

    The terms are already weighted: `appearance` is [B, J, H, W], `pairwise` [B, E, 2, K, H, W]
    and the costs [E, K, 2 radius + 1]. A row is the score, then x and y of each joint; an unused
    one is (-inf, 0, 0, ...). Ties go to the lowest type, then dy, then dx, and among roots to the
    first in raster order. With `shifts` [B, 2J, H, W], each joint moves by its own dx and dy at
    its cell. The score and those moves are differentiable.
    """
    terms = (appearance, pairwise, cost_x, cost_y)
    score, cells, types = search(*terms, skeleton, count)
    found = score > -math.inf
    if torch.is_grad_enabled() and any(term.requires_grad for term in terms):
        total = energy(cells, types, *terms, skeleton).where(found, 0)
        score = score + (total - total.detach())
    places = cells.to(score.dtype) if shifts is None else refined(cells, shifts)
    return torch.cat([score[..., None], places.flatten(2).where(found[..., None], 0)], -1)


def search(
    appearance: Tensor,
    pairwise: Tensor,
    cost_x: Tensor,
    cost_y: Tensor,
    skeleton: Skeleton,
    count: int,
) -> Poses:
    """The cells and types that `best_poses` chooses. `energy` scores them with a gradient."""
    terms = [term.detach() for term in (appearance, pairwise, cost_x, cost_y)]
    if found := tuned("search", terms, skeleton=skeleton, count=count):
        return Poses(*map(torch.from_numpy, found[1:]))
    appearance, pairwise, cost_x, cost_y = terms
    scores, windows = _ascend(appearance, pairwise, cost_x, cost_y, skeleton)
    score, roots = _peaks(scores, count)
    return Poses(score, *_descend(roots, windows, pairwise, cost_x, cost_y, skeleton))


def refined(cells: Tensor, shifts: Tensor) -> Tensor:
    """Cells [B, N, J, 2], each plus the dx and dy that `shifts` [B, 2J, H, W] holds for it."""
    batch, joint = (torch.arange(cells.shape[axis], device=cells.device) for axis in (0, 2))
    pairs = torch.unflatten(shifts, 1, (-1, 2))
    return cells + pairs[batch[:, None, None], joint, :, cells[..., 1], cells[..., 0]]


def _by_row(cost_x: Costs, cost_y: Costs) -> Costs:
    return cost_x if is_table(cost_x, cost_y) else cost_x[..., None, :]


def _ascend(
    appearance: Tensor, pairwise: Tensor, cost_x: Tensor, cost_y: Tensor, skeleton: Skeleton
) -> tuple[Tensor, dict[int, Tensor]]:
    """Passes messages up. Gives the root's map and each edge's windows."""
    scores, windows = list(appearance.unbind(1)), {}
    for e in skeleton.order:
        child = skeleton.children[e]
        parent = skeleton.parents[child]
        windows[e] = _windows(scores[child], pairwise[:, e, 0], skeleton.edges[e])
        scores[parent] = scores[parent] + _message(
            windows[e], pairwise[:, e, 1], cost_x[e], cost_y[e]
        )
    return scores[skeleton.root], windows


def _windows(child: Tensor, from_child: Tensor, edge: Edge) -> Tensor:
    """Each type's view of the child, [B, K, H + 2 radius, W + 2 radius], aligned with the parent.

    Shifting comes before the transform, because parent plus offset may lie outside the map.
    """
    if edge.pairing == "cartesian":  # the maximum over the child's type commutes with the rest
        from_child = from_child.amax(1, keepdim=True)
    batch, height, width = child.shape
    source = (child[:, None] + from_child).expand(-1, len(edge.offsets), -1, -1)
    border = 2 * edge.radius
    windows = source.new_full(
        (batch, len(edge.offsets), height + border, width + border), -math.inf
    )
    for k, (dx, dy) in enumerate(edge.offsets):
        to_y, from_y = _overlap(height, dy, edge.radius)
        to_x, from_x = _overlap(width, dx, edge.radius)
        windows[:, k, to_y, to_x] = source[:, k, from_y, from_x]
    return windows


def _overlap(size: int, offset: int, radius: int) -> tuple[slice, slice]:
    """Along one axis, the part of a window that lies on the map, and that part of the map."""
    start = offset - radius
    low, high = max(start, 0), min(offset + size + radius, size)
    if high <= low:
        return slice(0), slice(0)
    return slice(low - start, high - start), slice(low, high)


def _message(windows: Tensor, from_parent: Tensor, cost_x: Tensor, cost_y: Tensor) -> Tensor:
    return (_transform(windows, cost_x, cost_y) + from_parent).amax(1)


def _transform(x: Tensor, cost_x: Tensor, cost_y: Tensor, border: int = 0) -> Tensor:
    """A parabola separates: one sweep along the rows and one down the columns. A table
    takes a sweep for each of its rows.
    """
    if can_fuse(x, cost_x, cost_y):
        return fused_transform(x, cost_x, cost_y, border)
    padded = F.pad(x, [border] * 4, value=-math.inf) if border else x
    if not is_table(cost_x, cost_y):
        return _sweep(_sweep(padded, cost_x, -1), cost_y, -2)
    height = padded.shape[-2] - cost_y.shape[-1] + 1
    rows = enumerate(step_costs(cost_x, cost_y).unbind(-2))
    return reduce(torch.maximum, (_sweep(padded.narrow(-2, i, height), r, -1) for i, r in rows))


def _sweep(padded: Tensor, cost: Tensor, axis: int) -> Tensor:
    size = padded.shape[axis] - cost.shape[-1] + 1
    steps = enumerate(cost[..., None, None].unbind(-3))
    return reduce(torch.maximum, (padded.narrow(axis, i, size) - price for i, price in steps))


def _peaks(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The scores [B, N] and cells [B, N, 2] of the best 3x3 local maxima."""
    _, height, width = scores.shape
    padded = F.pad(scores, [1] * 4, value=-math.inf)
    around = [padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3)]
    earlier, later = reduce(torch.maximum, around[:4]), reduce(torch.maximum, around[5:])
    peaks = scores.where((scores > earlier) & (scores >= later), -math.inf).flatten(1)
    peaks = F.pad(peaks, [0, count], value=-math.inf)
    best, index = (part[:, :count] for part in peaks.sort(dim=1, descending=True, stable=True))
    return best, torch.stack([index % width, index // width % height], -1)


def _descend(
    roots: Tensor,
    windows: dict[int, Tensor],
    pairwise: Tensor,
    cost_x: Tensor,
    cost_y: Tensor,
    skeleton: Skeleton,
) -> tuple[Tensor, Tensor]:
    """Backtracks to cells [B, N, J, 2] and types [B, N, E].

    No argmax maps are kept: the maximum is redone at the one parent cell that won.
    """
    side = 2 * skeleton.radius + 1
    batch = torch.arange(len(roots), device=roots.device)[:, None]
    corners = roots.new_tensor(skeleton.offsets) - skeleton.radius
    last = roots.new_tensor([pairwise.shape[-1] - 1, pairwise.shape[-2] - 1])
    cells = roots[:, :, None].repeat(1, 1, len(skeleton.parents), 1)
    types = roots.new_zeros(*roots.shape[:2], len(windows))
    for e in reversed(skeleton.order):
        child = skeleton.children[e]
        parent = cells[:, :, skeleton.parents[child]]
        x, y = parent.unbind(-1)
        patches = windows[e].unfold(2, side, 1).unfold(3, side, 1)[batch, :, y, x]
        options = patches - _by_row(cost_x[e], cost_y[e]) - cost_y[e, :, :, None]
        best = (options + pairwise[:, e, 1][batch, :, y, x][..., None, None]).flatten(2).argmax(-1)
        types[:, :, e] = best // side**2
        step = torch.stack([best % side, best // side % side], -1)
        # Only an unused row can leave the map.
        cells[:, :, child] = (parent + corners[e, types[:, :, e]] + step).clamp(0 * last, last)
    return cells, types


def energy(
    cells: Tensor,
    types: Tensor,
    appearance: Tensor,
    pairwise: Tensor,
    cost_x: Tensor,
    cost_y: Tensor,
    skeleton: Skeleton,
) -> Tensor:
    """The score [B, N] of given poses, as a sum of looked-up terms."""
    batch, joint, edge, end = (
        torch.arange(size, device=cells.device)
        for size in (len(cells), cells.shape[2], types.shape[2], 2)
    )
    seen = appearance[batch[:, None, None], joint, cells[..., 1], cells[..., 0]]
    pairs = cells.new_tensor([(child, skeleton.parents[child]) for child in skeleton.children])
    ends = cells[:, :, pairs]
    x, y = ends.unbind(-1)
    beliefs = pairwise[batch[:, None, None, None], edge[:, None], end, :, y, x]  # [B, N, E, 2, K]
    from_child, from_parent = beliefs.take_along_dim(types[..., None, None], -1)[..., 0].unbind(-1)
    if skeleton.pairing == "cartesian":
        from_child = beliefs[..., 0, :].amax(-1)
    step = ends[..., 0, :] - ends[..., 1, :] - cells.new_tensor(skeleton.offsets)[edge, types]
    dx, dy = (step + skeleton.radius).clamp(0, 2 * skeleton.radius).unbind(-1)
    cost = step_costs(cost_x, cost_y)[edge, types, dy, dx]
    return seen.sum(-1) + (from_child + from_parent - cost).sum(-1)
