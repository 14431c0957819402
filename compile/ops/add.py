"""The sum or difference of two maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from posefab.compile.fixed import Format
from posefab.compile.graph import Op, Precision, Shape, Unsupported
from posefab.compile.lazy import Tensor
from posefab.compile.onnx_node import OnnxNode, Value, reads
from posefab.compile.ops.operands import affine, broadcast


@dataclass(frozen=True)
class Add(Op):
    """`a / 2**shifts[0] + b / 2**shifts[1]`, or their difference."""

    subtract: bool = False
    shifts: tuple[int, ...] = (0, 0)

    def shape(self, *inputs: Shape) -> Shape:
        if inputs[0] != inputs[1]:
            raise Unsupported(
                f"it broadcasts between {inputs[0]} and {inputs[1]}", "Give both the same shape."
            )
        return inputs[0]

    def evaluate(self, *inputs: Tensor) -> Tensor:
        a, b = inputs
        # Two 16-bit numbers this close in scale, and the half that rounds them, fit 24 bits.
        if max(0, *self.shifts) - min(0, *self.shifts) > 6:
            a, b = a.double(), b.double()
        sign = -1 if self.subtract else 1
        return (a * 2.0 ** -self.shifts[0]).add_(b, alpha=sign * 2.0 ** -self.shifts[1])

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        return replace(self, shifts=alignment(precision)), precision.output

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return all(inputs) and not self.subtract


def alignment(precision: Precision) -> tuple[int, ...]:
    """How far right each input has to be shifted to reach the result's scale."""
    shifts = tuple(precision.output.exponent - source.exponent for source in precision.inputs)
    if max(0, *shifts) - min(0, *shifts) > 32:
        raise Unsupported(
            "the scales of its inputs differ by more than 2^32",
            "One of them is negligible on the calibration data: remove it or check that data.",
        )
    return shifts


@reads("Add", "Sub")
def _read_add(node: OnnxNode) -> Value:
    """Two maps that broadcast, or a map and a constant: one number, or one a channel."""
    signs = 1.0, -1.0 if node.op_type == "Sub" else 1.0
    for constant in (0, 1):
        if node.is_constant(constant):
            offsets = signs[constant] * node.weights(constant)
            return affine(node, 1 - constant, signs[1 - constant], offsets)
    return node.emit(Add(node.op_type == "Sub"), *broadcast(node, node.map(0), node.map(1)))
