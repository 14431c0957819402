"""`compile.maxsum` without gradients, on contiguous float32 arrays, and with the same bits.

A function gives None if it meets a NaN or plus infinity, which are left to the plain one.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from posefab.compile.tuned.jit import aligned, jit
from posefab.compile.tuned.lanes import (
    LANES,
    all_below,
    larger,
    load,
    load_some,
    splat,
    store,
    store_some,
)
from posefab.compile.tuned.threads import in_shares
from posefab.runtime.stream import Array

if TYPE_CHECKING:
    from posefab.compile.maxsum import Edge, Skeleton

WIDE = 4 * LANES  # cells at a time: four registers hide the latency of a maximum
NOWHERE = np.float32(-np.inf)
_FLOAT = np.float32
_ONES = np.ones(2, _FLOAT)


def max_conv(x: Array, cost_x: Array, cost_y: Array) -> Array | None:
    result, costs = np.empty_like(x), _costs(cost_x, cost_y)

    def work(part: slice) -> Any:
        return _max_convs(x[part], *costs, result[part], _ring(x, cost_y))

    return result if all(in_shares(work, len(x))) else None


def message(
    child: Array,
    pairwise: Array,
    cost_x: Array,
    cost_y: Array,
    weights: Array = _ONES,
    *,
    edge: Edge,
) -> Array | None:
    if not (weights[0] > 0 and weights[1] > 0):  # any other would spoil minus infinity
        return None
    result, links = np.empty_like(child), (_offsets(edge), *_costs(cost_x, cost_y), weights)
    tied = edge.pairing == "tied"
    child = child if tied else child.copy()

    def work(part: slice) -> Any:
        return _messages(
            child[part], pairwise[part], links, tied, result[part], _ring(child, cost_y)
        )

    return result if all(in_shares(work, len(child))) else None


def search(
    appearance: Array,
    pairwise: Array,
    cost_x: Array,
    cost_y: Array,
    skeleton: Skeleton,
    count: int = 1,
) -> tuple[Array, Array, Array, Array] | None:
    """The root's map, and then what `maxsum.search` gives."""
    scores, (batch, joints) = appearance.copy(), appearance.shape[:2]
    best = np.full((batch, count), NOWHERE)
    cells = np.zeros((batch, count, joints, 2), np.int64)
    types = np.zeros((batch, count, joints - 1), np.int64)
    upward, offsets = _arrays(skeleton)
    links, tied = (offsets, *_costs(cost_x, cost_y), _ONES), skeleton.pairing == "tied"
    root, roots = skeleton.root, np.zeros((batch, count), np.int64)

    def work(part: slice) -> bool:
        ring, message = _ring(scores, cost_y), aligned(scores.shape[2:], _FLOAT)
        for b in range(part.start, part.stop):
            tree = scores[b], pairwise[b], links, tied, upward
            if not (_ascend(*tree, message, ring) and _peaks(scores[b, root], best[b], roots[b])):
                return False
            _descend(*tree, best[b], roots[b], cells[b], types[b])
        return True

    return (scores[:, root], best, cells, types) if all(in_shares(work, batch)) else None


@lru_cache(maxsize=64)
def _offsets(edge: Edge) -> Array:
    return np.array(edge.offsets, np.int64)


@lru_cache(maxsize=16)
def _arrays(skeleton: Skeleton) -> tuple[Array, Array]:
    """Rows of (edge, child, parent), children first, and the offsets."""
    children = [skeleton.children[e] for e in skeleton.order]
    upward = skeleton.order, children, [skeleton.parents[child] for child in children]
    return np.array(upward, np.int64).T.copy(), np.array(skeleton.offsets, np.int64)


def _costs(cost_x: Array, cost_y: Array) -> tuple[Array, Array]:
    """A parabola's `cost_x` becomes a table of one row."""
    return cost_x.reshape(*cost_y.shape[:-1], -1, cost_y.shape[-1]), cost_y


def _ring(maps: Array, cost_y: Array) -> Array:
    """Room for the latest lines of a window, and for their sweeps."""
    side = cost_y.shape[-1]
    lines, pitch = 1 << (side + 1).bit_length(), (maps.shape[-1] + side + WIDE + 15) // 16 * 16
    return aligned((2, lines, pitch), _FLOAT)


@jit
def _max_convs(x: Array, cost_x: Array, cost_y: Array, result: Array, ring: Array) -> bool:
    usable = _are_usable(cost_x, cost_y)
    for b in range(x.shape[0]):
        for c in range(x.shape[1]):
            plane, nothing = result[b, c], x[b, c, :0]
            _rule_out(plane)
            costs = cost_x[c], cost_y[c], _FLOAT(1), _FLOAT(1)
            usable &= _raise_to(
                plane, x[b, c], nothing, nothing, np.int64(0), np.int64(0), costs, ring
            )
    return usable


@jit
def _messages(
    child: Array, pairwise: Array, links: Any, tied: bool, result: Array, ring: Array
) -> bool:
    usable = True
    for b in range(len(child)):
        usable &= _message(child[b], pairwise[b], links, tied, result[b], ring)
    return usable


@jit
def _ascend(
    scores: Array,
    pairwise: Array,
    links: Any,
    tied: bool,
    upward: Array,
    message: Array,
    ring: Array,
) -> bool:
    usable = True
    for i in range(len(upward)):
        e, child, parent = upward[i, 0], upward[i, 1], scores[upward[i, 2]]
        own = links[0][e], links[1][e], links[2][e], links[3]
        usable &= _message(scores[child], pairwise[e], own, tied, message, ring)
        for at in range(0, parent.size, WIDE):
            most = parent.size - at
            store_some(parent, at, most, _read(parent, at, most) + _read(message, at, most))
    return usable


@jit
def _message(
    child: Array, pairwise: Array, links: Any, tied: bool, result: Array, ring: Array
) -> bool:
    """Unless the types are tied, the child's best type is added to `child` itself."""
    offsets, cost_x, cost_y, weights = links
    usable = _are_usable(cost_x, cost_y) and (tied or _add_best(child, pairwise[0], weights[0]))
    _rule_out(result)
    for k in range(len(offsets)):
        from_child = pairwise[0, k, : len(child) if tied else 0]
        dx, dy, costs = offsets[k, 0], offsets[k, 1], (cost_x[k], cost_y[k], weights[0], weights[1])
        usable &= _raise_to(result, child, from_child, pairwise[1, k], dx, dy, costs, ring)
    return usable


@jit
def _add_best(child: Array, types: Array, weight: float) -> Any:
    seen = splat(_FLOAT(0), WIDE)
    for at in range(0, child.size, WIDE):
        best, most = splat(NOWHERE, WIDE), child.size - at
        for k in range(len(types)):
            term = _read(types[k], at, most)
            best, seen = larger(best, term), seen + term
        store_some(child, at, most, _read(child, at, most) + best * splat(weight, WIDE))
    return all_below(seen, splat(-NOWHERE, WIDE))


@jit
def _raise_to(
    result: Array, x: Array, before: Array, after: Array, dx: int, dy: int, costs: Any, ring: Array
) -> Any:
    """Raises `result` to the max-convolution of `x + before`, read at (dx, dy), plus `after`.

    An empty map adds nothing. The three stages work a line apart, so that no load has to wait
    for the store just before it. A sum of all that is read shows up NaN and plus infinity.
    """
    (height, width), (cost_x, cost_y, gain_before, gain_after) = x.shape, costs
    side, last, pitch = len(cost_y), ring.shape[1] - 1, ring.shape[2]
    lines, swept, radius = ring[0], ring[1], side // 2
    left, top = dx - radius, dy - radius
    low, high = max(left, 0), min(left + width + side - 1, width)
    first, end = max(top, 0), min(top + height + side - 1, height)
    seen = splat(_FLOAT(0), WIDE)
    _rule_out(lines)
    for step in range(height + side + 1):
        y = step - side - 1
        for at in range(0, width if y >= 0 else 0, WIDE):
            best, most = splat(NOWHERE, WIDE), width - at
            for line in range(max(top + y, first), min(top + y + side, end)):
                start, i = (line & last) * pitch + at, line - top - y
                if len(cost_x) == 1:
                    best = larger(
                        best, load(swept, start, WIDE) - splat(cost_y[np.uint64(i)], WIDE)
                    )
                else:
                    best = _sweep(best, lines, start, cost_x[i], cost_y[i])
            if after.size:
                term = _read(after, y * width + at, most) * splat(gain_after, WIDE)
                best, seen = best + term, seen + term
            store_some(
                result, y * width + at, most, larger(best, _read(result, y * width + at, most))
            )
        line = top + step - 1
        for at in range(0, width if first <= line < end and len(cost_x) == 1 else 0, WIDE):
            start = (line & last) * pitch + at
            store(swept, start, _sweep(splat(NOWHERE, WIDE), lines, start, cost_x[0], _FLOAT(-0.0)))
        line += 1
        for at in range(low, high if first <= line < end else low, WIDE):
            term = _read(x, line * width + at, high - at)
            if before.size:
                term = term + _read(before, line * width + at, high - at) * splat(gain_before, WIDE)
            store(lines, (line & last) * pitch + at - left, term)
            seen = seen + term
    return all_below(seen, splat(-NOWHERE, WIDE))


@jit
def _sweep(best: Any, lines: Array, start: int, costs: Array, extra: float) -> Any:
    for i in range(len(costs)):
        best = larger(best, load(lines, start + i, WIDE) - splat(costs[i] + extra, WIDE))
    return best


@jit
def _read(array: Array, at: int, most: int) -> Any:
    if most >= WIDE:
        return load(array, at, WIDE)
    return load_some(array, at, most, splat(NOWHERE, WIDE))


@jit
def _rule_out(array: Array) -> None:
    for at in range(0, array.size, WIDE):
        store_some(array, at, array.size - at, splat(NOWHERE, WIDE))


@jit
def _are_usable(cost_x: Array, cost_y: Array) -> bool:
    usable = True
    for cost in cost_x.flat:
        usable &= cost > NOWHERE
    for cost in cost_y.flat:
        usable &= cost > NOWHERE
    return usable


@jit
def _peaks(scores: Array, best: Array, places: Array) -> bool:
    """Keeps the best local maxima, and their places in raster order."""
    height, width = scores.shape
    for y in range(height if len(best) else 0):
        for x in range(width):
            score, rank = scores[y, x], len(best) - 1
            if score <= best[rank]:
                continue
            if not score < np.inf:
                return False
            if _is_peak(scores, y, x):
                while rank and best[rank - 1] < score:
                    best[rank], places[rank] = best[rank - 1], places[rank - 1]
                    rank -= 1
                best[rank], places[rank] = score, y * width + x
    return True


@jit
def _is_peak(scores: Array, y: int, x: int) -> bool:
    for row in range(max(y - 1, 0), min(y + 2, scores.shape[0])):
        for column in range(max(x - 1, 0), min(x + 2, scores.shape[1])):
            earlier = row < y or (row == y and column < x)
            if scores[row, column] > scores[y, x] or (
                earlier and scores[row, column] == scores[y, x]
            ):
                return False
    return True


@jit
def _descend(
    scores: Array,
    pairwise: Array,
    links: Any,
    tied: bool,
    upward: Array,
    best: Array,
    roots: Array,
    cells: Array,
    types: Array,
) -> None:
    root, width = upward[-1, 2], scores.shape[2]
    for n in range(len(best)):
        cells[n, root, 0], cells[n, root, 1] = roots[n] % width, roots[n] // width
        for i in range(len(upward) - 1 if best[n] > NOWHERE else -1, -1, -1):
            e, child, parent = upward[i, 0], upward[i, 1], upward[i, 2]
            own, x, y = (
                (links[0][e], links[1][e], links[2][e]),
                cells[n, parent, 0],
                cells[n, parent, 1],
            )
            choice = _best_step(scores[child], pairwise[e], own, tied, x, y)
            types[n, e], cells[n, child, 0], cells[n, child, 1] = choice


@jit
def _best_step(
    child: Array, pairwise: Array, links: Any, tied: bool, x: int, y: int
) -> tuple[int, int, int]:
    """The type, x and y of the best child of the parent at (x, y)."""
    (offsets, cost_x, cost_y), (height, width) = links, child.shape
    side, best, choice = cost_y.shape[1], NOWHERE, (0, 0, 0)
    for k in range(len(offsets)):
        left, top = x + offsets[k, 0] - side // 2, y + offsets[k, 1] - side // 2
        from_parent = pairwise[1, k, y, x]
        for row in range(max(top, 0), min(top + side, height)):
            across, down = cost_x[k, min(row - top, cost_x.shape[1] - 1)], cost_y[k, row - top]
            seen, from_child = child[row], pairwise[0, k, row]
            for column in range(max(left, 0), min(left + side, width)):
                at = np.uint64(column)
                score = seen[at] + from_child[at] if tied else seen[at]
                score = score - across[np.uint64(column - left)] - down + from_parent
                if score > best:
                    best, choice = score, (k, column, row)
    return choice
