"""Filters along axis 0, for series in which NaN marks what is missing. All take linear time."""

from __future__ import annotations

import numpy as np

from posefab.runtime.stream import Array

TURN = 2 * np.pi


def window_sum(values: Array, places: Array, reach: float) -> Array:
    """For each sample, the sum of those whose place, which never falls, is within `reach`."""
    totals = np.cumsum(values, axis=0, dtype=np.result_type(values, np.float64))
    totals = np.concatenate([np.zeros_like(totals[:1]), totals])
    first = np.searchsorted(places, places - reach, "left")
    return np.asarray(totals[np.searchsorted(places, places + reach, "right")] - totals[first])


def window_mean(values: Array, places: Array, reach: float) -> Array:
    known = np.isfinite(values)
    sums = window_sum(np.where(known, values, 0), places, reach)
    return ratio(sums, window_sum(known, places, reach))


def low_pass(values: Array, places: Array, reach: float) -> Array:
    """The mean under a triangle that falls to zero at `reach`."""
    known = np.isfinite(values)
    sums, counts = np.where(known, values, 0), known
    for _ in range(2):
        sums, counts = window_sum(sums, places, reach / 2), window_sum(counts, places, reach / 2)
    return ratio(sums, counts)


def ratio(above: Array, below: Array) -> Array:
    """NaN where `below` is not positive."""
    return np.asarray(above * (1 / np.where(below > 0, below, np.nan)))


def running_median(values: Array, reach: int) -> Array:
    """The median of the known samples within `reach` of each known one, not counting gaps."""
    known = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    result = np.full(values.shape, np.nan)
    if known.any():
        padded = np.pad(values[known], [(reach, reach)] + [(0, 0)] * (values.ndim - 1), "edge")
        shifts = [padded[shift : len(padded) - 2 * reach + shift] for shift in range(2 * reach + 1)]
        result[known] = np.median(shifts, axis=0)
    return result


def filled(values: Array) -> Array:
    """A series with straight lines across its gaps."""
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return np.zeros(len(values))
    return np.asarray(np.interp(np.arange(len(values)), known, values[known]))


def runs(wanted: Array, starts: Array | None = None) -> list[slice]:
    """The stretches in which `wanted` holds. A new one begins wherever `starts` does."""
    edges = wanted[1:] != wanted[:-1]
    bounds = np.flatnonzero(edges if starts is None else edges | starts[1:]) + 1
    spans = zip([0, *bounds.tolist()], [*bounds.tolist(), len(wanted)], strict=True)
    return [slice(start, stop) for start, stop in spans if stop > start and wanted[start]]


def peaks(values: Array) -> Array:
    """The places of the local maxima, between samples, from a parabola through each."""
    before, at, after = values[:-2], values[1:-1], values[2:]
    tops = np.flatnonzero((at > before) & (at >= after))
    before, at, after = before[tops], at[tops], after[tops]
    return np.asarray(tops + 1 + (before - after) / (2 * (before - 2 * at + after)))
