"""The max-convolution of each channel with a parabola or a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posefab.compile.fixed import Format, nearest
from posefab.compile.graph import Op, Precision, Shape, Unsupported
from posefab.compile.lazy import Tensor, torch
from posefab.compile.maxsum import is_table, max_conv, parabola, step_costs, table
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.window import Window
from posefab.runtime.stream import Array

MAX_RADIUS = 32


@dataclass(frozen=True, eq=False)
class MaxConv(Op):
    """`max over d of (x(l + d) * 2**lift - cost_x[dx] - cost_y[dy]) / 2**shift`.

    The costs are [channels, 2 * radius + 1]. For a table, `cost_x` has such a row for each dy.
    A position outside the map never wins.
    """

    cost_x: Array
    cost_y: Array
    lift: int = 0
    shift: int = 0

    @property
    def window(self) -> Window:
        side = self.cost_x.shape[1]
        return Window((side, side), before=(side // 2,) * 2, after=(side // 2,) * 2)

    @property
    def tables(self) -> bool:
        return is_table(self.cost_x, self.cost_y)

    @property
    def costs(self) -> Array:
        """[channels, dy, dx]."""
        return step_costs(self.cost_x, self.cost_y)

    @property
    def _centres(self) -> Array:
        radius = self.window.before[0]
        return self.costs[:, radius, radius]

    def shape(self, *inputs: Shape) -> Shape:
        if inputs[0].channels != len(self.cost_x):
            raise Unsupported(f"its {len(self.cost_x)} kernels do not match its {inputs[0]} input")
        return inputs[0]

    def evaluate(self, *inputs: Tensor) -> Tensor:
        x = inputs[0].double() * 2.0**self.lift
        return max_conv(x, x.new_tensor(self.cost_x), x.new_tensor(self.cost_y)) * 2.0**-self.shift

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        source, result = precision.inputs[0], precision.output
        exponent = min(source.exponent, result.exponent)
        useful = 4.0 * max(source.magnitude * source.step, result.magnitude * result.step)
        cost_x, cost_y = (nearest(np.ldexp(cost, -exponent)) for cost in self._capped(useful))
        op = MaxConv(cost_x, cost_y, source.exponent - exponent, result.exponent - exponent)
        return op, result

    def _capped(self, useful: float) -> tuple[Array, Array]:
        """A step that costs the input's whole range more than the centre can never win."""
        x, y = self.cost_x, self.cost_y
        if self.tables:
            return np.minimum(self.costs, self._centres[:, None, None] + useful), np.zeros_like(y)
        return np.minimum(x, useful - min(0, y.min())), np.minimum(y, useful - min(0, x.min()))

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return inputs[0] and bool(self._centres.max() <= 0)


def read_costs(node: OnnxNode, index: int, kernels: tuple[int, ...]) -> tuple[Array, Array]:
    """The costs of each kernel of a node, from its radius and its deformation weights."""
    radius, deformation = node.attribute("radius", -1), node.weights(index)
    if not 0 <= radius <= MAX_RADIUS:
        raise Unsupported(f"radius={radius} is not supported", f"Use 0 to {MAX_RADIUS}.")
    tables = node.require("tables", 0, 1)
    wanted = [*kernels, *([2 * radius + 1] * 2 if tables else [4])]
    if list(deformation.shape) != wanted:
        raise Unsupported(f"its deformation is {list(deformation.shape)}, not {wanted}")
    weights = torch.from_numpy(deformation)
    cost_x, cost_y = table(weights) if tables else parabola(weights, radius)
    return cost_x.numpy(), cost_y.numpy()


@reads("MaxConv2d", domain="posefab")
def _read_max_conv(node: OnnxNode) -> Map:
    """Parabolas or tables, of any radius up to 32."""
    source = node.image(0)
    return node.emit(MaxConv(*read_costs(node, 1, (source.shape.channels,))), source)
