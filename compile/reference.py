"""Running a graph. For an integer graph, this defines the answer of every device."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from posefab.compile.graph import Graph, Node
from posefab.compile.packets import input_packet
from posefab.errors import Refused
from posefab.runtime.device import pass_of
from posefab.runtime.stream import Array, Packet


@torch.inference_mode()
def layers(graph: Graph, inputs: Sequence[Tensor]) -> Iterator[tuple[Node, Tensor, list[Tensor]]]:
    """Each node, with its result and its inputs, all [N, C, H, W] and float32."""
    given = {terminal.node: x for terminal, x in zip(graph.inputs, inputs, strict=True)}
    values: dict[str, Tensor] = {}
    for node in graph.nodes:
        operands = [values[name] for name in node.inputs]
        result = _result(node, operands) if operands else given[node.name]
        values[node.name] = _as_stated(node, result)
        yield node, values[node.name], operands
        for name in set(node.inputs):
            if graph.readers[name][-1] is node:
                del values[name]


def _result(node: Node, operands: Sequence[Tensor]) -> Tensor:
    with torch.autocast(operands[0].device.type, enabled=False):
        result = node.op.evaluate(*operands)
    if node.format is not None and node.op.rounds:
        result = node.format.round_(result)
    elif node.format is None and node.relu:
        result = result.relu()
    return result.float()


def _as_stated(node: Node, result: Tensor) -> Tensor:
    """A model that was quantised before it came rounds in float too, halves to even."""
    format = node.hint.format
    if format is None or not node.hint.stated:
        return result
    return (result / format.step).round_().clamp_(format.lowest, format.highest) * format.step


def as_tensor(batch: Array, device: str = "cpu") -> Tensor:
    """[N, H, W, C] numbers as the float32 [N, C, H, W] that operators take, channels last."""
    return torch.tensor(np.ascontiguousarray(batch), device=device).float().permute(0, 3, 1, 2)


def as_integers(result: Tensor) -> NDArray[np.int32]:
    return result.permute(0, 2, 3, 1).int().contiguous().cpu().numpy()


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise Refused(
            "PyTorch finds no CUDA device here.",
            "Use --device cpu, which gives the same bits, or install PyTorch's CUDA build.",
        )


class Reference:
    """The integer graph as a `Device`, on "cpu" or "cuda". It takes maps of any size."""

    def __init__(self, graph: Graph, device: str = "cpu") -> None:
        check_device(device)
        self.graph, self.device = graph, device

    def run(self, inputs: Sequence[Array]) -> list[NDArray[np.int32]]:
        return [batch[0] for batch in self.run_batch([x[None] for x in inputs])]

    def run_batch(self, inputs: Sequence[Array]) -> list[NDArray[np.int32]]:
        """Integer arrays [N, H, W, C] in and out, one for each port."""
        found = self.trace(inputs, {output.node for output in self.graph.outputs})
        return [found[output.node] for output in self.graph.outputs]

    def run_pass(self, inputs: Mapping[str, Array]) -> dict[str, NDArray[np.int32]]:
        """Only the layers of that pass are computed."""
        part = self._passes[pass_of(self._inputs, inputs)]
        batches = [inputs[terminal.name] for terminal in part.graph.inputs]
        shapes = {end.name: (0, *self.graph[end.node].shape) for end in part.graph.outputs}
        if not len(batches[0]):
            return {name: np.empty(shape, np.int32) for name, shape in shapes.items()}
        return dict(zip(shapes, part.run_batch(batches), strict=True))

    @cached_property
    def _passes(self) -> list[Reference]:
        return [Reference(part, self.device) for part in self.graph.passes]

    @cached_property
    def _inputs(self) -> Packet:
        return input_packet(self.graph)

    def trace(
        self, inputs: Sequence[Array], names: set[str] | None = None
    ) -> dict[str, NDArray[np.int32]]:
        """The integers [N, H, W, C] of the named layers, or of all."""
        results = layers(self.graph, [as_tensor(batch, self.device) for batch in inputs])
        return {
            node.name: as_integers(result)
            for node, result, _ in results
            if names is None or node.name in names
        }

    def close(self) -> None:
        """There is nothing to release."""
