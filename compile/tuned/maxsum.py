"""`compile.maxsum` without gradients, on contiguous float32 arrays, and with the same bits.

A function gives None for NaN, plus infinity and shapes that do not match. The plain one has those.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from posefab.compile.tuned.jit import aligned, inlined, jit
from posefab.compile.tuned.lanes import (
    LANES,
    all_below,
    larger,
    load,
    load_some,
    prefetch,
    splat,
    store,
    store_some,
)
from posefab.compile.tuned.threads import in_shares
from posefab.runtime.stream import Array

if TYPE_CHECKING:
    from posefab.compile.maxsum import Edge, Skeleton

WIDE = 4 * LANES  # cells at a time: four registers hide the latency of a maximum
CACHED, AHEAD = 7000, 3  # cells in the nearest cache, and lines to ask for early
NOWHERE = np.float32(-np.inf)
_FLOAT = np.float32
_ONES = np.ones(2, _FLOAT)


def max_conv(x: Array, cost_x: Array, cost_y: Array) -> Array | None:
    if x.ndim != 4 or not _are_costs(cost_x, cost_y, x.shape[1:2], cost_y.shape[-1] // 2):
        return None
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
    types = len(edge.offsets)
    if pairwise.ndim != 5 or pairwise.shape != (len(child), 2, types, *child.shape[1:]):
        return None
    # A weight that is not positive would spoil minus infinity.
    if not (_are_costs(cost_x, cost_y, (types,), edge.radius) and weights[0] > 0 < weights[1]):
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
    batch, joints, size = len(appearance), len(skeleton.parents), pairwise.shape[4:]
    shapes = (batch, joints, *size), (batch, joints - 1, 2, skeleton.types, *size)
    if len(size) != 2 or (appearance.shape, pairwise.shape) != shapes:
        return None
    if not _are_costs(cost_x, cost_y, (joints - 1, skeleton.types), skeleton.radius):
        return None
    scores = appearance.copy()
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


def _are_costs(cost_x: Array, cost_y: Array, kernels: tuple[int, ...], radius: int) -> bool:
    """The kernels check no index."""
    shape = (*kernels, 2 * radius + 1)
    return cost_y.shape == shape and cost_x.shape in (shape, (*shape, shape[-1]))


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
    strip = min(maps.shape[-1], max(CACHED // side, WIDE))
    lines, pitch = 1 << (side + 1).bit_length(), (strip + side + WIDE + 15) // 16 * 16
    return aligned((2, lines, pitch), _FLOAT)


@jit
def _max_convs(x: Array, cost_x: Array, cost_y: Array, result: Array, ring: Array) -> bool:
    usable: bool = _are_usable(cost_x, cost_y)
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
    seen = _all(0)
    for at in range(0, child.size, WIDE):
        best, most = _all(NOWHERE), child.size - at
        for k in range(len(types)):
            term = _read(types[k], at, most)
            best, seen = larger(best, term), seen + term
        store_some(child, at, most, _read(child, at, most) + best * _all(weight))
    return all_below(seen, _all(-NOWHERE))


@jit
def _raise_to(
    result: Array, x: Array, before: Array, after: Array, dx: int, dy: int, costs: Any, ring: Array
) -> Any:
    """Raises `result` to the max-convolution of `x + before`, read at (dx, dy), plus `after`.

    An empty map adds nothing. Three stages work a line apart, so that no load has to wait for the
    store just before it. A sum of all that is read shows up NaN and plus infinity.
    """
    (height, width), (cost_x, cost_y, gain_before, gain_after) = x.shape, costs
    side, separable, strip = len(cost_y), len(cost_x) == 1, _strip(len(cost_y))
    lines, top, seen = ring[0, : 1 if separable else ring.shape[1]], dy - side // 2, _all(0)
    source = ring[1] if separable else lines
    sources = max(top, 0), min(top + height + side - 1, height)  # the lines of x that are read
    for first in range(0, width, strip):
        count, left = min(strip, width - first), first + dx - side // 2
        low, high = max(left, 0), min(left + count + side - 1, width)
        _rule_out(lines)
        for line in range(top, top + height + side + 1):
            y = line - top - side - 1
            for at in range(0, count if y >= 0 else 0, WIDE):
                best = _down(source, at, top + y, sources, cost_x, cost_y)
                cell, most = y * width + first + at, count - at
                if after.size:
                    term = _stream(after, cell, most) * _all(gain_after)
                    best, seen = best + term, seen + term
                store_some(result, cell, most, larger(best, _stream(result, cell, most)))
            for at in range(0, count if separable and sources[0] < line <= sources[1] else 0, WIDE):
                swept = _sweep(_all(NOWHERE), lines, at, cost_x[0], _FLOAT(-0.0))
                store(source, _start(source, line - 1) + at, swept)
            for at in range(low, high if sources[0] <= line < sources[1] else low, WIDE):
                term = _stream(x, line * width + at, high - at)
                if before.size:
                    term = term + _stream(before, line * width + at, high - at) * _all(gain_before)
                store(lines, _start(lines, line) + at - left, term)
                seen = seen + term
    return all_below(seen, _all(-NOWHERE))


@inlined
def _down(source: Array, at: int, top: int, sources: Any, cost_x: Array, cost_y: Array) -> Any:
    """The best of the window's lines, which under a parabola have been swept already."""
    best = _all(NOWHERE)
    for line in range(max(top, sources[0]), min(top + len(cost_y), sources[1])):
        start, i = _start(source, line) + at, np.uint64(line - top)
        if len(cost_x) == 1:
            best = larger(best, load(source, start, WIDE) - _all(cost_y[i]))
        else:
            best = _sweep(best, source, start, cost_x[i], cost_y[i])
    return best


@inlined
def _strip(side: int) -> int:
    """So many columns at a time keep a window's lines in the nearest cache."""
    return max(1, CACHED // (side * WIDE)) * WIDE


@inlined
def _start(ring: Array, line: int) -> Any:
    return (line & (len(ring) - 1)) * ring.shape[1]


@inlined
def _stream(plane: Array, at: int, most: int) -> Any:
    """Reads, and asks for the same cells some lines on, since a large map comes from memory."""
    for cell in range(0, WIDE, 16):
        prefetch(plane, at + cell + AHEAD * plane.shape[1])
    return _read(plane, at, most)


@inlined
def _all(value: float) -> Any:
    return splat(_FLOAT(value), WIDE)


@inlined
def _sweep(best: Any, lines: Array, start: int, costs: Array, extra: float) -> Any:
    for i in range(len(costs)):
        best = larger(best, load(lines, start + i, WIDE) - _all(costs[i] + extra))
    return best


@inlined
def _read(array: Array, at: int, most: int) -> Any:
    if most >= WIDE:
        return load(array, at, WIDE)
    return load_some(array, at, most, _all(NOWHERE))


@jit
def _rule_out(array: Array) -> None:
    for at in range(0, array.size, WIDE):
        store_some(array, at, array.size - at, _all(NOWHERE))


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
