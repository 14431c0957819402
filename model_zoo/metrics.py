"""How well a predict function places joints, whatever device is behind it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tqdm import tqdm

from posefab.errors import Refused
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.people import Picture, Points, extent, rearranged
from posefab.runtime.joints import find

Predict = Callable[[Picture], ArrayLike | None]  # to [J, 2] in its pixels, or None for nobody
Hits = NDArray[np.bool_]
Found = TypeVar("Found")

TOLERANCE = 0.2
CURVE = (0.05, 0.1, 0.15, TOLERANCE, 0.3, 0.4, 0.5)
LIMBS = {
    "head": ("neck", "head_top"),
    "torso": ("neck", "pelvis"),
    "upper arm": ("shoulder", "elbow"),
    "forearm": ("elbow", "wrist"),
    "thigh": ("hip", "knee"),
    "shin": ("knee", "ankle"),
}
TORSO = ("left_shoulder", "right_hip")
TORSO_SHARE = 0.4  # of the longer side of a person's box, on LSP


@dataclass(frozen=True)
class Accuracy:
    """PCK@0.2, in per cent: the joints that lie within a fifth of `reference` of their labels."""

    pck: float
    by_joint: dict[str, float]
    reference: str
    people: int  # scored
    skipped: int  # for want of the labels that give the reference length
    missed: int  # scored people for whom no pose came; their joints count as wrong
    curves: dict[str, list[float]]  # PCK at each of CURVE, for each joint and for "all"
    pcp: float | None  # strict PCP: the limbs with both ends within half the limb's length
    pcp_by_limb: dict[str, float]


def evaluate(predict: Predict, joints: Sequence[str], dataset: Dataset) -> Accuracy:
    """Scores the labelled joints that the model, whose names are `joints`, also has."""
    nobody = np.full((len(joints), 2), np.nan)
    guesses, truths = gather(
        lambda picture: nobody if (guess := predict(picture)) is None else guess, joints, dataset
    )
    return score(np.array(guesses), joints, truths, dataset.body.joints)


def gather(
    look: Callable[[Picture], Found], joints: Sequence[str], dataset: Dataset
) -> tuple[list[Found], Points]:
    """What `look` makes of each person's picture, and their labels in it."""
    if max(find(dataset.body.joints, joints)) < 0:
        raise Refused(
            f"{dataset.source} has none of the model's joints ({', '.join(joints)}).",
            "Joints are matched by name: rename them, or train a model on this data set.",
        )
    views = tqdm(dataset.views(), "scoring", len(dataset.people), leave=False, disable=None)
    pairs = [(look(picture), truth) for picture, truth in views]
    return [found for found, _ in pairs], np.stack([truth for _, truth in pairs])


def score(guesses: Points, joints: Sequence[str], truths: Points, names: Sequence[str]) -> Accuracy:
    """`guesses` [N, J, 2] are of the named `joints`, and `truths` of the labels' `names`."""
    places = find(names, joints)
    guesses = np.stack([rearranged(guess, places) for guess in guesses])
    reference, lengths = _reference(truths, names)
    scored = lengths > 0
    truths = np.where(np.array(places)[:, None] >= 0, truths, np.nan)
    counted = np.isfinite(truths).all(-1) & scored[:, None]
    if not counted.any():
        raise Refused("Nobody has a label for any of the model's joints.", "Use other labels.")
    errors = np.linalg.norm(guesses - truths, axis=-1)
    right = errors[..., None] <= lengths[:, None, None] * CURVE
    curves = {name: right[counted[:, j], j] for j, name in enumerate(names) if counted[:, j].any()}
    by_joint = {name: _percent(hits[:, CURVE.index(TOLERANCE)]) for name, hits in curves.items()}
    limbs = _limbs(guesses, truths, names)
    return Accuracy(
        pck=_percent(right[counted][:, CURVE.index(TOLERANCE)]),
        by_joint=by_joint,
        reference=reference,
        people=int(scored.sum()),
        skipped=int((~scored).sum()),
        missed=int((np.isnan(guesses).all((1, 2)) & scored).sum()),
        curves={
            name: [_percent(column) for column in hits.T]
            for name, hits in (curves | {"all": right[counted]}).items()
        },
        pcp=_percent(np.concatenate(list(limbs.values()))) if limbs else None,
        pcp_by_limb={name: _percent(hits) for name, hits in limbs.items()},
    )


def _limbs(guesses: Points, truths: Points, names: Sequence[str]) -> dict[str, Hits]:
    """For each kind of limb that has labels, whether each labelled one is right."""
    found = {}
    for limb, ends in LIMBS.items():
        (guess_a, true_a), (guess_b, true_b) = (
            [_both_sides(points, names, end) for points in (guesses, truths)] for end in ends
        )
        length = np.linalg.norm(true_a - true_b, axis=-1)
        worst = np.linalg.norm([guess_a - true_a, guess_b - true_b], axis=-1).max(0)
        if (length > 0).any():
            found[limb] = (worst <= length / 2)[length > 0]
    return found


def _both_sides(points: Points, names: Sequence[str], end: str) -> Points:
    """A joint on the body's middle line, or the left ones followed by the right ones."""
    if end == "pelvis":
        return np.asarray(np.mean(np.split(_both_sides(points, names, "hip"), 2), axis=0))
    wanted = [end] if end in ("neck", "head_top") else [f"left_{end}", f"right_{end}"]
    return rearranged(points.transpose(1, 0, 2), find(wanted, names)).reshape(-1, 2)


def _percent(hits: Hits) -> float:
    return float(100 * hits.sum() / len(hits))


def _reference(truths: Points, names: Sequence[str]) -> tuple[str, Points]:
    shoulder, hip = find(TORSO, names)
    torsos = np.linalg.norm(truths[:, shoulder] - truths[:, hip], axis=-1)
    if min(shoulder, hip) >= 0 and (torsos > 0).any():
        return "left shoulder to right hip", torsos
    return f"{TORSO_SHARE} of the longer side of the joints' box", TORSO_SHARE * extent(truths)
