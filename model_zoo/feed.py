"""Training batches on their device, in order."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, Dataset

Draw = Callable[[int], Any]  # from a step to its batch: tensors in named tuples
MOST_WORKERS = 16


def feed(draw: Draw, steps: range, device: str) -> Iterator[Any]:
    """A GPU is fed by all the other cores. A CPU needs them for the network."""
    drawn = map(draw, steps) if device == "cpu" else in_parallel(draw, steps, pinned=True)
    return (moved(batch, device) for batch in drawn)


def moved(batch: Any, device: str) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device, non_blocking=True), batch)


def in_parallel(draw: Draw, steps: range, pinned: bool) -> Iterator[Any]:
    """The workers are forked, so that they share the pictures that are decoded already."""
    loader = DataLoader(
        _Drawn(draw),
        batch_size=None,
        sampler=steps,
        num_workers=max(1, min(MOST_WORKERS, (os.cpu_count() or 1) - 1)),
        pin_memory=pinned,
        multiprocessing_context="fork",
    )
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # OpenCV's threads do not survive a fork
    try:
        return iter(loader)
    finally:
        cv2.setNumThreads(threads)


@dataclass
class _Drawn(Dataset[Any]):
    draw: Draw

    def __getitem__(self, step: int) -> Any:
        return self.draw(step)
