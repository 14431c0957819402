"""label-grid: a pelvis detector and four forests on HOG, for the knees and feet of a player."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from posefab.compile.hog import CHANNELS, blocks_along
from posefab.model_zoo.hog_layers import Forest, Hog
from posefab.model_zoo.network import ZooNetwork
from posefab.runtime.label_grid import JOINTS, LEVELS, REGION, REGION_SCALES, WINDOW, pyramid
from posefab.runtime.stream import Array

TREES, DEPTH = 24, 9  # for each joint: about two thirds of a Zynq-7020's block RAM in all
# The blocks of each level, as [channels, rows, columns].
MAPS = [(CHANNELS, blocks_along(height), blocks_along(width)) for width, height in LEVELS.values()]
FEATURES = sum(map(math.prod, MAPS))


class Search(nn.Module):
    """The score of each 64x128 window, 8 pixels apart, in a grey picture."""

    def __init__(self) -> None:
        super().__init__()
        self.hog = Hog()
        self.detector = nn.Conv2d(CHANNELS, 1, (blocks_along(WINDOW[1]), blocks_along(WINDOW[0])))

    def forward(self, picture: Tensor) -> Tensor:
        scores: Tensor = self.detector(self.hog(picture))
        return scores


class LabelGrid(ZooNetwork):
    """Two unconnected passes over one player, on grey levels from 0 to 255.

    `regions` holds the search region at three scales as its channels, and gives `scores`. The
    three levels of a window give `leaves`: the class, x and y from each tree of each joint.
    """

    kind = "label-grid"
    input_shapes = (
        (1, REGION_SCALES, REGION[1], REGION[0]),
        *((1, 1, height, width) for width, height in LEVELS.values()),
    )

    def __init__(self, trees: int = TREES, depth: int = DEPTH) -> None:
        super().__init__()
        self.search = Search()
        self.hogs = nn.ModuleList(Hog() for _ in LEVELS)
        self.forest = Forest(FEATURES, trees, depth, values=3, forests=len(JOINTS))

    def forward(
        self, regions: Tensor, windows: Tensor, windows_48x64: Tensor, windows_24x32: Tensor
    ) -> dict[str, Tensor]:
        scores = [self.search(regions[:, i : i + 1]) for i in range(REGION_SCALES)]
        leaves = self.leaves(windows, windows_48x64, windows_24x32)
        return {"scores": torch.cat(scores, dim=1), "leaves": leaves}

    def leaves(self, *levels: Tensor) -> Tensor:
        maps = [hog(level).flatten(1) for hog, level in zip(self.hogs, levels, strict=True)]
        found: Tensor = self.forest(torch.cat(maps, dim=1))
        return found

    @torch.no_grad()
    def predict(self, windows: Array) -> Array:
        """From grey windows [N, 128, 64] to leaves [N, 4, trees, 3], as a device gives them."""
        levels = (torch.tensor(x[:, None, :, :, 0]).float() for x in pyramid(windows).values())
        return self.leaves(*levels).permute(0, 2, 3, 1).numpy()

    def settings(self) -> dict[str, Any]:
        return {"trees": self.forest.leaves.shape[1], "depth": self.forest.depth}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> LabelGrid:
        return cls(settings["trees"], settings["depth"])
