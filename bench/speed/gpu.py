"""The fused max-convolution beside eager PyTorch, and the batched reference beside the CPU's."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from posefab.bench.speed.poses import MODEL
from posefab.bench.speed.trial import Measurement, Trial, expect, faster
from posefab.compile import maxsum
from posefab.compile.graph_file import load_graph
from posefab.compile.reference import Reference


def time_gpu(trial: Trial) -> Iterator[Measurement]:
    if not torch.cuda.is_available():
        print("gpu: skipped, since there is no CUDA device", file=sys.stderr)
        return
    yield from compare(replace(trial, processor_time=False), "cuda")


def compare(trial: Trial, device: str) -> Iterator[Measurement]:
    for shape in trial.sizes((8, 11, 48, 60), (32, 143, 48, 60), (8, 11, 576, 720)):
        x, costs = torch.randn(shape, device=device), torch.rand(2, shape[1], 9, device=device)
        terms = [term.clone().requires_grad_() for term in (x, *costs)]
        for name, work in (("forward", _forward), ("with backward", _both_ways)):
            yield _beside_eager(
                trial, f"max-convolution {list(shape)}, {name}", partial(work, terms)
            )
    graph = load_graph(trial.bundle(MODEL))
    frames = np.random.default_rng(0).integers(0, 256, (64, *graph.nodes[0].shape), np.uint8)
    (ours, got), (cpu, wanted) = (
        trial.repeated(partial(Reference(graph, name).run_batch, [frames]))
        for name in (device, "cpu")
    )
    expect(np.array_equal(got, wanted), "The GPU gives other bits than the CPU")
    yield faster(f"{MODEL} on {device}", ours / len(frames), {"the CPU": cpu / len(frames)})


def _beside_eager(trial: Trial, name: str, work: Callable[[], list[Tensor]]) -> Measurement:
    ours, got = trial.repeated(work)
    with patch.object(maxsum, "can_fuse", return_value=False):
        eager, wanted = trial.repeated(work)
    # Where two steps tie, the eager form halves the gradient between them.
    close = [
        a.isclose(b, 1e-3, 1e-3).float().mean() > 0.999 for a, b in zip(got, wanted, strict=True)
    ]
    expect(
        torch.equal(got[0], wanted[0]) and all(close), f"The {name} differs from eager PyTorch's"
    )
    return faster(name, ours, {"eager": eager}, least=10)


def _forward(terms: list[Tensor]) -> list[Tensor]:
    return _finished([maxsum.max_conv(*terms)])


def _both_ways(terms: list[Tensor]) -> list[Tensor]:
    result = maxsum.max_conv(*terms)
    return _finished([result, *torch.autograd.grad(result.sum(), terms)])


def _finished(results: list[Tensor]) -> list[Tensor]:
    torch.get_device_module(results[0].device).synchronize()
    return results
