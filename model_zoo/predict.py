"""A pose model on one picture at its own scale."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from posefab.errors import Refused
from posefab.model_zoo.metrics import Predict
from posefab.model_zoo.people import Picture, Points
from posefab.model_zoo.pose_edge import MULTIPLE, STRIDE

MAX_SIDE = 2048
LEAST_SIZE = (240, 192)  # what the network sees of the default frame

Network = Callable[[torch.Tensor], torch.Tensor]  # from RGB pixels to candidate poses


def best_pose(
    model: Network, picture: Picture, stride: int = STRIDE, multiple: int = MULTIPLE
) -> tuple[float, Points]:
    scores, joints = all_poses(model, picture, stride, multiple)
    return float(scores[0]), joints[0]


@torch.no_grad()
def all_poses(
    model: Network, picture: Picture, stride: int, multiple: int
) -> tuple[Points, Points]:
    """The scores, and the joints in pixels. The picture is centred on black, as in `run`."""
    height, width, _ = picture.shape
    if max(height, width) > MAX_SIDE:
        raise Refused(
            f"A picture of {width}x{height} is too large to search at its own scale.",
            f"Crop or shrink it to at most {MAX_SIDE} pixels a side.",
        )
    pixels = torch.from_numpy(np.array(picture, np.float32)).permute(2, 0, 1)[None]
    sizes = zip((width, height), LEAST_SIZE, strict=True)
    across, down = (_margins(size, least, multiple) for size, least in sizes)
    rows = model(functional.pad(pixels, [*across, *down]))[0].double().numpy()
    joints = (rows[:, 1:].reshape(len(rows), -1, 2) + 0.5) * stride - 0.5
    return rows[:, 0], joints - (across[0], down[0])


def _margins(size: int, least: int, multiple: int) -> tuple[int, int]:
    spare = math.ceil(max(size, least) / multiple) * multiple - size
    return spare // 2, spare - spare // 2


def predictor(model: Network, stride: int = STRIDE, multiple: int = MULTIPLE) -> Predict:
    """For `evaluate`: the best pose, whatever its score."""

    def predict(picture: Picture) -> Points | None:
        score, joints = best_pose(model, picture, stride, multiple)
        return joints if score > -math.inf else None

    return predict
