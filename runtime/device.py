"""The one interface to whatever computes a bundle's integers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from posefab.errors import Refused
from posefab.runtime.stream import Array, Packet

Answer = Callable[[], list[NDArray[np.int32]]]  # waits for one frame's outputs


class Device(Protocol):
    """A board, a virtual board or the integer reference. All give the same integers."""

    def run(self, inputs: Sequence[Array]) -> list[NDArray[np.int32]]:
        """Compute one frame: an integer array [H, W, C] for each port, in port order."""
        ...

    def run_pass(self, inputs: Mapping[str, Array]) -> dict[str, NDArray[np.int32]]:
        """Compute one pass for N samples: arrays [N, H, W, C] in and out, by their ports' names."""
        ...

    def close(self) -> None:
        """Release what the device holds. Closing twice is harmless."""
        ...


@runtime_checkable
class Overlapping(Protocol):
    """A device that computes while the processor does other work."""

    def submit(self, inputs: Sequence[Array]) -> Answer:
        """Copy one frame in, and return at once. Answers may be taken in any order, or never."""
        ...


@runtime_checkable
class Batching(Overlapping, Protocol):
    """A device that gains from being given `ahead` frames before it is asked for an answer."""

    ahead: int


def pass_of(packet: Packet, inputs: Mapping[str, Array]) -> int:
    """The pass that these arrays feed. Refuses any that are not equally many samples for it."""
    passes = [[port.name for port in packet.of_pass(index)] for index in range(packet.passes)]
    index = next((index for index, names in enumerate(passes) if set(names) == set(inputs)), None)
    if index is None:
        raise Refused(
            f"No pass of the model takes just the inputs {list(inputs)}.",
            f"Give {' or '.join(map(str, passes))}.",
        )
    count = next(iter(inputs.values())).shape[:1]
    for port in packet.of_pass(index):
        values = inputs[port.name]
        if values.shape != (*count, *port.shape) or values.dtype.kind not in "iu":
            raise Refused(
                f"{port.name!r} was given {values.dtype} values of shape {values.shape}.",
                f"Pass integers of shape (N, {str(port.shape)[1:]}, with one N for all inputs.",
            )
        port.check_range(values)
    return index
