"""What the name of a joint, or of a key pose, says."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

SIDES = {"l": "left", "r": "right"}
OPPOSITE = {"left": "right", "right": "left"}

HEAD = frozenset({"head", "nose", "eye", "ear", "face", "cap", "crown", "chin"})
TRUNK = frozenset({"shoulder", "hip", "neck", "pelvis", "chest", "thorax", "spine", "waist"})
ARMS = frozenset({"wrist", "elbow", "hand", "finger", "fingertip", "palm", "arm", "forearm"})
LEGS = frozenset({"ankle", "knee", "foot", "toe", "heel", "leg", "shin"})


def words(name: str) -> tuple[str, ...]:
    """What a joint's name says: "LShoulder", "shoulder left" and "left_shoulder" are one."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\b[LR])(?=[A-Z][a-z])", " ", name)
    return tuple(sorted(SIDES.get(w, w) for w in re.findall(r"[^\W_]+", spaced.lower())))


def find(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted joint stands among `names`, or -1."""
    places = {words(name): place for place, name in enumerate(names)}
    return [places.get(words(name), -1) for name in wanted]


def opposites(names: Sequence[str]) -> list[int]:
    """Where each name's counterpart on the other side stands. Without one, its own place."""
    opposite = ["_".join(OPPOSITE.get(w, w) for w in words(name)) for name in names]
    return [own if other < 0 else other for own, other in enumerate(find(opposite, names))]


def pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """The places of each (left, right)."""
    found = enumerate(opposites(names))
    return [(own, other) for own, other in found if own != other and "left" in words(names[own])]


def among(names: Sequence[str], part: Collection[str]) -> list[int]:
    """The places of the joints that belong to a part of the body, such as `ARMS`."""
    return [place for place, name in enumerate(names) if any(w in part for w in words(name))]
