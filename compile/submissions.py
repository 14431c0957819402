"""Frames that the reference has been given, and whose answers are wanted later."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from posefab.runtime.device import Answer
from posefab.runtime.stream import Array

RunBatch = Callable[[Sequence[Array]], list[NDArray[np.int32]]]


class Batcher:
    """Gathers up to `size` frames, and runs them together when the first answer is taken."""

    def __init__(self, run_batch: RunBatch, size: int) -> None:
        self._run_batch, self._size = run_batch, size
        self._begin()

    def submit(self, inputs: Sequence[Array]) -> Answer:
        if len(self._frames) == self._size:
            self._begin()
        index, outputs = len(self._frames), self._outputs
        self._frames.append(inputs)
        return lambda: [batch[index] for batch in outputs()]

    def _begin(self) -> None:
        frames: list[Sequence[Array]] = []

        def outputs() -> list[NDArray[np.int32]]:
            if self._frames is frames:
                self._begin()
            return self._run_batch([np.stack(port) for port in zip(*frames, strict=True)])

        self._frames, self._outputs = frames, cache(outputs)
