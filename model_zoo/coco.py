"""COCO keypoint files, with any joints."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from posefab.errors import Refused
from posefab.model_zoo.people import LSP_BODY, Body, Person, Points, extent, is_usable, read_picture
from posefab.runtime.joints import find, words

MAX_BYTES = 2**30
MAX_JOINTS = 64
LAYOUT = "Give COCO keypoint JSON: images, annotations, and a category that names its keypoints."


def read_coco(path: Path) -> tuple[Body, list[Person]]:
    """The people in picture order, without crowds and those with fewer than two joints."""
    if path.stat().st_size > MAX_BYTES:
        raise Refused(f"{path} is larger than 1 GiB.", "Split it into several files.")
    try:
        return _parse(json.loads(path.read_bytes()), path)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise Refused(
            f"{path} is not valid JSON ({error}).",
            "Save it as UTF-8, without comments, a code fence or a comma after a last item.",
        ) from error
    except KeyError as error:
        raise Refused(f"{path} has no entry {error}.", LAYOUT) from error
    except (OSError, ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise Refused(f"{path} cannot be read ({error}).", LAYOUT) from error


def _parse(document: dict[str, Any], path: Path) -> tuple[Body, list[Person]]:
    category = _category(document, path)
    names = tuple(_plain(name) for name in category["keypoints"])
    files = _files(document["images"])
    labelled = [
        (_file(entry, files), _joints(entry, len(names)))
        for entry in document["annotations"]
        if _key(entry.get("category_id", category["id"])) == _key(category["id"])
        and entry.get("keypoints")
        and _key(entry.get("iscrowd") or 0) in ("0", "false", "False")
    ]
    labelled = sorted((pair for pair in labelled if is_usable(pair[1])), key=lambda pair: pair[0])
    if not labelled:
        raise Refused(f"{path} holds nobody with two labelled joints.", LAYOUT)
    if max(np.nanmax(joints) for _, joints in labelled) <= 1:
        raise Refused(
            f"No coordinate in {path} is above 1.", "Give pixels, not shares of the picture."
        )
    folder = _picture_folder(path, [file for file, _ in labelled])
    first = labelled[0][0]
    _check_size(folder / first, next(i for i in document["images"] if _name(i) == first))
    people = [Person(folder / file, joints) for file, joints in labelled]
    links = [_link(link, names) for link in category.get("skeleton") or []]
    return Body(names, _parents(names, links, people)), people


def _plain(value: object) -> str:
    return unicodedata.normalize("NFC", str(value).strip())


def _key(value: object) -> str:
    """An id, whichever way it is written: 7, 7.0 and "7" are one."""
    return _plain(value).removesuffix(".0")


def _name(image: dict[str, Any]) -> str:
    return str(image["file_name"]).strip().replace("\\", "/")


def _files(images: Sequence[dict[str, Any]]) -> dict[str, str]:
    files: dict[str, str] = {}
    for image in images:
        if (other := files.setdefault(_key(image["id"]), _name(image))) != _name(image):
            raise ValueError(f"{other} and {_name(image)} have the same id, {image['id']}")
    return files


def _check_size(picture: Path, image: dict[str, Any]) -> None:
    """Labels are of no use on pictures that were scaled or turned afterwards."""
    height, width, _ = read_picture(picture).shape
    stated = float(image.get("width") or width), float(image.get("height") or height)
    if stated != (width, height):
        raise Refused(
            f"{picture} is {width}x{height}, but was labelled at {stated[0]:g}x{stated[1]:g}.",
            "Use the pictures as they were labelled.",
        )


def _link(link: Sequence[Any], names: Sequence[str]) -> list[int]:
    """The numbers of a limb's two ends, which some tools give by name."""
    numbers = {str(number): number for number in range(len(names) + 1)}
    numbers = {_key(name): number for number, name in enumerate(names, 1)} | numbers
    if len(link) != 2 or not all(_key(end) in numbers for end in link):
        raise ValueError(f"the skeleton's link {link} is not two of the {len(names)} keypoints")
    return [numbers[_key(end)] for end in link]


def _category(document: dict[str, Any], path: Path) -> dict[str, Any]:
    found: list[dict[str, Any]] = [c for c in document["categories"] if c.get("keypoints")]
    if len(found) != 1:
        raise Refused(f"{path} has {len(found)} categories with keypoints.", "Keep exactly one.")
    names = found[0]["keypoints"]
    if not 2 <= len(set(map(words, names))) == len(names) <= MAX_JOINTS:
        raise Refused(
            f"The {len(names)} keypoint names in {path} cannot be used.",
            f"Give 2 to {MAX_JOINTS} joints, each with a name of its own.",
        )
    return found[0]


def _file(entry: dict[str, Any], files: dict[str, str]) -> str:
    if (image := _key(entry["image_id"])) not in files:
        raise ValueError(f"annotation {entry.get('id')} is of image {image}, which is not listed")
    return files[image]


def _joints(entry: dict[str, Any], count: int) -> Points:
    try:
        values = np.array(entry["keypoints"], float)
    except ValueError as error:
        raise ValueError(f"in annotation {entry.get('id')}: {error}") from error
    if values.size != 3 * count:
        raise ValueError(f"annotation {entry.get('id')} has {values.size} values, not {3 * count}")
    rows = values.reshape(count, 3)
    is_labelled = (rows[:, 2] > 0) & np.isfinite(rows).all(1)
    return np.where(is_labelled[:, None], rows[:, :2], np.nan)


def _picture_folder(path: Path, files: Sequence[str]) -> Path:
    """Beside the labels, or where COCO's own download and the common labelling tools put it."""
    here, subset = path.resolve().parent, path.stem.rpartition("_")[2]
    folders = [
        top / name
        for top in (here, here.parent)
        for name in ("", "images", subset, f"images/{subset}")
    ]
    folder = next((folder for folder in folders if (folder / files[0]).is_file()), here)
    if missing := [file for file in files if not (folder / file).is_file()]:
        raise Refused(
            f"{path} names {len(set(missing))} pictures that are missing, such as {missing[0]}.",
            f"Put all its pictures in {folder}.",
        )
    return folder


def _parents(
    names: Sequence[str], links: Sequence[Sequence[int]], people: Sequence[Person]
) -> tuple[int, ...]:
    """The tree of shortest limbs, from the file's own links first, rooted at its middle."""
    places = find(names, LSP_BODY.joints)
    if sorted(places) == list(range(len(LSP_BODY.joints))):
        return tuple(-1 if (up := LSP_BODY.parents[p]) < 0 else places.index(up) for p in places)
    joints = np.stack([person.joints for person in people[:: 1 + len(people) // 2000]])
    lengths = np.linalg.norm(joints[:, :, None] - joints[:, None], axis=-1)
    lengths /= extent(joints)[:, None, None]
    # A mean length is below 2, which stands for "never both labelled". SciPy takes 0 for no link.
    costs = 10 + (np.nansum(lengths, 0) + 2) / (np.isfinite(lengths).sum(0) + 1)
    if links:
        ends = np.array(links)
        if ends.min() == 0 and ends.max() == len(names):
            raise ValueError(f"the skeleton counts {len(names)} keypoints from 0 to {len(names)}")
        first, second = (ends - min(ends.min(), 1)).T  # COCO counts from 1, some tools from 0
        costs[first, second] -= 5
    tree = csgraph.minimum_spanning_tree(costs)
    root = csgraph.shortest_path(tree, directed=False, unweighted=True).max(1).argmin()
    return tuple(max(int(up), -1) for up in csgraph.breadth_first_order(tree, root, False)[1])
