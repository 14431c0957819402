"""The recipe that trains pose-alexnet."""

from __future__ import annotations

import math
from dataclasses import replace

import torch

from posefab.compile.maxsum import Skeleton
from posefab.model_zoo.alexnet.classes import limbs_of
from posefab.model_zoo.alexnet.patches import STRENGTH
from posefab.model_zoo.batches import Batches
from posefab.model_zoo.limb_types import augmented_cells, fit_offsets

REACHED = 0.98  # the share of limbs that lie within the radius of some type


def _skeleton(batches: Batches, types: int) -> Skeleton:
    """Fewer types need a wider radius."""
    cells = augmented_cells(batches, STRENGTH)
    skeleton = Skeleton(batches.body.parents, fit_offsets(batches.body, cells, types), 0)
    steps = limbs_of(torch.from_numpy(cells), skeleton).abs().amax(-1).amin(-1)
    return replace(skeleton, radius=math.ceil(steps.nanquantile(REACHED)), pairing="cartesian")
