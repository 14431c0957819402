"""pose-edge: a pose network small enough for the block RAM of a Zynq-7020."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from posefab.compile.maxsum import Skeleton
from posefab.errors import Refused
from posefab.model_zoo.layers import PoseTree
from posefab.model_zoo.network import ZooNetwork, tree_from, tree_settings

FRAME, MULTIPLE = ZooNetwork.frame, ZooNetwork.multiple
STRIDE = 4  # pixels in a map cell


class Conv(nn.Conv2d):
    """A padded convolution and its ReLU. While it trains, batch normalisation lies between."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, size, stride, padding=size // 2)
        self.norm: nn.BatchNorm2d | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.norm is None:
            x = super().forward(x)
        else:
            x = self.norm(self._conv_forward(x, self.weight, None))
        return x.relu_() if self.kernel_size[0] > 1 else x

    @torch.no_grad()
    def fold(self) -> None:
        """Merges the normalisation into the weights."""
        norm = self.norm
        assert norm is not None and self.bias is not None
        gains = norm.weight * (norm.get_buffer("running_var") + norm.eps).rsqrt()
        self.weight *= gains[:, None, None, None]
        self.bias.copy_(norm.bias - gains * norm.get_buffer("running_mean"))
        self.norm = None

    @torch.no_grad()
    def unfold(self, sample: Tensor, length: float) -> None:
        """Undoes `fold` with a sample input's statistics, and gives each kernel that length."""
        assert self.bias is not None
        gains = self.weight.flatten(1).norm(dim=1).clamp(min=1e-8) / length
        self.weight /= gains[:, None, None, None]
        plain = self._conv_forward(sample, self.weight, None)
        variance, mean = torch.var_mean(plain, (0, 2, 3), correction=0)
        self.norm = nn.BatchNorm2d(self.out_channels)
        self.norm.weight.copy_(gains * (variance + self.norm.eps).sqrt())
        self.norm.bias.copy_(gains * mean + self.bias)
        self.norm.running_mean, self.norm.running_var = mean, variance


class Merge(nn.Module):
    """Adds a skipped map, then ReLU. It is a module so that the layer has a name."""

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return (coarse + fine).relu_()


class PoseEdge(ZooNetwork):
    """RGB pixels from 0 to 255 in, pose candidates out. A layer's number is its stride."""

    kind = "pose-edge"

    def __init__(
        self, skeleton: Skeleton, joints: tuple[str, ...], threshold: float | None = None
    ) -> None:
        super().__init__()
        self.stem = Conv(3, 16, 3, stride=2)
        self.down4 = Conv(16, 24, 3, stride=2)
        self.skip4 = Conv(24, 24, 3)
        self.down8 = Conv(24, 48, 3, stride=2)
        self.skip8 = Conv(48, 48, 3)
        self.down16 = Conv(48, 64, 3, stride=2)
        self.deep1 = Conv(64, 64, 3)
        self.deep2 = Conv(64, 64, 3)
        self.deep3 = Conv(64, 64, 3)
        self.deep4 = Conv(64, 64, 3)
        self.narrow16 = Conv(64, 48, 1)
        self.double16 = nn.Upsample(scale_factor=2)
        self.merge8 = Merge()
        self.up8 = Conv(48, 48, 3)
        self.narrow8 = Conv(48, 24, 1)
        self.double8 = nn.Upsample(scale_factor=2)
        self.merge4 = Merge()
        self.up4 = Conv(24, 32, 3)
        self.appearance = nn.Conv2d(32, len(joints), 1)
        self.pairwise = nn.Conv2d(32, 2 * sum(map(len, skeleton.offsets)), 1)
        self.tree = PoseTree(skeleton, joints=joints, threshold=threshold)

    def forward(self, pixels: Tensor) -> Tensor:
        poses: Tensor = self.tree(*self.maps(pixels))
        return poses

    def settings(self) -> dict[str, Any]:
        return tree_settings(self.tree)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> PoseEdge:
        return cls(*tree_from(settings))

    @property
    def backbone(self) -> list[Conv]:
        return [layer for layer in self.children() if isinstance(layer, Conv)]

    def maps(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The appearance and pairwise maps, as the tree takes them."""
        features = self.features(pixels)
        return self.appearance(features), self.pairwise(features)

    def features(self, pixels: Tensor) -> Tensor:
        _check_input(pixels)
        fine = self.skip4(self.down4(self.stem((pixels - 128) / 64)))
        middle = self.skip8(self.down8(fine))
        coarse = self.deep4(self.deep3(self.deep2(self.deep1(self.down16(middle)))))
        middle = self.up8(self.merge8(self.double16(self.narrow16(coarse)), middle))
        features: Tensor = self.up4(self.merge4(self.double8(self.narrow8(middle)), fine))
        return features


def _check_input(pixels: Tensor) -> None:
    if pixels.dim() != 4 or pixels.shape[1] != 3 or any(n % MULTIPLE for n in pixels.shape[2:]):
        raise Refused(
            f"pose-edge cannot take an input of shape {list(pixels.shape)}.",
            f"Give [B, 3, H, W] with H and W multiples of {MULTIPLE}, such as 1,3,192,240.",
        )
