"""The product of two maps."""

from __future__ import annotations

from dataclasses import dataclass

from posefab.compile.fixed import Format, signed_bits
from posefab.compile.graph import Op, Precision, Shape, Unsupported
from posefab.compile.lazy import Tensor, torch
from posefab.compile.onnx_node import OnnxNode, Value, reads
from posefab.compile.ops.operands import affine, broadcast
from posefab.compile.ops.table import Pointwise

_FURTHEST_SHIFT = 34  # no product of 16-bit numbers reaches half of 2**34


@dataclass(frozen=True)
class Multiply(Op):
    """`a * b / 2**shift`."""

    shift: int = 0

    def product_bits(self, a: Format, b: Format) -> int:
        """The width of a product, with the half that rounds it."""
        bound = a.magnitude * b.magnitude + (1 << max(self.shift, 0))
        return signed_bits(-bound, bound)

    def shape(self, *inputs: Shape) -> Shape:
        if inputs[0] != inputs[1]:
            raise Unsupported(f"its {inputs[0]} and {inputs[1]} inputs differ in shape")
        return inputs[0]

    def evaluate(self, *inputs: Tensor) -> Tensor:
        return (inputs[0].double() * inputs[1]).mul_(2.0**-self.shift)

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        result = precision.output
        shift = result.exponent - sum(source.exponent for source in precision.inputs)
        return Multiply(min(max(shift, -result.bits), _FURTHEST_SHIFT)), result


@reads("Mul")
def _read_multiply(node: OnnxNode) -> Value:
    """Two maps that broadcast, as in squeeze-and-excite, or a map and a constant."""
    for constant in (0, 1):
        if node.is_constant(constant):
            return affine(node, 1 - constant, node.weights(constant), 0.0)
    return node.emit(Multiply(), *broadcast(node, node.map(0), node.map(1)))


@reads("Div")
def _read_divide(node: OnnxNode) -> Value:
    """As Mul. A map as the divisor goes through a table of reciprocals."""
    if node.is_constant(1):
        if not node.weights(1).all():
            raise Unsupported("it divides by zero", "Check the constant.")
        return affine(node, 0, 1 / node.weights(1), 0.0)
    inverse = node.emit(Pointwise(torch.reciprocal), node.map(1), suffix=".inverse")
    if node.is_constant(0):
        return affine(node.reading(inverse), 0, node.weights(0), 0.0)
    return node.emit(Multiply(), *broadcast(node, node.map(0), inverse))
