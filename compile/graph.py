"""The typed, channels-last graph. It is a float graph until its nodes have formats."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

from posefab.compile.fixed import Format
from posefab.compile.lazy import Tensor
from posefab.runtime.stream import Layout

MAX_SIDE = 8192
WIDEST_WORD = 4096  # Vitis refuses a wider stream


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def planar(self) -> tuple[int, int, int]:
        """The sides in ONNX's order."""
        return self.channels, self.height, self.width

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.channels}"


@dataclass(frozen=True)
class Precision:
    """What a layer is quantised for: the formats that it reads and writes, and its weights."""

    inputs: tuple[Format, ...]
    output: Format
    weight_bits: int


class Op(ABC):
    """What a node computes. Each operator is a frozen dataclass."""

    # Whether the result falls between integers, and so gets a calibrated format and one rounding.
    rounds: ClassVar[bool] = True
    has_weights: ClassVar[bool] = False

    @property
    def copies(self) -> bool:
        """Whether each value of the float result is one of its input's, or zero."""
        return not (self.rounds or self.has_weights)

    @abstractmethod
    def shape(self, *inputs: Shape) -> Shape:
        """The shape of the result. Raises `Unsupported` for inputs that do not suit."""

    @abstractmethod
    def evaluate(self, *inputs: Tensor) -> Tensor:
        """The result [N, C, H, W] of maps of any size.

        In an integer graph the inputs are whole numbers, and the result is exact, in steps of the
        node's format, and not yet rounded. An operator that `rounds` returns a new tensor.
        """

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        """The integer form of this operator, and the format of its result."""
        return self, precision.inputs[0]

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        """Whether the result cannot be negative, given which inputs cannot."""
        return all(inputs)

    def calibrated_values(self, result: Tensor, *inputs: Tensor) -> Tensor:
        """The float values that this layer's format has to hold."""
        return result


class Unsupported(Exception):
    """Why one node cannot be compiled. The caller adds the node's name."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}. {remedy}".strip())


@dataclass(frozen=True)
class Hint:
    """What a node of a float graph asks of quantisation."""

    format: Format | None = None  # of its result, whatever calibration finds
    stated: bool = False  # the model itself rounds to that format
    fine: bool = False  # it magnifies errors, so its inputs are wide and never clipped


@dataclass(frozen=True, eq=False)
class Node:
    """A layer and the one map that it produces. `relu` clips that map at zero."""

    name: str
    op: Op
    inputs: tuple[str, ...]
    shape: Shape
    relu: bool = False
    format: Format | None = None
    hint: Hint = Hint()

    @property
    def pinned(self) -> bool:
        """Whether it has to round to a given format, so that nothing can be folded across it."""
        return self.hint.format is not None

    @property
    def kind(self) -> str:
        return type(self.op).__name__

    @property
    def numbers(self) -> Format:
        """The format of a node of an integer graph."""
        if self.format is None:
            raise ValueError(f"{self.name!r} has not been quantised")
        return self.format

    @property
    def word_bits(self) -> int:
        """The width of one pixel on a stream."""
        return self.shape.channels * self.numbers.bits


@dataclass(frozen=True)
class Terminal:
    """An input or output of the model: its ONNX name and layout, and its node."""

    name: str
    node: str
    layout: Layout
    sides: tuple[int, ...] | None = None  # these two are as for a `Port`
    interleaved: int = 1


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in an order in which each follows its inputs."""

    nodes: tuple[Node, ...]
    inputs: tuple[Terminal, ...]
    outputs: tuple[Terminal, ...]

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        """The nodes that read each node, once for each time that they do."""
        readers: dict[str, list[Node]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for name in node.inputs:
                readers[name].append(node)
        return readers

    def sources(self, node: Node) -> tuple[Node, ...]:
        return tuple(self[name] for name in node.inputs)

    def uses(self, name: str) -> int:
        """How often a node is read, by layers and as an output."""
        return len(self.readers[name]) + sum(output.node == name for output in self.outputs)

    def unused_name(self, wanted: str) -> str:
        return unused_name(wanted, self._by_name)

    def replaced(self, changes: Mapping[str, Node | Sequence[Node]]) -> Graph:
        """This graph with each named node replaced by one node or a chain of them.

        What read the old node reads the last of its replacements. An empty chain connects
        those readers to the old node's input. Nodes that no output needs are dropped.
        """
        moved: dict[str, str] = {}
        nodes: list[Node] = []
        for old in self.nodes:
            change = changes.get(old.name, old)
            chain = [change] if isinstance(change, Node) else change
            nodes += [replace(new, inputs=_renamed(new.inputs, moved)) for new in chain]
            moved[old.name] = chain[-1].name if chain else moved[old.inputs[0]]
        outputs = tuple(replace(output, node=moved[output.node]) for output in self.outputs)
        return Graph(tuple(nodes), self.inputs, outputs).pruned()

    @cached_property
    def passes(self) -> tuple[Graph, ...]:
        """The parts that share no layer, in the order of their first inputs."""
        parts: list[set[str]] = []
        for node in self.nodes:
            joined = [part for part in parts if not part.isdisjoint(node.inputs)]
            parts = [part for part in parts if part not in joined] + [{node.name}.union(*joined)]
        parts.sort(key=lambda part: [terminal.node not in part for terminal in self.inputs])
        return tuple(map(self._part, parts))

    def _part(self, names: set[str]) -> Graph:
        ends = (tuple(t for t in side if t.node in names) for side in (self.inputs, self.outputs))
        return Graph(tuple(node for node in self.nodes if node.name in names), *ends)

    def pruned(self) -> Graph:
        needed = {terminal.node for terminal in self.inputs + self.outputs}
        for node in reversed(self.nodes):
            if node.name in needed:
                needed.update(node.inputs)
        return replace(self, nodes=tuple(node for node in self.nodes if node.name in needed))

    def validate(self, after: str) -> Graph:
        """Raise, naming the pass to blame, unless names, order and shapes are consistent."""
        shapes: dict[str, Shape] = {}
        for node in self.nodes:
            if node.name in shapes or not all(name in shapes for name in node.inputs):
                raise ValueError(f"after {after}, {node.name!r} is repeated or out of order")
            shapes[node.name] = node.op.shape(*(shapes[name] for name in node.inputs))
            if shapes[node.name] != node.shape:
                raise ValueError(
                    f"after {after}, {node.name!r} claims {node.shape} "
                    f"but produces {shapes[node.name]}"
                )
        return self


def unused_name(wanted: str, taken: Mapping[str, object]) -> str:
    name, count = wanted, 1
    while name in taken:
        count += 1
        name = f"{wanted}#{count}"
    return name


def _renamed(names: Iterable[str], moved: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(moved.get(name, name) for name in names)
