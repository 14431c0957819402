"""Trains the key-pose classifiers that go with `swimmer`, on its integer output on rendered clips.

python -m posefab.bench.swimmer_key_poses OUT.npz
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass

import cv2
from tqdm import tqdm

from posefab.flow.networks import open_pose_model
from posefab.flow.strokes import MODEL, watch
from posefab.model_zoo.key_pose_training import Labelled, fit_key_poses
from posefab.model_zoo.swimmers import FPS, Clip
from posefab.runtime.frames import Frame, Frames
from posefab.runtime.kinematics.key_poses import save_key_poses

SEEDS = range(500_000, 500_120)  # for training, but not among those that the pose network saw
SECONDS = 2.2  # just over the slowest cycle
SHRINK = 3
STEPS = 4000


@dataclass(frozen=True)
class Drawn:
    """A clip as a source, drawn at the size that the network sees, which is five times faster."""

    clip: Clip
    fps = FPS
    files = ()

    @property
    def count(self) -> int:
        return len(self.clip)

    def __iter__(self) -> Frames:
        for index in range(self.count):
            small = self.clip.frame(index, SHRINK)
            picture = cv2.resize(small, None, fx=SHRINK, fy=SHRINK, interpolation=cv2.INTER_NEAREST)
            yield Frame(index, "clip", picture, index / FPS)


def labelled() -> list[Labelled]:
    clips = tqdm([Clip(seed, SECONDS) for seed in SEEDS], disable=None)
    with open_pose_model(MODEL) as model:
        return [Labelled(watch(Drawn(clip), model.network), clip.key_frames) for clip in clips]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="shipped as model_zoo/checkpoints/swimmer.npz")
    output = parser.parse_args().output
    save_key_poses(fit_key_poses(labelled(), steps=STEPS), output)


if __name__ == "__main__":
    main()
