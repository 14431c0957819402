"""An AlexNet that classifies patches, and the pose network that it is turned into."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from posefab.compile.maxsum import Skeleton
from posefab.errors import Refused
from posefab.model_zoo.alexnet.classes import BODY, count_classes, membership
from posefab.model_zoo.layers import PoseTree
from posefab.model_zoo.network import ZooNetwork, tree_from, tree_settings
from posefab.model_zoo.pose_edge import Conv

STRIDE = 8  # pixels from one patch to the next
UPSAMPLING = 2
WINDOW = 5  # the side of the features that the first fully connected layer takes
PATCH = 131  # the side of the pixels that those depend on
FLOOR = 2.0**-14  # the least probability, a few steps of a 16-bit one
PAPER_TYPES = 11
LIMB = 7  # a usual length, in map cells


class Sizes(NamedTuple):
    convolutions: tuple[int, ...]
    hidden: int


def sizes(width: float) -> Sizes:
    """AlexNet's at 1. The fully connected layers hold most weights, so they narrow faster."""
    if not 0 < width <= 1:
        raise Refused(f"The width cannot be {width}.", "Give a share of AlexNet's, at most 1.")

    def rounded(channels: float) -> int:
        return 16 * max(1, round(channels / 16))

    convolutions = tuple(rounded(full * width) for full in (96, 256, 384, 384, 256))
    return Sizes(convolutions, rounded(4096 * width**1.5))


class Trunk(nn.Module):
    """The five convolutions and three overlapping pools that both forms begin with."""

    def __init__(self, width: float) -> None:
        super().__init__()
        one, two, three, four, five = sizes(width).convolutions
        self.conv1 = Conv(3, one, 7, stride=2)
        self.pool1 = nn.MaxPool2d(3, 2, padding=1)
        self.conv2 = Conv(one, two, 5)
        # Padding only after the map moves each patch's centre to the middle of its cell.
        self.pool2 = nn.MaxPool2d(3, 2, ceil_mode=True)
        self.conv3 = Conv(two, three, 3)
        self.conv4 = Conv(three, four, 3)
        self.conv5 = Conv(four, five, 3)
        self.pool5 = nn.MaxPool2d(3, 1, padding=1)

    @property
    def convolutions(self) -> list[Conv]:
        return [layer for layer in self.children() if isinstance(layer, Conv)]

    def forward(self, pixels: Tensor) -> Tensor:
        x = (pixels - 128) / 64
        for layer in self.children():
            x = layer(x)
        return x


class PatchClassifier(nn.Module):
    """The form that is trained. The patches of one picture share their convolutions."""

    def __init__(self, skeleton: Skeleton, width: float) -> None:
        super().__init__()
        convolutions, hidden = sizes(width)
        self.trunk = Trunk(width)
        self.fc6 = nn.Linear(WINDOW * WINDOW * convolutions[-1], hidden)
        self.fc7 = nn.Linear(hidden, hidden)
        self.fc8 = nn.Linear(hidden, count_classes(skeleton.parents, skeleton.types))
        self.fc8.bias.detach()[-1] = 5  # most patches are background

    def forward(self, pixels: Tensor, places: Tensor) -> Tensor:
        """Logits [B, N, classes] of the patches at [B, N, 2] columns and rows, STRIDE apart."""
        windows = _windows(self.trunk(pixels), places)
        logits: Tensor = self.fc8(self.fc7(self.fc6(windows).relu_()).relu_())
        return logits


class PoseAlexNet(ZooNetwork):
    """RGB pixels from 0 to 255 in, pose candidates out."""

    kind = "pose-alexnet"
    multiple = STRIDE

    def __init__(
        self,
        skeleton: Skeleton,
        joints: tuple[str, ...],
        threshold: float | None = None,
        *,
        width: float,
    ) -> None:
        super().__init__()
        convolutions, hidden = sizes(width)
        table, self.width = membership(skeleton), width
        self.trunk = Trunk(width)
        self.fc6 = Conv(convolutions[-1], hidden, WINDOW)
        self.fc7 = nn.Conv2d(hidden, hidden, 1)
        self.fc8 = nn.Conv2d(hidden, table.shape[1], 1)
        self.softmax = nn.Softmax(1)
        self.appearance = Sums(table[: len(joints)])
        self.pairwise = Sums(table[len(joints) :])
        self.tree = PoseTree(skeleton, joints=joints, threshold=threshold)

    def forward(self, pixels: Tensor) -> Tensor:
        poses: Tensor = self.tree(*self.maps(pixels))
        return poses

    def maps(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The appearance and pairwise maps, as the tree takes them."""
        probabilities = self.softmax(self.logits(pixels))
        return self.appearance(probabilities), self.pairwise(probabilities)

    def logits(self, pixels: Tensor) -> Tensor:
        self.check_input(pixels)
        logits: Tensor = self.fc8(self.fc7(self.fc6(self.trunk(pixels))).relu_())
        return logits

    @torch.no_grad()
    def adopt(self, classifier: PatchClassifier) -> None:
        """Takes a classifier's weights, with each fully connected layer as a convolution."""
        self.trunk.load_state_dict(classifier.trunk.state_dict())
        for name in ("fc6", "fc7", "fc8"):
            ours, theirs = getattr(self, name), getattr(classifier, name)
            kernels = theirs.weight.view(ours.out_channels, *ours.kernel_size, -1)
            ours.weight.copy_(kernels.permute(0, 3, 1, 2))
            ours.bias.copy_(theirs.bias)

    def settings(self) -> dict[str, Any]:
        return tree_settings(self.tree) | {"width": self.width}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> PoseAlexNet:
        return cls(*tree_from(settings), width=settings["width"])


class Sums(nn.Module):
    """Adds up the classes that count towards each map, takes the logarithm and upsamples."""

    weight: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", table[..., None, None].clone(), persistent=False)
        self.log = Logarithm()
        self.upsample = nn.Upsample(scale_factor=UPSAMPLING, mode="bilinear")

    def forward(self, probabilities: Tensor) -> Tensor:
        maps: Tensor = self.upsample(self.log(functional.conv2d(probabilities, self.weight)))
        return maps


class Logarithm(nn.Module):
    """A module, so that the layer has a name."""

    def forward(self, probabilities: Tensor) -> Tensor:
        return probabilities.clamp(FLOOR, 1.0).log()


def full_size() -> PoseAlexNet:
    """The paper's sizes, untrained: seeded weights, and each limb's types evenly round a circle."""
    turns = (2 * math.pi * k / PAPER_TYPES for k in range(PAPER_TYPES))
    circle = tuple((round(LIMB * math.cos(turn)), round(LIMB * math.sin(turn))) for turn in turns)
    skeleton = Skeleton(BODY.parents, (circle,) * (len(BODY.joints) - 1), 4, "cartesian")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = PoseAlexNet(skeleton, BODY.joints, width=1)
        for layer in (*model.trunk.convolutions, model.fc6, model.fc7, model.fc8):
            nn.init.kaiming_uniform_(layer.weight)  # the default would fade to a flat map
    return model.eval()


def _windows(features: Tensor, places: Tensor) -> Tensor:
    """[B, N, WINDOW * WINDOW * C]: the features round each place."""
    padded = functional.pad(features.permute(0, 2, 3, 1), [0, 0] + [WINDOW // 2] * 4)
    batch, height, width, channels = padded.shape
    pictures, steps = (torch.arange(size, device=places.device) for size in (batch, WINDOW))
    corners = (pictures[:, None] * height + places[..., 1]) * width + places[..., 0]
    cells = corners[..., None] + (steps[:, None] * width + steps).flatten()
    return padded.reshape(-1, channels).index_select(0, cells.flatten()).view(*corners.shape, -1)
