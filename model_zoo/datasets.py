"""Data sets and their splits."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from posefab.errors import Refused
from posefab.model_zoo import lsp
from posefab.model_zoo.coco import read_coco
from posefab.model_zoo.people import (
    LENGTH,
    LSP_BODY,
    Body,
    Person,
    Picture,
    Points,
    at_training_scale,
    cutout,
    extent,
    is_usable,
    read_picture,
    rearranged,
)
from posefab.runtime.joints import find

SPLITS = ("test", "validation", "train", "all")
LSP_SIZE = 2000
MAX_HELD_OUT = 200
VIEW_REACH = 96  # a person who has to be cut out is shown in a square of twice this


@dataclass(frozen=True)
class Dataset:
    source: Path
    body: Body
    people: tuple[Person, ...]
    is_framed: bool  # each picture shows one person, at the scale that the networks expect

    def views(self) -> Iterator[tuple[Picture, Points]]:
        """What a model is scored on: a picture of each person, and their joints in it."""
        if self.is_framed:
            return ((read_picture(person.path), person.joints) for person in self.people)
        return (cutout(person, VIEW_REACH) for person in at_training_scale(self.people, self.body))

    def hold_out(self) -> tuple[Dataset, Dataset]:
        """Sets the last fifth of the pictures aside, 200 at most: (the rest, those)."""
        paths = list(dict.fromkeys(person.path for person in self.people))
        if len(paths) < 5:
            raise Refused(f"{self.source} has only {len(paths)} pictures.", "Give at least 5.")
        held = set(paths[-min(len(paths) // 5, MAX_HELD_OUT) :])
        return (
            replace(self, people=tuple(p for p in self.people if p.path not in held)),
            replace(self, people=tuple(p for p in self.people if p.path in held)),
        )

    def with_body(self, body: Body) -> Dataset:
        """The same people with another body's joints, matched by name."""
        places = find(body.joints, self.body.joints)
        moved = (replace(p, joints=rearranged(p.joints, places)) for p in self.people)
        if not (people := tuple(person for person in moved if is_usable(person.joints))):
            raise Refused(
                f"Nobody in {self.source} has two of the joints {', '.join(body.joints)}.",
                "Joints are matched by name: rename them, or use another data set.",
            )
        return replace(self, body=body, people=people)


def read_dataset(source: str | Path, split: str = "test") -> Dataset:
    """Reads an LSP or LSP-extended folder, or a COCO keypoint file.

    Of LSP's 2,000 pictures, "train" is the first half and "test" the second. Of any other data
    set, both are all of it. "validation" is the part of "train" that training holds out.
    """
    if split not in SPLITS:
        raise Refused(f"There is no split {split!r}.", f"Use one of {', '.join(SPLITS)}.")
    if split == "validation":
        return read_dataset(source, "train").hold_out()[1]
    path = Path(source)
    if path.suffix.lower() == ".json" and path.is_file():
        body, people = read_coco(path)
        return Dataset(path, body, tuple(people), is_framed=False)
    folder = path.parent if path.name == lsp.LABELS else path
    if not (folder / lsp.LABELS).is_file():
        raise Refused(
            f"{path} is not a data set." if path.exists() else f"{path} does not exist.",
            "Give a folder with joints.mat and images/, or a COCO keypoint .json file.",
        )
    people = lsp.read_lsp(folder)
    if len(people) == LSP_SIZE and split != "all":
        people = people[: LSP_SIZE // 2] if split == "train" else people[LSP_SIZE // 2 :]
    dataset = Dataset(folder, LSP_BODY, tuple(people), is_framed=False).with_body(LSP_BODY)
    usual = np.median([extent(person.joints) for person in dataset.people])
    return replace(dataset, is_framed=bool(LENGTH / 2 < usual < 1.5 * LENGTH))


def public_data() -> Path:
    folder = Path(os.environ.get("POSEFAB_DATA", "../shared/data"))
    if not folder.is_dir():
        raise Refused(
            f"No data set was given, and there is no folder {folder}.",
            "Name a data set, or set POSEFAB_DATA to the folder with lsp, lspet and negatives.",
        )
    return folder
