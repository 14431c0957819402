"""One ONNX node, as an operator's reader sees it."""

from __future__ import annotations

import ast
import contextlib
import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from posefab.compile.graph import MAX_SIDE, Hint, Node, Op, Shape, Unsupported, unused_name
from posefab.compile.lazy import ir
from posefab.runtime.stream import Array, Layout

T = TypeVar("T")
MAX_VALUES = 2**26  # in one map


@dataclass(frozen=True, eq=False)
class Map:
    """An ONNX value that a node of the graph produces. A "C" map is a flattened one.

    With `places` it is a view: the node's values in an arrangement that `maker` left them in,
    which is not a map or a vector.
    """

    node: str
    shape: Shape
    layout: Layout = "CHW"
    places: Array | None = None
    maker: str = ""

    @property
    def is_image(self) -> bool:
        return self.layout == "CHW" and self.places is None

    def flattened(self) -> Map:
        return replace(self, layout="C")

    def plain(self) -> Map:
        if self.places is not None:
            raise Unsupported(
                f"{self.maker} has rearranged its values into {list(self.places.shape)}, which is "
                "not a selection of whole channels, rows and columns",
                "Keep tensors as [N, C, H, W] or [N, C] (use flatten(1), since squeeze() drops "
                "the batch too), and rearrange them on the host.",
            )
        return self


@dataclass(frozen=True, eq=False)
class Vector:
    """`gains * values + offsets` of flattened maps end to end, for a Linear layer to absorb."""

    parts: tuple[Map, ...]
    gains: Array
    offsets: Array
    maker: str

    @classmethod
    def joined(cls, vectors: Sequence[Vector], maker: str) -> Vector:
        parts = tuple(part for vector in vectors for part in vector.parts)
        gains = np.concatenate([vector.gains for vector in vectors])
        return cls(parts, gains, np.concatenate([vector.offsets for vector in vectors]), maker)

    def plain(self) -> Map:
        raise Unsupported(
            f"{self.maker} has joined or scaled flattened maps, which only a Linear layer can read",
            "Do that before flattening, or put a Linear layer next.",
        )


Value = Map | Vector
Reader = Callable[["OnnxNode"], Value | Sequence[Value]]
READERS: dict[tuple[str, str], Reader] = {}


def reads(*op_types: str, domain: str = "") -> Callable[[Reader], Reader]:
    """Register a function as the reader of these ONNX operators."""

    def register(reader: Reader) -> Reader:
        READERS.update({(domain, op_type): reader for op_type in op_types})
        return reader

    return register


class Upstream(Exception):
    """An input comes from a node that was refused, so this one cannot be judged."""


class OnnxNode:
    """Hands out a node's inputs and attributes, and remembers which ones were taken."""

    def __init__(
        self, node: ir.Node, maps: dict[ir.Value, Value], nodes: dict[str, Node], batch: int
    ) -> None:
        self.op_type = node.op_type
        self.name = layer_name(node)
        self.batch = batch
        self._node, self._maps, self._nodes = node, maps, nodes
        self._unread = set(node.attributes)
        self._operand: Map | None = None

    def inner(self, suffix: str) -> OnnxNode:
        """This node, for emitting steps on the way to its result."""
        other = copy.copy(self)
        other.name += suffix
        return other

    def reading(self, operand: Map) -> OnnxNode:
        """This node, with `operand` as its input."""
        other = copy.copy(self)
        other._operand = operand
        return other

    def attribute(self, name: str, default: T) -> T:
        self._unread.discard(name)
        if name not in self._node.attributes:
            return default
        value: Any = self._node.attributes[name].value
        found: T = tuple(value) if isinstance(value, list | tuple) else value  # type: ignore[assignment]
        return found

    def require(self, name: str, default: T, *others: T, remedy: str = "") -> T:
        """An attribute that has to be its ONNX default or one of `others`."""
        value = self.attribute(name, default)
        if value != default and value not in others:
            raise Unsupported(f"{name}={value!r} is not supported", remedy)
        return value

    @property
    def unread(self) -> list[str]:
        return sorted(self._unread)

    @property
    def input_count(self) -> int:
        return len(self._node.inputs)

    @property
    def output_count(self) -> int:
        return len(self._node.outputs)

    def has(self, index: int) -> bool:
        return index < self.input_count and self._node.inputs[index] is not None

    def is_constant(self, index: int) -> bool:
        return ir.convenience.get_const_tensor(self._value(index)) is not None

    def constant(self, index: int) -> Array:
        value = self._value(index)
        tensor = ir.convenience.get_const_tensor(value)
        if tensor is None:
            raise Unsupported(f"input {index} is computed at run time", "It has to be a constant.")
        return tensor.numpy()

    def integers(self, index: int) -> tuple[int, ...]:
        """An optional constant list."""
        return tuple(self.constant(index).ravel().tolist()) if self.has(index) else ()

    def weights(self, index: int) -> Array:
        """A constant of finite numbers, as float64."""
        values = self.constant(index).astype(np.float64)
        if not np.isfinite(values).all():
            raise Unsupported(
                f"{self._value(index).name!r} holds NaN or infinity",
                "Export the model from a checkpoint saved before its training diverged.",
            )
        return values

    def value(self, index: int) -> Value:
        if self._operand is not None:
            return self._operand
        if self.is_constant(index):
            raise Unsupported(f"input {index} is a constant", "It has to be a feature map.")
        if self._value(index) not in self._maps:
            raise Upstream
        return self._maps[self._value(index)]

    def view(self, index: int) -> Map:
        """A map or a vector, or a view of one."""
        found = self.value(index)
        return found if isinstance(found, Map) and found.places is not None else self.map(index)

    def vector(self, index: int) -> Vector:
        found = self.value(index)
        if isinstance(found, Vector):
            return found
        if found.places is None or found.places.ndim != 2:
            found = self.map(index, ["C"])
        size = math.prod(found.shape) if found.places is None else found.places.shape[1]
        return Vector((found,), np.ones(size), np.zeros(size), self.name)

    def map(self, index: int, layouts: Sequence[Layout] = ("CHW", "C")) -> Map:
        found = self.value(index).plain()
        if found.layout not in layouts:
            what = {"CHW": "a [N, C, H, W] map", "C": "a flat vector", "poses": "a list of poses"}
            raise Unsupported(
                f"input {index} is {what[found.layout]}", f"It has to be {what[layouts[0]]}."
            )
        return found

    def image(self, index: int) -> Map:
        return self.map(index, ["CHW"])

    def emit(
        self,
        op: Op,
        *inputs: Map,
        layout: Layout | None = None,
        suffix: str = "",
        hint: Hint | None = None,
    ) -> Map:
        """Add a node to the graph. Its result keeps the first input's layout by default."""
        name = unused_name(self.name + suffix, self._nodes)
        shape = op.shape(*(source.shape for source in inputs))
        if math.prod(shape) > MAX_VALUES or max(shape) > MAX_SIDE:
            raise Unsupported(
                f"its result is {shape}",
                f"The limits are {MAX_SIDE} for each side and {MAX_VALUES} values.",
            )
        sources = tuple(source.node for source in inputs)
        self._nodes[name] = Node(name, op, sources, shape, hint=hint or Hint())
        return Map(name, shape, layout or inputs[0].layout)

    def _value(self, index: int) -> ir.Value:
        value = self._node.inputs[index] if index < self.input_count else None
        if value is None:
            raise Unsupported(f"input {index} is missing", "Export the model again.")
        return value


def layer_name(node: ir.Node) -> str:
    """The PyTorch module path of a node where the exporter kept it, or else its ONNX name."""
    scopes = node.metadata_props.get("pkg.torch.onnx.name_scopes")
    weights = node.inputs[1] if node.op_type == "Conv" and len(node.inputs) > 1 else None
    if scopes and weights is not None and (weights.name or "").endswith(".weight"):
        # With a BatchNorm folded in, the exporter gives a convolution that module's path.
        return str(weights.name).removesuffix(".weight")
    if scopes:
        # The last entry is the traced call, and the first is the model itself.
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            *modules, call = ast.literal_eval(scopes)
            return str(modules[-1] or call) if modules else str(call)
    name = node.name or node.op_type
    if name.startswith("/") and name.count("/") > 1:
        # The older exporter writes "/layer1/layer1.0/conv1/Conv".
        path: list[str] = []
        for part in name.split("/")[1:-1]:
            repeats = bool(path) and part.startswith(path[-1] + ".")
            path[len(path) - repeats :] = [part]
        return ".".join(path)
    return name.lstrip("/")
