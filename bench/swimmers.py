"""Key frames, stroke rate and kick rate on rendered videos, leaving one video out at a time.

python -m posefab.bench.swimmers [--split validation] [--videos N] [--model NAME] [--cache FOLDER]
"""

from __future__ import annotations

import argparse
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from posefab.bench.targets import Figure
from posefab.flow.networks import open_pose_model
from posefab.flow.strokes import MODEL, open_video, watch
from posefab.flow.summaries import table
from posefab.model_zoo.key_pose_training import Labelled, fit_key_poses
from posefab.model_zoo.names import CHECKPOINTS
from posefab.model_zoo.people import LSP_BODY, Points
from posefab.model_zoo.swimmers import FPS, Clip, write_video
from posefab.runtime.kinematics.figures import Figures, analyse
from posefab.runtime.kinematics.follower import Network
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.scratch import whole_file

FIRST_SEED = {"test": 2_000_000, "validation": 1_000_000}  # the model trained on lower ones
TARGETS = {0.03: 96, 0.02: 88}  # PCKF, in per cent, at a deviation in cycles
ASTRAY = 0.1  # cycles: a key frame that is farther from every true one is false


@dataclass(frozen=True, eq=False)
class Trial:
    """A video, with what was found in it by classifiers that had not seen it."""

    clip: Clip
    motion: Motion
    found: Figures

    def deviations(self, name: str) -> tuple[Points, int]:
        period = 60 * FPS / self.clip.cycles_per_minute
        return deviations(self.clip.key_frames[name], self.found.key_frames.get(name, ()), period)


def deviations(true: Sequence[float], found: Sequence[float], period: float) -> tuple[Points, int]:
    """The cycles from each true key frame to the nearest one found, and how many are false."""
    nearest = np.abs(np.subtract.outer(true, found) / period).min(axis=1, initial=np.inf)
    return nearest, len(found) - int((nearest <= ASTRAY).sum())


def joints_of(clip: Clip, network: Network, videos: Path, joints: Path) -> Motion:
    """Through a compressed video file, as `posefab strokes` would see it."""
    video, kept = videos / f"{clip.seed}.mp4", joints / f"{clip.seed}.npz"
    if not video.exists():
        with whole_file(video) as staged:
            write_video(clip, staged)
    if not kept.exists():
        np.savez(kept, **asdict(watch(open_video(video, None), network)))
    with np.load(kept) as arrays:
        return Motion(**{**arrays, "names": tuple(map(str, arrays["names"]))})


def leave_one_out(clips: Sequence[Clip], motions: Sequence[Motion]) -> Iterator[Trial]:
    """The classifiers learn from whole frame numbers, as in a user's CSV."""
    labelled = [
        Labelled(motion, {name: list(map(round, own)) for name, own in clip.key_frames.items()})
        for clip, motion in zip(clips, motions, strict=True)
    ]
    for clip, video in zip(tqdm(clips, "classifiers", disable=None), labelled, strict=True):
        classifiers = fit_key_poses([other for other in labelled if other is not video])
        yield Trial(clip, video.motion, analyse(video.motion, classifiers))


def key_pose_table(trials: Sequence[Trial]) -> str:
    names, rows = list(trials[0].clip.key_frames), []
    for label, own in [*((name, [name]) for name in names), ("all", names)]:
        errors, false = _pooled(trials, own)
        shares = (f"{np.mean(errors <= limit):.3f}" for limit in TARGETS)
        rows.append((label, len(errors), *shares, int((errors > ASTRAY).sum()), false))
    header = ("key pose", "frames", *(f"PCKF@{limit}" for limit in TARGETS), "missed", "false")
    return table([header, *rows], right=range(1, 6))


def figures(trials: Sequence[Trial]) -> Iterator[Figure]:
    errors, _ = _pooled(trials, list(trials[0].clip.key_frames))
    for limit, least in TARGETS.items():
        share = float(np.mean(errors <= limit))
        yield Figure(f"PCKF@{limit}, %", 100 * share, "synthetic", least=least)
    for name, most in (("cycles_per_minute", 1), ("kicks_per_minute", 3)):
        off = [_error(getattr(t.found, name), getattr(t.clip, name)) for t in trials]
        yield Figure(f"{name}: median error, %", float(np.median(off)), "synthetic")
        yield Figure(f"{name}: worst error, %", max(off), "synthetic", most=most)
        yield Figure(f"{name}: videos within {most}%", sum(e <= most for e in off), "synthetic")
        yield Figure(f"{name}: videos without one", off.count(math.inf), "synthetic")
    yield Figure("joints, PCK@0.2, %", 100 * fmean(map(_right, trials)), "synthetic")


def _pooled(trials: Sequence[Trial], names: Sequence[str]) -> tuple[Points, int]:
    each = [trial.deviations(name) for trial in trials for name in names]
    return np.concatenate([errors for errors, _ in each]), sum(false for _, false in each)


def _error(found: float | None, true: float) -> float:
    return math.inf if found is None else 100 * abs(found / true - 1)


def _right(trial: Trial) -> float:
    """The share of joints within a fifth of the torso. A frame with no pose has none."""
    true, motion = trial.clip.joints(trial.motion.frames), trial.motion
    shoulder, hip = (true[:, LSP_BODY.joints.index(j)] for j in ("left_shoulder", "right_hip"))
    limit = 0.2 * np.linalg.norm(shoulder - hip, axis=-1, keepdims=True)
    return float(np.mean((np.linalg.norm(motion.joints - true, axis=-1) <= limit).T & motion.found))


def run(model: str, clips: Sequence[Clip], cache: Path) -> list[Trial]:
    file = Path(model) if Path(model).is_file() else CHECKPOINTS / f"{model}.safetensors"
    joints = cache / f"joints-{zlib.crc32(file.read_bytes()):08x}"
    joints.mkdir(parents=True, exist_ok=True)
    with open_pose_model(model, "cpu") as opened:
        watched = tqdm(clips, "videos", disable=None)
        motions = [joints_of(clip, opened.network, cache, joints) for clip in watched]
    return list(leave_one_out(clips, motions))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a zoo name or a checkpoint")
    parser.add_argument("--split", default="test", choices=FIRST_SEED)
    parser.add_argument("--videos", default=30, type=int)
    parser.add_argument("--cache", type=Path, help="keeps the videos, and each model's joints")
    given = parser.parse_args()
    clips = [Clip(FIRST_SEED[given.split] + index) for index in range(given.videos)]
    with TemporaryDirectory() as folder:
        trials = run(given.model, clips, given.cache or Path(folder))
    results = list(figures(trials))
    print(key_pose_table(trials), table([f.row for f in results], right=[1]), sep="\n\n")
    return 0 if all(figure.met for figure in results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
