"""Functions of one value. In integers, each is one table."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from posefab.compile.fixed import Format
from posefab.compile.graph import Op, Precision, Shape, Unsupported
from posefab.compile.lazy import F, Tensor, torch
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.runtime.stream import Array

WIDEST_INDEX = 12  # bits; a layer that feeds a table is no wider


@dataclass(frozen=True, eq=False)
class Table(Op):
    """`values[x - first]`."""

    values: Array
    first: int

    rounds: ClassVar[bool] = False

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def evaluate(self, *inputs: Tensor) -> Tensor:
        x = inputs[0]
        return x.new_tensor(self.values)[(x - self.first).int()]


@dataclass(frozen=True)
class Pointwise(Op):
    """A float function of one value, which quantisation turns into a `Table`."""

    function: Callable[[Tensor], Tensor]
    positive: bool = False  # never negative, whatever the input
    flat_beyond: float = math.inf  # larger inputs, of either sign, change nothing

    def shape(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def evaluate(self, *inputs: Tensor) -> Tensor:
        return self.function(inputs[0])

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        source, result = precision.inputs[0], precision.output
        every = torch.arange(source.lowest, source.highest + 1, dtype=torch.float64)
        values = result.round_(self.function(every * source.step).nan_to_num() / result.step)
        return Table(values.long().numpy(), source.lowest), result

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return self.positive


@dataclass(frozen=True)
class Clamp:
    """A function whose limits a pass can read."""

    low: float
    high: float

    def __call__(self, x: Tensor) -> Tensor:
        return x.clamp(self.low, self.high)


def _named(name: str) -> Callable[[Tensor], Tensor]:
    """A function of PyTorch's, looked up when it is called."""
    return lambda x: getattr(F if hasattr(F, name) else torch, name)(x)


RELU = Pointwise(_named("relu"), positive=True)
LOG = Pointwise(_named("log"))

_PLAIN = {
    "Relu": RELU,
    "Sigmoid": Pointwise(_named("sigmoid"), positive=True, flat_beyond=15.0),
    "Tanh": Pointwise(_named("tanh"), flat_beyond=7.0),
    "HardSwish": Pointwise(_named("hardswish")),
    "Mish": Pointwise(_named("mish")),
    "Softplus": Pointwise(_named("softplus"), positive=True),
    "Softsign": Pointwise(_named("softsign")),
    "Erf": Pointwise(_named("erf")),
    "Exp": Pointwise(_named("exp"), positive=True),
    "Log": LOG,
    "Sqrt": Pointwise(_named("sqrt"), positive=True),
    "Reciprocal": Pointwise(_named("reciprocal")),
    "Abs": Pointwise(_named("abs"), positive=True),
    "Neg": Pointwise(_named("neg")),
}


@reads(*_PLAIN)
def _read_plain(node: OnnxNode) -> Map:
    """Always. A formula of one map, such as SiLU, becomes one table."""
    source = node.view(0)
    if source.places is None or source.places.min() < 0:
        return node.emit(_PLAIN[node.op_type], source.plain())
    # A function of each value does not care how they are arranged.
    return replace(source, node=node.emit(_PLAIN[node.op_type], source).node)


@reads("Pow")
def _read_power(node: OnnxNode) -> Map:
    """One constant exponent."""
    power = number(node, 1)
    return node.emit(Pointwise(lambda x: x**power, positive=power % 2 != 1), node.map(0))


@reads("Elu", "Celu")
def _read_elu(node: OnnxNode) -> Map:
    """Any alpha."""
    elu = partial(F.elu if node.op_type == "Elu" else F.celu, alpha=node.attribute("alpha", 1.0))
    return node.emit(Pointwise(elu), node.map(0))


@reads("Selu")
def _read_selu(node: OnnxNode) -> Map:
    """Any alpha and gamma."""
    alpha, gamma = node.attribute("alpha", 1.6732632), node.attribute("gamma", 1.050701)
    return node.emit(Pointwise(lambda x: gamma * F.elu(x, alpha)), node.map(0))


@reads("Swish")
def _read_swish(node: OnnxNode) -> Map:
    """Any alpha."""
    alpha = node.attribute("alpha", 1.0)
    return node.emit(Pointwise(lambda x: x * torch.sigmoid(alpha * x)), node.map(0))


@reads("LeakyRelu")
def _read_leaky_relu(node: OnnxNode) -> Map:
    """Any slope."""
    leaky = partial(F.leaky_relu, negative_slope=node.attribute("alpha", 0.01))
    return node.emit(Pointwise(leaky), node.map(0))


@reads("HardSigmoid")
def _read_hard_sigmoid(node: OnnxNode) -> Map:
    """Any alpha and beta."""
    alpha, beta = node.attribute("alpha", 0.2), node.attribute("beta", 0.5)
    return node.emit(Pointwise(lambda x: (alpha * x + beta).clamp(0, 1), True), node.map(0))


@reads("Gelu")
def _read_gelu(node: OnnxNode) -> Map:
    """Exact or tanh."""
    gelu = partial(F.gelu, approximate=node.require("approximate", "none", "tanh"))
    return node.emit(Pointwise(gelu), node.map(0))


@reads("Clip")
def _read_clip(node: OnnxNode) -> Map:
    """Constant limits; ReLU6."""
    low = number(node, 1) if node.has(1) else -math.inf
    return clipped(node, node.map(0), low, number(node, 2) if node.has(2) else math.inf)


def clipped(node: OnnxNode, source: Map, low: float, high: float) -> Map:
    if low >= 0:
        # The ReLU joins the layer before, whose format then wastes no bit on a sign.
        source = node.emit(RELU, source)
    if (low, high) == (0, math.inf):
        return source
    clip = Clamp(low, high)
    return node.emit(Pointwise(clip, min(low, high) >= 0, max(abs(low), abs(high))), source)


def number(node: OnnxNode, index: int) -> float:
    values = node.constant(index)
    if values.size != 1 or math.isnan(values.item()):
        raise Unsupported(f"input {index} is not one number", "Use one for the whole map.")
    return float(values.item())
