"""Which tensors `maxsum` hands to a tuned kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

from posefab.compile.lazy import Tensor, torch


def tuned(name: str, terms: Sequence[Tensor], **settings: object) -> Any:
    """What that function of `tuned.maxsum` gives, or None where it does not apply."""
    learning = torch.is_grad_enabled() and any(term.requires_grad for term in terms)
    if learning or not terms[0].is_cpu or not _are_ordinary(terms):
        return None
    from posefab.compile.tuned import maxsum

    arrays = [term.contiguous().numpy(force=True) for term in terms]
    return getattr(maxsum, name)(*arrays, **settings)


def rules_nothing_out(maps: Tensor) -> bool:
    """Whether it is quick to see that no value is minus infinity."""
    return maps.is_cpu and _are_ordinary([maps]) and maps.detach().amin().item() > -math.inf


def can_fuse(x: Tensor, cost_x: Tensor, cost_y: Tensor) -> bool:
    usable = x.is_cpu or (x.is_cuda and _has_triton())
    fitting = x.ndim == 4 and cost_x.shape[:1] == cost_y.shape[:-1] == x.shape[1:2]
    return usable and fitting and _are_ordinary((x, cost_x, cost_y))


def fused_transform(x: Tensor, cost_x: Tensor, cost_y: Tensor, border: int) -> Tensor:
    from posefab.compile.sweeps import transform

    return transform(x, cost_x, cost_y, border)


def _are_ordinary(terms: Sequence[Tensor]) -> bool:
    """Float32 with numbers in it, and no tracer that has to see each operation."""
    traced = torch.jit.is_tracing() or torch.compiler.is_compiling()  # type: ignore[attr-defined, no-untyped-call]
    if traced or torch._C._are_functorch_transforms_active():
        return False
    device = terms[0].device
    return all(t.dtype == torch.float32 and t.device == device and t.numel() for t in terms)


@cache
def _has_triton() -> bool:
    """PyTorch's CUDA build brings it on Linux, and not on Windows."""
    return find_spec("triton") is not None
