"""An .npy file of samples in the model's own input layout."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from posefab.errors import Refused
from posefab.runtime.frames import Frame, Frames
from posefab.runtime.npz import NPY
from posefab.runtime.stream import Array

SAVE = "Save a float32 array with numpy.save, with the samples along axis 0."
_PART_BYTES = 2**24


@dataclass(frozen=True)
class Samples:
    path: Path
    array: Array  # mapped, not loaded
    fps = None

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    @property
    def count(self) -> int:
        return len(self.array)

    def parts(self) -> Iterator[Array]:
        """Each has a mapping of its own, since a mapping keeps in memory all that it has read."""
        step = max(1, _PART_BYTES // self.array[0].nbytes)
        for first in range(0, self.count, step):
            yield open_samples(self.path).array[first : first + step]

    def __iter__(self) -> Frames:
        for index, sample in enumerate(chain.from_iterable(self.parts())):
            yield Frame(index, self.path.name, as_sample(sample, f"Sample {index} of {self.path}"))


def open_samples(path: Path) -> Samples:
    try:
        array = NPY.open_memmap(path, mode="r")
    except (ValueError, OverflowError) as error:
        raise Refused(f"{path} is not a whole .npy file of numbers ({error}).", SAVE) from None
    if array.dtype.kind != "f":
        raise Refused(f"{path} holds {array.dtype} values, not floating-point ones.", SAVE)
    if array.ndim < 2 or array.size == 0:
        raise Refused(f"{path} holds no samples: its shape is {array.shape}.", SAVE)
    return Samples(path, array)


def as_sample(values: Array, name: str) -> Array:
    """A float32 copy of `values`, which must be finite."""
    with np.errstate(over="ignore"):
        sample = np.array(values, np.float32, order="C")
    if not np.isfinite(sample).all():
        raise Refused(f"{name} holds NaN or infinity.", "Remove that sample, or repair it.")
    return sample
