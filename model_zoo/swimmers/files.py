"""Clips as the files that a user with real footage would have."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from posefab.errors import Refused
from posefab.model_zoo.people import LSP_BODY
from posefab.model_zoo.swimmers.camera import FRAME
from posefab.model_zoo.swimmers.clip import FPS, Clip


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
    path.parent.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    frames = ((clip, index) for clip in clips for index in range(0, len(clip), every))
    for number, (clip, index) in enumerate(frames, 1):
        name = f"swimmer{clip.seed}-{index:05}.jpg"
        cv2.imwrite(str(path.parent / name), cv2.cvtColor(clip.frame(index), cv2.COLOR_RGB2BGR))
        images.append({"id": number, "file_name": name, "width": FRAME[0], "height": FRAME[1]})
        if not clip.empty:
            points = [value for x, y in np.round(clip.joints(index), 2) for value in (x, y, 2)]
            annotations.append(
                {"id": number, "image_id": number, "category_id": 1, "keypoints": points}
            )
    skeleton = [(child + 1, parent + 1) for child, parent in zip(*LSP_BODY.edges, strict=True)]
    category = {"id": 1, "name": "swimmer", "keypoints": LSP_BODY.joints, "skeleton": skeleton}
    document = {"images": images, "annotations": annotations, "categories": [category]}
    path.write_text(json.dumps(document))
