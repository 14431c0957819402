"""What the planner and `verify` ask of a back end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from posefab.boards.board import Board, Resources
from posefab.boards.virtual import Simulator
from posefab.compile.memory import Memory, Placement
from posefab.runtime.bundle import Bundle
from posefab.runtime.stream import Array, Packet

if TYPE_CHECKING:  # these need PyTorch, and the virtual board does without it
    from posefab.compile.graph import Graph, Node
    from posefab.compile.plan import Plan


@dataclass(frozen=True, eq=False)
class Timetable:
    """The cycle of each pixel that a kernel reads and writes in one frame, if it never waits.

    Within a cycle, reads come first. No event is later than the kernel's `cycles`.
    """

    reads: tuple[Array, ...]  # one for each input
    writes: Array


@dataclass(frozen=True, eq=False)
class Kernel(ABC):
    """One way to build one node."""

    node: Node
    sources: tuple[Node, ...]

    # Whether many others have synthesised this code. The planner prefers such kernels.
    stock: ClassVar[bool] = False

    @property
    @abstractmethod
    def label(self) -> str:
        """The kernel and its parallelism, for people."""

    @property
    @abstractmethod
    def cycles(self) -> int:
        """How long a frame keeps it busy while other layers work too."""

    @property
    def stall(self) -> int:
        """Further cycles a frame, between two of its events, in which every other layer waits."""
        return 0

    @property
    def latency(self) -> int:
        """Cycles from a write in the timetable until its reader can have the pixel."""
        return 4

    @abstractmethod
    def logic(self) -> Resources:
        """Its cost, apart from `memories`."""

    def memories(self) -> tuple[Memory, ...]:
        """The memories that the planner places."""
        return ()

    @abstractmethod
    def timetable(self) -> Timetable: ...


@dataclass(frozen=True)
class Trace:
    """What a simulation of frames back to back produced."""

    packets: list[bytes]  # one for each TLAST
    layers: Mapping[str, Array]  # the integers that each layer wrote, flat and in order
    fault: str | None = None  # why it stopped early: a deadlock, by name


@dataclass(frozen=True)
class Profile:
    """What a simulation with a clock saw, on frames back to back."""

    packets: list[bytes]
    cycles: int  # from one frame's last beat out to the next one's
    latency: int  # from the first beat into an idle core to its last beat out
    busy: Mapping[str, float]  # the share of those cycles in which each layer worked


class Simulation(Simulator, Protocol):
    """The generated project, as it is on disk, running."""

    def trace(self, packets: Sequence[bytes]) -> Trace:
        """Reset, then run these frames back to back."""
        ...


class Backend(Protocol):
    name: Literal["hls", "rtl"]
    simulation_label: str  # its row in the table of `verify`
    row_cycles: int  # that the stream wrapper loses between rows, when ports take turns

    def budget(self, board: Board) -> Resources:
        """How much of a board a design may take, the DMA included, and still be routed."""
        ...

    def kernels(self, node: Node, graph: Graph, board: Board) -> Sequence[Kernel]:
        """Every way to build a node. Raises `Unsupported` when there is none."""
        ...

    def placements(self, memory: Memory) -> Sequence[Placement]:
        """Where a kernel's memory or a FIFO can live, and what it costs there."""
        ...

    def wrapper(self, inputs: Packet, outputs: Packet) -> Resources:
        """The cost of unpacking and packing the two AXI streams."""
        ...

    def write(self, plan: Plan, folder: Path) -> None:
        """Write the project. The same plan gives the same bytes."""
        ...

    def simulate(self, bundle: Bundle) -> AbstractContextManager[Simulation]: ...
