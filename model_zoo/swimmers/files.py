"""Clips as the files that a user with real footage would have."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from posefab.errors import Refused
from posefab.model_zoo.people import LSP_BODY, Picture, Points
from posefab.model_zoo.swimmers.camera import FRAME
from posefab.model_zoo.swimmers.clip import FPS, Clip, still

STILLS = 10_000


def write_video(clip: Clip, path: Path) -> None:
    """An MPEG-4 video at 50 frames a second."""
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), FPS, FRAME)
    if not video.isOpened():
        raise Refused(f"{path} cannot be written.", "Name an .mp4 file in a folder that exists.")
    for index in range(len(clip)):
        video.write(cv2.cvtColor(clip.frame(index), cv2.COLOR_RGB2BGR))
    video.release()


def write_key_frames(clip: Clip, path: Path) -> None:
    """A CSV with the nearest frame to each occurrence of each key pose."""
    rows = [(round(frame), name) for name, frames in clip.key_frames.items() for frame in frames]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("frame", "key_pose"), *sorted(rows)])


def write_coco(clips: Iterable[Clip], path: Path, every: int = 10) -> None:
    """COCO keypoints of one frame in `every`, with the pictures beside the file."""
    frames = ((clip, index) for clip in clips for index in range(0, len(clip), every))
    _write_labelled(
        ((f"swimmer{c.seed}-{i:05}.jpg", c.frame(i), c.joints(i)) for c, i in frames), path
    )


def write_stills(folder: Path, count: int = STILLS) -> None:
    """What `swimmer` trains on: stills.json with its pictures, and a 20th as many in empty/."""
    if folder.exists():
        raise Refused(f"{folder} exists.", "Name a new folder.")
    (folder / "empty").mkdir(parents=True)
    for seed in range(count, count + count // 20):
        _write_picture(folder / "empty" / f"{seed}.jpg", still(seed, empty=True)[0])
    seeds = tqdm(range(count), "rendering", leave=False, disable=None)
    _write_labelled(((f"{seed}.jpg", *still(seed)) for seed in seeds), folder / "stills.json")


def _write_picture(path: Path, picture: Picture) -> None:
    cv2.imwrite(str(path), cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))


def _write_labelled(pictures: Iterable[tuple[str, Picture, Points]], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for number, (name, picture, joints) in enumerate(pictures, 1):
        _write_picture(path.parent / name, picture)
        height, width, _ = picture.shape
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        if np.isfinite(joints).all():
            points = [value for x, y in np.round(joints, 2).tolist() for value in (x, y, 2)]
            annotations.append(
                {"id": number, "image_id": number, "category_id": 1, "keypoints": points}
            )
    skeleton = [(child + 1, parent + 1) for child, parent in zip(*LSP_BODY.edges, strict=True)]
    category = {"id": 1, "name": "swimmer", "keypoints": LSP_BODY.joints, "skeleton": skeleton}
    document = {"images": images, "annotations": annotations, "categories": [category]}
    path.write_text(json.dumps(document))
