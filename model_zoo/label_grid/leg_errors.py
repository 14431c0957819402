"""How far knees and feet are from their labels, in the pixels of a 64x128 window."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from posefab.model_zoo.label_grid.players import Player, View, windows
from posefab.model_zoo.people import Points
from posefab.runtime.label_grid import JOINTS, cell_centres, joints
from posefab.runtime.stream import Array

MISALIGNED = 4.0  # pixels
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_BATCH = 64

Leaves = Callable[[Array], Array]  # from grey windows [N, 128, 64] to [N, 4, trees, 3]


@dataclass(frozen=True)
class LegErrors:
    """Mean distances. `mean` and `by_joint` are for the leaves' mean point, with a true pelvis."""

    mean: float
    by_joint: dict[str, float]
    cell_centres: float  # the paper's decoding
    misaligned: float  # with each window MISALIGNED pixels off
    misaligned_cell_centres: float
    mean_pose: float  # of answering with these people's own mean pose
    people: int

    @property
    def figures(self) -> dict[str, float]:
        """All but `mean`, as a reader would name them."""
        return self.by_joint | {
            "at cell centres": self.cell_centres,
            f"{MISALIGNED:g} px off": self.misaligned,
            f"{MISALIGNED:g} px off, at cell centres": self.misaligned_cell_centres,
            "the mean pose": self.mean_pose,
        }


def leg_errors(predict: Leaves, players: Sequence[Player]) -> LegErrors:
    leaves, truth = _run(predict, players, shifted_views(len(players), 0))
    shifted, shifted_truth = _run(predict, players, shifted_views(len(players), MISALIGNED))
    by_joint = np.linalg.norm(joints(leaves) - truth, axis=2).mean(axis=0)
    return LegErrors(
        mean_distance(joints(leaves), truth),
        dict(zip(JOINTS, by_joint.tolist(), strict=True)),
        mean_distance(cell_centres(leaves), truth),
        mean_distance(joints(shifted), shifted_truth),
        mean_distance(cell_centres(shifted), shifted_truth),
        mean_distance(truth.mean(axis=0), truth),
        len(players),
    )


def shifted_views(count: int, off: float) -> list[View]:
    """Windows that are `off` pixels from the pelvis, evenly in all directions."""
    angles = _GOLDEN_ANGLE * np.arange(count)
    return [View(shift=(off * np.cos(angle), off * np.sin(angle))) for angle in angles]


def mean_distance(found: Points, truth: Points) -> float:
    return float(np.linalg.norm(found - truth, axis=-1).mean())


def _run(predict: Leaves, players: Sequence[Player], views: Sequence[View]) -> tuple[Array, Points]:
    pictures, truth = windows(players, views)
    batches = [predict(pictures[i : i + _BATCH]) for i in range(0, len(pictures), _BATCH)]
    return np.concatenate(batches), truth
