"""label-grid's joints on KTH's footballers, and its speed on one core against OpenCV's HOG.

    python -m posefab.bench.label_grid [kth] [others] [speed] [--kth-model FILE] [--install]

`kth` trains on KTH's train.json, unless it is given that checkpoint. `others` scores the shipped
label-grid and pose-edge on the same test windows. For `speed`, `--install` makes the peer's
environment in .peers.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from posefab.bench import peers
from posefab.bench.peers.with_hog import milliseconds
from posefab.bench.targets import Figure, report
from posefab.flow.evaluate import evaluate
from posefab.flow.evaluate_legs import LegEvaluation
from posefab.flow.networks import open_pose_model, open_running
from posefab.flow.train import train
from posefab.model_zoo.datasets import public_data, read_dataset
from posefab.model_zoo.label_grid.leg_errors import MISALIGNED, mean_distance, shifted_views
from posefab.model_zoo.label_grid.network import DEPTH, TREES
from posefab.model_zoo.label_grid.players import (
    LEGS,
    View,
    by_picture_side,
    grey,
    players_of,
    windows,
)
from posefab.model_zoo.label_grid.walkers import walkers
from posefab.runtime.label_grid import REGION, REGION_SCALES, cell_of, pyramid
from posefab.runtime.legs import DeviceLegs, check_tracks
from posefab.runtime.stream import Array

TEAM = 22
_COUNTS = (1, TEAM)
_PEER_WINDOWS = 1500  # enough for the peer's trees to reach their depth


def kth(model: Path | None) -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        if model is None:
            model = Path(folder) / "kth.safetensors"
            train(model, [_kth("train")], network="label-grid")
        yield from _errors("trained on KTH", model, most=7.5)


def others() -> Iterator[Figure]:
    yield from _errors("shipped", "label-grid")
    players = players_of(read_dataset(_kth("test")))
    with open_pose_model("pose-edge") as model:
        for name, off in (("error", 0), (f"error, {MISALIGNED:g} px off", MISALIGNED)):
            pairs = list(zip(players, shifted_views(len(players), off), strict=True))
            found = [model.network.poses(p.window(view))[0].joints for p, view in pairs]
            legs = [by_picture_side(np.array([pose[name] for name in LEGS])) for pose in found]
            error = mean_distance(np.array(legs), np.array([p.joints(v) for p, v in pairs]))
            yield Figure(f"pose-edge: {name}", error, "measured")


def _kth(split: str) -> Path:
    return public_data() / "kth_football" / f"{split}.json"


def _errors(title: str, model: str | Path, most: float = np.inf) -> Iterator[Figure]:
    scored = evaluate(model, _kth("test"))
    assert isinstance(scored, LegEvaluation)
    errors = scored.everybody
    yield Figure(f"{title}: error on {errors.people} people", errors.mean, "measured", most=most)
    for name, error in errors.figures.items():
        yield Figure(f"{title}: {name}", error, "measured")


def speed(environments: Path, install: bool) -> Iterator[Figure]:
    python = peers.python("hog", environments, install)
    cv2.setNumThreads(1)
    players = list(walkers(_PEER_WINDOWS, [], np.random.default_rng(0)))
    pictures, joints = windows(players, [View()] * len(players))
    regions = np.stack([grey(player.window(View(), REGION)) for player in players[:TEAM]])
    regions = regions[..., None].repeat(REGION_SCALES, axis=3)
    with open_running("label-grid", "cpu", check_tracks) as running:
        legs = DeviceLegs(running.bundle.manifest, running.device)
        for count, times in zip(_COUNTS, _peer_times(python, pictures, joints), strict=True):
            ours = milliseconds(partial(legs.joints, pictures[:count]))
            yield Figure(f"batch of {count}: posefab, ms", ours, "measured")
            for name, theirs in times.items():
                yield Figure(f"batch of {count}: peer with {name}, ms", theirs, "measured")
                yield Figure("  times as fast as that", theirs / ours, "measured", least=2)
        both = ours + milliseconds(partial(legs.detect, regions))
        yield Figure(f"both passes for {TEAM} players, ms", both, "measured", most=20)


def _peer_times(python: Path, pictures: Array, joints: Array) -> list[dict[str, float]]:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "windows.npz"
        np.savez(path, *pyramid(pictures).values(), cell_of(joints))
        command = python, peers.script("hog"), path, TREES, DEPTH, *_COUNTS
        lines = subprocess.check_output([*map(str, command)], text=True).splitlines()
    return [json.loads(line) for line in lines]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=("kth", "others", "speed"))
    parser.add_argument("--kth-model", type=Path)
    parser.add_argument("--install", action="store_true")
    given, met = parser.parse_args(), True
    cases: dict[str, Callable[[], Iterator[Figure]]] = {
        "kth": lambda: kth(given.kth_model),
        "others": others,
        "speed": lambda: speed(Path(".peers"), given.install),
    }
    for name in given.cases:
        met &= report(name, cases[name]())
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
