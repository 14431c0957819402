"""Labelled people, whichever files they came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from posefab.errors import Refused
from posefab.runtime.joints import opposites

Picture = NDArray[np.uint8]  # [H, W, 3], RGB
Points = NDArray[np.float64]  # [..., 2], x and y in 0-based pixels; NaN where unlabelled

LENGTH = 150  # pixels: how long the networks expect a person to be
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


@dataclass(frozen=True)
class Body:
    """The names of the joints, and each one's parent (-1 for the root)."""

    joints: tuple[str, ...]
    parents: tuple[int, ...]

    @property
    def edges(self) -> tuple[list[int], list[int]]:
        """The child of each edge, and its parent."""
        children = [joint for joint, parent in enumerate(self.parents) if parent >= 0]
        return children, [self.parents[child] for child in children]

    @property
    def mirrored(self) -> list[int]:
        """The joint that each one becomes in a mirror."""
        return opposites(self.joints)


LSP_BODY = Body(
    joints=(
        *("right_ankle", "right_knee", "right_hip", "left_hip", "left_knee", "left_ankle"),
        *("right_wrist", "right_elbow", "right_shoulder"),
        *("left_shoulder", "left_elbow", "left_wrist", "neck", "head_top"),
    ),
    parents=(1, 2, 8, 9, 3, 4, 7, 8, 12, 12, 9, 10, -1, 12),
)


@dataclass(frozen=True, eq=False)
class Person:
    """One person in a picture, and the factor by which to resize it."""

    path: Path
    joints: Points
    scale: float = 1.0


def rearranged(joints: Points, places: Sequence[int]) -> Points:
    """The joints at the places that `find` gave."""
    unknown = np.full((1, *joints.shape[1:]), np.nan)
    return np.take(np.concatenate([joints, unknown]), places, axis=0)


def is_usable(joints: Points) -> bool:
    return bool(np.isfinite(joints).all(1).sum() >= 2)


def centre(joints: Points) -> Points:
    return np.asarray((np.nanmin(joints, -2) + np.nanmax(joints, -2)) / 2)


def extent(joints: Points) -> Points:
    """The longer side of the box round the labelled joints."""
    return np.asarray(np.maximum((np.nanmax(joints, -2) - np.nanmin(joints, -2)).max(-1), 1))


def at_training_scale(people: Sequence[Person], body: Body) -> list[Person]:
    """Gives each person the scale that makes them LENGTH long when stretched out.

    Size is judged from the limbs, which a crouch or a cut-off body leaves as they are.
    """
    joints, (children, parents) = np.stack([person.joints for person in people]), body.edges
    limbs = np.linalg.norm(joints[:, children] - joints[:, parents], axis=-1)
    limbs = limbs[:, np.isfinite(limbs).any(0)]
    sizes = extents = extent(joints)
    for _ in range(3):
        usual = (np.nanmedian(limbs / sizes[:, None], axis=0) * np.isfinite(limbs)).sum(1)
        fitted = np.divide(np.nansum(limbs, 1), usual, out=extents.copy(), where=usual > 0)
        sizes = np.maximum(fitted, extents / 2)
    scales = LENGTH / (sizes * np.percentile(extents / sizes, 90))
    return [replace(p, scale=float(scale)) for p, scale in zip(people, scales, strict=True)]


def cutout(person: Person, reach: int) -> tuple[Picture, Points]:
    """The resized picture within `reach` pixels of a person's centre, and their joints in it."""
    picture, middle = read_picture(person.path), centre(person.joints)
    size = np.array(picture.shape[1::-1])
    low = np.clip(middle - reach / person.scale, 0, size - 1).astype(int)
    high = np.clip(middle + reach / person.scale, low + 1, size).astype(int)
    wanted = np.clip(np.rint((high - low) * person.scale), 1, 2 * reach).astype(int)
    part = resized(picture[low[1] : high[1], low[0] : high[0]], *wanted)
    return part, (person.joints - low + 0.5) * wanted / (high - low) - 0.5


def resized(picture: Picture, width: int, height: int) -> Picture:
    method = cv2.INTER_AREA if width < picture.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(picture, (width, height), interpolation=method), np.uint8)


def read_picture(path: Path) -> Picture:
    picture = cv2.imread(str(path), cv2.IMREAD_COLOR)
    if picture is None:
        raise Refused(f"{path} cannot be read as a picture.", "Replace it with a sound copy.")
    return np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB), np.uint8)


def read_shrunk(path: Path, longer_side: int) -> Picture:
    picture = read_picture(path)
    height, width, _ = picture.shape
    scale = min(1, longer_side / max(height, width))
    return resized(picture, max(1, round(width * scale)), max(1, round(height * scale)))


def list_pictures(folder: Path) -> list[Path]:
    """The pictures in and below a folder, in name order, without hidden ones."""
    found = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".")
    )
    if not found:
        raise Refused(f"{folder} is not a folder with pictures in it.", "Check the path.")
    return found
