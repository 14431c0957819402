"""Sharing the samples of a batch among the processor's cores."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")


def thread_count() -> int:
    """OMP_NUM_THREADS, which PyTorch obeys too, or else the cores that this process may use."""
    stated = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if stated.isdecimal():
        return max(1, int(stated))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_shares(work: Callable[[slice], T], count: int) -> list[T]:
    """The results of `work` on consecutive parts of a batch, each in a thread of its own."""
    shares = min(count, thread_count()) if count > 1 else 1
    if shares == 1:
        return [work(slice(0, count))]
    ends = (count * share // shares for share in range(shares + 1))
    with ThreadPoolExecutor(shares) as pool:
        return list(pool.map(work, (slice(*pair) for pair in pairwise(ends))))
