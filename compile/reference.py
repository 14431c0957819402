"""Running a graph. For an integer graph, this defines the answer of every device."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from posefab.compile.graph import Graph, Node
from posefab.compile.lazy import Tensor, torch
from posefab.compile.packets import input_packet
from posefab.compile.submissions import Batcher
from posefab.compile.tuned.program import Program
from posefab.compile.tuned.threads import in_shares, thread_count
from posefab.errors import Refused
from posefab.runtime.device import Answer, pass_of
from posefab.runtime.stream import Array, Packet

# In the largest map of a step: what a CPU's cache holds, and what keeps a GPU busy.
_VALUES_AT_ONCE = {"cpu": 2**19, "cuda": 2**25}
MOST_AHEAD = 32


def layers(graph: Graph, inputs: Sequence[Tensor]) -> Iterator[tuple[Node, Tensor, list[Tensor]]]:
    """Each node, with its result and its inputs, all [N, C, H, W] and float32."""
    given = {terminal.node: x for terminal, x in zip(graph.inputs, inputs, strict=True)}
    values: dict[str, Tensor] = {}
    for node in graph.nodes:
        operands = [values[name] for name in node.inputs]
        with torch.inference_mode():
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


def plain_trace(
    graph: Graph, inputs: Sequence[Array], names: Collection[str], device: str = "cpu"
) -> dict[str, Array]:
    """The integers [N, H, W, C] of the named layers, from each operator's own `evaluate`."""
    results = layers(graph, [as_tensor(batch, device) for batch in inputs])
    return {node.name: as_integers(result) for node, result, _ in results if node.name in names}


def _plain_layer(node: Node, *maps: Array) -> Array:
    with torch.inference_mode():
        return as_integers(_result(node, [as_tensor(x) for x in maps]))


def check_device(device: str, instead: str = "Use --device cpu, which gives the same bits") -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise Refused(
            "PyTorch finds no CUDA device here.",
            f"{instead}, or install PyTorch's CUDA build.",
        )


class Reference:
    """The integer graph as a `Device`, on "cpu" or "cuda". It takes maps of any size."""

    def __init__(self, graph: Graph, device: str = "cpu") -> None:
        check_device(device)
        self.graph, self.device = graph, device
        threads = thread_count()
        # How many frames are worth submitting before an answer is taken.
        self.ahead = min(self._frames_at_once, MOST_AHEAD) if device == "cuda" else threads
        self._batcher = Batcher(self.run_batch, self.ahead)
        self._pool = ThreadPoolExecutor(threads) if device == "cpu" and threads > 1 else None

    def run(self, inputs: Sequence[Array]) -> list[NDArray[np.int32]]:
        return [batch[0] for batch in self.run_batch([x[None] for x in inputs])]

    def submit(self, inputs: Sequence[Array]) -> Answer:
        """A GPU runs the frames in batches, and a CPU one on each core."""
        own = [np.array(x) for x in inputs]
        return self._pool.submit(self.run, own).result if self._pool else self._batcher.submit(own)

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
        wanted = [node.name for node in self.graph.nodes if names is None or node.name in names]
        compute, step = self._compute, self._frames_at_once

        def work(share: slice) -> list[dict[str, NDArray[np.int32]]]:
            own = [batch[share] for batch in inputs]
            steps = ([batch[at : at + step] for batch in own] for at in range(0, len(own[0]), step))
            return [compute(frames, wanted) for frames in steps]

        count = len(inputs[0])
        shares = in_shares(work, count) if self.device == "cpu" else [work(slice(count))]
        parts = list(chain(*shares))
        return {n: np.concatenate([part[n] for part in parts], dtype=np.int32) for n in wanted}

    @cached_property
    def _frames_at_once(self) -> int:
        largest = max(math.prod(node.shape) for node in self.graph.nodes)
        return max(1, _VALUES_AT_ONCE[self.device] // largest)

    @cached_property
    def _compute(self) -> Callable[[Sequence[Array], Collection[str]], dict[str, Array]]:
        if self.device == "cpu":
            return Program(self.graph, _plain_layer)
        return partial(plain_trace, self.graph, device=self.device)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
