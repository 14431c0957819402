"""PyTorch and onnx-ir, imported on first use: they take seconds, and a run needs neither.

The operators, and all else that loading a bundle's graph imports, take them from here.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["F", "Tensor", "ir", "torch"]


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import onnx_ir as ir
    import torch
    import torch.nn.functional as F
    from torch import Tensor
else:
    ir, torch, F = map(_Module, ("onnx_ir", "torch", "torch.nn.functional"))
    Tensor = Any  # for annotations only
