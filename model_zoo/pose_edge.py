"""pose-edge: a pose network small enough for the block RAM of a Zynq-7020."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from posefab.compile.maxsum import Skeleton
from posefab.model_zoo.layers import PoseTree
from posefab.model_zoo.network import ZooNetwork, tree_from, tree_settings

MULTIPLE = ZooNetwork.multiple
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

    def normalise(self) -> nn.BatchNorm2d:
        self.norm = nn.BatchNorm2d(self.out_channels, device=self.weight.device)
        return self.norm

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
        norm = self.normalise()
        norm.weight.copy_(gains * (variance + norm.eps).sqrt())
        norm.bias.copy_(gains * mean + self.bias)
        norm.running_mean, norm.running_var = mean, variance


class Merge(nn.Module):
    """Adds a skipped map, then ReLU. It is a module so that the layer has a name."""

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return (coarse + fine).relu_()


class PoseEdge(ZooNetwork):
    """RGB pixels from 0 to 255 in, pose candidates out. A layer's number is its stride."""

    kind = "pose-edge"
    ends: Tensor  # [E, 2]: each edge's child and parent
    offsets: Tensor  # [E, K, 2]

    def __init__(
        self,
        skeleton: Skeleton,
        joints: tuple[str, ...],
        threshold: float | None = None,
        refines: bool = True,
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
        self.shifts = nn.Conv2d(32, 2 * len(joints), 1) if refines else None
        if refines:  # the tree's weights that the heads have taken in, for further training
            self.register_buffer("gains", torch.ones(3 * len(joints) - 2))
        self.tree = PoseTree(skeleton, joints=joints, threshold=threshold)
        # The losses need the skeleton on the network's device.
        ends = [(child, skeleton.parents[child]) for child in skeleton.children]
        self.register_buffer("ends", torch.tensor(ends), persistent=False)
        self.register_buffer("offsets", torch.tensor(skeleton.offsets), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        poses: Tensor = self.tree(*self.maps(pixels))
        return poses

    def settings(self) -> dict[str, Any]:
        extras = {"refines": self.shifts is not None, "tables": self.tree.tables}
        return tree_settings(self.tree) | extras

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> PoseEdge:
        model = cls(*tree_from(settings), settings.get("refines", False))
        if settings.get("tables", False):
            model.tree = model.tree.with_tables()
        return model

    @property
    def backbone(self) -> list[Conv]:
        return [layer for layer in self.children() if isinstance(layer, Conv)]

    @property
    def heads(self) -> list[nn.Conv2d]:
        return [head for head in (self.appearance, self.pairwise, self.shifts) if head is not None]

    @torch.no_grad()
    def fold_gains(self) -> None:
        """Moves the tree's weights into the heads."""
        weights = self.tree.appearance_weights, self.tree.pairwise_weights
        gains = torch.cat([part.flatten() for part in weights])
        self._scale_heads(gains)
        self.get_buffer("gains").mul_(gains)

    @torch.no_grad()
    def unfold_gains(self) -> None:
        """Moves them back, so that the heads give log-probabilities again."""
        gains = self.get_buffer("gains")
        self._scale_heads(1 / gains)
        gains.fill_(1)

    def _scale_heads(self, gains: Tensor) -> None:
        weights = self.tree.appearance_weights, self.tree.pairwise_weights
        parts = torch.split(gains, [part.numel() for part in weights])
        for head, weight, part in zip(self.heads, weights, parts, strict=False):
            assert head.bias is not None
            rows = part.repeat_interleave(head.out_channels // len(part))
            head.weight.mul_(rows[:, None, None, None])
            head.bias.mul_(rows)
            weight.div_(part.view_as(weight))

    def maps(self, pixels: Tensor) -> list[Tensor]:
        """The appearance, pairwise and shift maps, as the tree takes them."""
        features = self.features(pixels)
        return [head(features) for head in self.heads]

    def features(self, pixels: Tensor) -> Tensor:
        self.check_input(pixels)
        fine = self.skip4(self.down4(self.stem((pixels - 128) / 64)))
        middle = self.skip8(self.down8(fine))
        coarse = self.deep4(self.deep3(self.deep2(self.deep1(self.down16(middle)))))
        middle = self.up8(self.merge8(self.double16(self.narrow16(coarse)), middle))
        features: Tensor = self.up4(self.merge4(self.double8(self.narrow8(middle)), fine))
        return features
