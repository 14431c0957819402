"""A batch's loss and gradients. A GPU replays them as one CUDA graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

REHEARSALS = 3  # passes before a recording, in which cuDNN chooses its kernels


class Slope(NamedTuple):
    loss: Tensor
    gradients: list[Tensor | None]  # None for a parameter that the loss does not use


@dataclass(frozen=True)
class Gradients:
    loss: Callable[[Any], Tensor]
    parameters: Sequence[Tensor]

    def __call__(self, batch: Any) -> Slope:
        for parameter in self.parameters:
            parameter.grad = None
        loss = self.loss(batch)
        loss.backward()  # type: ignore[no-untyped-call]
        return Slope(loss.detach(), [parameter.grad for parameter in self.parameters])


@dataclass(frozen=True)
class Replayed:
    """So small a network's kernels take longer to launch, one by one, than to run.

    The loss must neither read a value on the host nor copy one to the GPU. A result holds until
    the next call.
    """

    gradients: Gradients
    _recordings: dict[object, tuple[torch.cuda.CUDAGraph, Any, Slope]] = field(default_factory=dict)

    def __call__(self, batch: Any) -> Slope:
        shapes = tuple(tensor.shape for tensor in tree_leaves(batch))
        if shapes not in self._recordings:
            self._recordings[shapes] = self._record(tree_map(torch.clone, batch))
        graph, inputs, slope = self._recordings[shapes]
        tree_map(Tensor.copy_, inputs, batch)
        graph.replay()
        return slope

    def _record(self, inputs: Any) -> tuple[torch.cuda.CUDAGraph, Any, Slope]:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
        stream.wait_stream(torch.cuda.current_stream())
        with torch.backends.cudnn.flags(enabled=True, benchmark=True), torch.cuda.stream(stream):
            for _ in range(REHEARSALS):
                self.gradients(inputs)
            # The thread that pins batches goes on meanwhile.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                return graph, inputs, self.gradients(inputs)
