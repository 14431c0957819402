"""HOG and decision forests as ordinary PyTorch layers. Each exports as one ONNX node."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from posefab.compile import hog
from posefab.compile.fixed import PIXELS
from posefab.compile.forest import MAX_DEPTH, forest
from posefab.errors import Refused
from posefab.model_zoo.layers import onnx_node

__all__ = ["Forest", "Hog"]


class Hog(nn.Module):
    """Grey levels [B, 1, H, W] to normalised blocks [B, 32, H // 8 - 1, W // 8 - 1].

    The input is rounded to whole levels from 0 to 255. No gradient passes.
    """

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 4 or x.shape[1] != 1 or min(x.shape[2:]) < hog.LEAST_SIDE:
            raise Refused(
                f"Hog was given x of shape {list(x.shape)}.",
                f"It takes grey levels [B, 1, H, W], at least {hog.LEAST_SIDE} pixels a side.",
            )
        height, width = (side - side % hog.CELL for side in x.shape[2:])
        if torch.onnx.is_in_onnx_export():
            shape = (x.shape[0], hog.CHANNELS, hog.blocks_along(height), hog.blocks_along(width))
            return onnx_node("Hog", [x], {}, shape)
        levels = x[:, 0, :height, :width].clamp(0, PIXELS.highest).round()
        return hog.hog(levels).float() * hog.BLOCKS.step


class Forest(nn.Module):
    """Features [B, D] to the `values` numbers in each tree's leaf: [B, values, forests, trees].

    Split n of a tree leads to 2n + 2 if `x[pairs[n, 0]] - x[pairs[n, 1]] > thresholds[n]`, and
    otherwise to 2n + 1. A new one is random. Only `leaves` has a gradient.
    """

    pairs: Tensor
    thresholds: Tensor

    def __init__(
        self, features: int, trees: int, depth: int, values: int = 1, forests: int = 1
    ) -> None:
        super().__init__()
        if min(features, trees, values, forests) < 1 or not 1 <= depth <= MAX_DEPTH:
            raise Refused(
                f"A Forest cannot have features={features}, trees={trees}, depth={depth}, "
                f"values={values} and forests={forests}.",
                f"Give positive numbers, and a depth of at most {MAX_DEPTH}.",
            )
        self.features, self.depth = features, depth
        splits = forests, trees, 2**depth - 1
        self.register_buffer("pairs", torch.randint(features, (*splits, 2), dtype=torch.int32))
        self.register_buffer("thresholds", torch.zeros(splits))
        self.leaves = nn.Parameter(torch.randn(forests, trees, 2**depth, values))

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 2 or x.shape[1] != self.features:
            raise Refused(
                f"Forest was given x of shape {list(x.shape)}.",
                f"It takes [B, {self.features}]: flatten maps, and join them with torch.cat.",
            )
        tensors = [x, self.pairs, self.thresholds, self.leaves]
        if torch.onnx.is_in_onnx_export():
            forests, trees, _, values = self.leaves.shape
            shape = (x.shape[0], values, forests, trees)
            return onnx_node("Forest", tensors, {"depth": self.depth}, shape)
        return forest(*tensors)
