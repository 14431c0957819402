"""Fixed-point numbers: an integer times a power of two."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from posefab.compile.lazy import Tensor
from posefab.runtime.stream import Array

FLOAT32_EXACT = 2**24  # float32 holds every whole number up to here


@dataclass(frozen=True)
class Format:
    """How a map's numbers are stored. A real value is `integer * 2**exponent`."""

    bits: int
    signed: bool
    exponent: int

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def highest(self) -> int:
        return (1 << (self.bits - self.signed)) - 1

    @property
    def magnitude(self) -> int:
        return max(-self.lowest, self.highest)

    @property
    def step(self) -> float:
        return math.ldexp(1.0, self.exponent)

    def round_(self, steps: Tensor) -> Tensor:
        """The one rounding of a layer, in place: to the nearest, halves up, then saturated."""
        return steps.add_(0.5).floor_().clamp_(self.lowest, self.highest)

    def within(self, bits: int) -> Format:
        """The same range in no more than this many bits."""
        lost = max(0, self.bits - bits)
        return Format(self.bits - lost, self.signed, self.exponent + lost)

    def __str__(self) -> str:
        return f"{'int' if self.signed else 'uint'}{self.bits} * 2^{self.exponent}"


PIXELS = Format(8, signed=False, exponent=0)


def signed_bits(lowest: int, highest: int) -> int:
    """The width of the narrowest two's complement number that holds both."""
    return 1 + max(max(highest, 0).bit_length(), max(-lowest - 1, 0).bit_length())


def nearest(values: Array) -> Array:
    """The nearest integers, halves up."""
    return np.asarray(np.floor(values + 0.5), dtype=np.int64)


def trailing_zeros(rows: Array) -> Array:
    """For each row of integers, how often all of them can be halved."""
    either = np.bitwise_or.reduce(rows, axis=1)
    return np.asarray(np.log2(np.maximum(either & -either, 1)), np.int64)


def own_integers(weights: Array, bits: int, finest: int = -60) -> tuple[Array, Array] | None:
    """The least integers and exponents that give these weights exactly, if `bits` hold them.

    Weights that fill the symmetric range of `bits` are left to `quantise_weights`.
    """
    rows = weights.reshape(len(weights), -1).astype(np.float64)
    peaks = np.abs(rows).max(axis=1)
    exponents = np.frexp(np.where(peaks, peaks, peaks.max()))[1].astype(np.int64) - bits
    scaled = np.ldexp(rows, -exponents[:, None])
    if (scaled % 1).any():
        return None
    spare = trailing_zeros(nearest(scaled))
    integers = nearest(scaled) >> spare[:, None]
    exponents = np.where(peaks, exponents + spare, np.maximum(exponents, finest))
    width = signed_bits(int(integers.min()), int(integers.max()))
    fits = width < bits or (width == bits and integers.min() == -(1 << (bits - 1)))
    held = fits and exponents.min() >= finest
    return (integers.reshape(weights.shape), exponents) if held else None


def quantise_weights(weights: Array, bits: int, finest: int = -60) -> tuple[Array, Array]:
    """Integers, and one exponent for each row of `weights`: weight = integer * 2**exponent.

    A row takes the exponent at which its largest weight just fits, or the next finer one when
    clipping that weight costs less than it gains. No exponent is below `finest`.
    """
    rows = weights.reshape(len(weights), -1).astype(np.float64)
    limit = (1 << (bits - 1)) - 1
    peaks = np.maximum(np.abs(rows).max(axis=1), math.ldexp(1.0, finest))
    fitting = np.ceil(np.log2(peaks / limit)).astype(np.int64)
    exponents = np.maximum(np.stack([fitting, fitting - 1]), finest)
    steps = np.ldexp(1.0, exponents)[:, :, None]
    integers = np.clip(np.rint(rows / steps), -limit, limit)
    best = np.square(integers * steps - rows).sum(axis=2).argmin(axis=0), np.arange(len(rows))
    return integers[best].astype(np.int64).reshape(weights.shape), exponents[best]
