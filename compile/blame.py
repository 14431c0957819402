"""How far the outputs move in integers, and whose rounding moves them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from posefab.compile.channels import Batches
from posefab.compile.graph import Graph, Node, Op
from posefab.compile.ops.conv import Conv
from posefab.compile.ops.forest import Forest
from posefab.compile.ops.hog import Hog
from posefab.compile.ops.tree import Tree
from posefab.compile.reference import Reference, as_integers, as_tensor, layers

# An output that barely varies on the samples is judged against this share of its size.
_LEAST_SPREAD = 0.03
_SAMPLES = 16

Layer = tuple[Node, Tensor, list[Tensor]]
Run = Callable[[Graph, Sequence[Tensor]], Iterator[Layer]]


class Rounding(NamedTuple):
    layer: str
    kind: Literal["weights", "activations"]

    def __str__(self) -> str:
        return f"the {self.kind} of {self.layer!r}"


class Yardstick:
    """The float outputs on some samples. An error is an RMS share of how much they vary."""

    def __init__(self, real: Graph, batches: Batches) -> None:
        self.batches = batches
        self._wanted = _outputs(real, batches)
        self.spreads = {name: _spread(y) for name, y in self._wanted.items()}

    def errors(self, integer: Graph, again: bool = False) -> dict[str, float]:
        """By the name of each output. Tuned kernels repay their loading if this is done `again`."""
        formats = [integer[terminal.node].numbers for terminal in integer.inputs]
        rounded = [
            [format.round_(x / format.step) for x, format in zip(batch, formats, strict=True)]
            for batch in self.batches
        ]
        errors = {
            name: _rms(y * integer[name].numbers.step - self._wanted[name]) / self.spreads[name]
            for name, y in _outputs(integer, rounded, _tuned_ends if again else layers).items()
        }
        return {output.name: errors[output.node] for output in integer.outputs}


def _outputs(graph: Graph, batches: Batches, run: Run = layers) -> dict[str, Tensor]:
    found: dict[str, list[Tensor]] = {output.node: [] for output in graph.outputs}
    for batch in batches:
        for node, result, operands in run(graph, batch):
            if node.name in found:
                found[node.name].append(node.op.calibrated_values(result, *operands))
    return {name: torch.cat(parts) for name, parts in found.items()}


def _tuned_ends(graph: Graph, batch: Sequence[Tensor]) -> Iterator[Layer]:
    ends = [graph[name] for name in {output.node for output in graph.outputs}]
    names = {name for node in ends for name in (node.name, *node.inputs)}
    found = Reference(graph).trace([as_integers(x) for x in batch], names)
    for node in ends:
        yield node, as_tensor(found[node.name]), [as_tensor(found[name]) for name in node.inputs]


def _rms(values: Tensor) -> float:
    return float(values.double().square().mean().sqrt())


def _spread(y: Tensor) -> float:
    return max(_rms(y - y.mean(dim=(0, 2, 3), keepdim=True)), _LEAST_SPREAD * _rms(y), 1e-30)


def weight_error(real: Conv, twin: Node, source: Node) -> Conv:
    """The convolution that gives what rounding its weights adds to a layer's result."""
    assert isinstance(twin.op, Conv)
    exponents = twin.numbers.exponent - source.numbers.exponent - twin.op.right_shifts
    rounded = np.ldexp(twin.op.weights, exponents.reshape(-1, 1, 1, 1))
    return replace(real, weights=rounded - real.weights, bias=0 * real.bias)


def blame(
    real: Graph, integer: Graph, batches: Batches, spreads: Mapping[str, float]
) -> list[tuple[Rounding, float]]:
    """Each rounding's share of the squared error of the nodes in `spreads`, largest first.

    The gradient of a random sum of the outputs weighs every layer's error in one backward pass.
    """
    fresh = {node.name: replace(node, op=_with_no_cache(node)) for node in real.nodes}
    graph, random = real.replaced(fresh), torch.Generator().manual_seed(0)
    samples = [[x[n : n + 1] for x in batch] for batch in batches for n in range(len(batch[0]))]
    effects: Counter[Rounding] = Counter()
    for index in range(_SAMPLES):
        sample = samples[index * len(samples) // _SAMPLES]
        effects.update(_effects(graph, integer, sample, spreads, random))
    total = sum(effects.values()) or 1
    return [(rounding, effect / total) for rounding, effect in effects.most_common() if effect]


def _with_no_cache(node: Node) -> Op:
    """Tensors that were cached without gradients cannot be used with them."""
    if isinstance(node.op, Tree):
        return replace(node.op, heads=replace(node.op.heads))
    return replace(node.op) if isinstance(node.op, Conv) else node.op


@torch.enable_grad()
def _effects(
    real: Graph,
    integer: Graph,
    sample: Sequence[Tensor],
    spreads: Mapping[str, float],
    random: torch.Generator,
) -> dict[Rounding, float]:
    values = {end.node: x.clone() for end, x in zip(real.inputs, sample, strict=True)}
    knobs: dict[Rounding, Tensor] = {}

    def tapped(rounding: Rounding, y: Tensor, error: Tensor) -> Tensor:
        knobs[rounding] = torch.zeros((), requires_grad=True)
        return y + knobs[rounding] * error.detach()

    for node in real.nodes:
        twin, xs = integer[node.name], [values[name] for name in node.inputs]
        op = node.op.heads if isinstance(node.op, Tree) else node.op
        y = op.evaluate(*xs).float() if xs else values[node.name]
        if isinstance(node.op, Hog | Forest):
            y = y + _stand_in_slope(y, xs, random)
        if isinstance(node.op, Conv):
            error = weight_error(node.op, twin, integer[node.inputs[0]]).evaluate(xs[0].detach())
            error = error - error.mean(dim=(2, 3), keepdim=True) * (node.shape.pixels > 1)
            y = tapped(Rounding(node.name, "weights"), y, error)
        y = y.relu() if node.relu else y
        error = twin.numbers.round_(y.detach() / twin.numbers.step) * twin.numbers.step - y.detach()
        if node.hint.stated:
            values[node.name] = y + error
        else:
            values[node.name] = tapped(Rounding(node.name, "activations"), y, error)
    ends = [
        values[name] / (spread * values[name].numel() ** 0.5) for name, spread in spreads.items()
    ]
    total = torch.stack([(y * torch.randn(y.shape, generator=random)).sum() for y in ends]).sum()
    if total.requires_grad:
        total.backward()  # type: ignore[no-untyped-call]
    slopes = {rounding: knob.grad for rounding, knob in knobs.items() if knob.grad is not None}
    return {rounding: float(slope.nan_to_num(0, 0, 0)) ** 2 for rounding, slope in slopes.items()}


def _stand_in_slope(y: Tensor, inputs: Sequence[Tensor], random: torch.Generator) -> Tensor:
    """Zero, with a random gradient, so that blame passes through a layer that has none."""
    x = torch.cat([source.flatten() for source in inputs])
    slopes = torch.randn(len(x), generator=random) * _rms(y) / (_rms(x.detach()) or 1)
    return (x - x.detach()) @ slopes / math.sqrt(len(x))
