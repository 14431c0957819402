"""The score from which a pose counts as a person."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.people import read_shrunk
from posefab.model_zoo.predict import Network, best_pose

LONGER_SIDE = 256  # of a camera's frame, once the fabric has shrunk it
LOST_PERCENT = 2  # of people, when there are no empty pictures to weigh them against


@dataclass(frozen=True)
class Threshold:
    """With the held-out people, and the held-out empty pictures, that reach it, in per cent."""

    score: float
    people_found: float
    false_alarms: float | None


def fit_threshold(model: Network, people: Dataset, empty: Sequence[Path]) -> Threshold:
    return choose(
        [best_pose(model, picture)[0] for picture, _ in people.views()],
        [best_pose(model, read_shrunk(path, LONGER_SIDE))[0] for path in empty],
    )


def choose(people: Sequence[float], empty: Sequence[float]) -> Threshold:
    """The score with the least share of lost people plus share of false alarms."""
    if not empty:
        level = float(np.percentile(people, LOST_PERCENT, method="lower"))
        return Threshold(level, passing(people, level), None)
    known = sorted({*people, *empty})
    between = ((low + high) / 2 for low, high in zip(known, [*known[1:], known[-1]], strict=True))
    level = max(between, key=lambda level: passing(people, level) - passing(empty, level))
    return Threshold(level, passing(people, level), passing(empty, level))


def passing(scores: Sequence[float], level: float) -> float:
    """The poses that reach a threshold, in per cent."""
    return 100 * float(np.mean(np.isfinite(scores) & (np.array(scores) >= level)))
