"""label-grid's joints on KTH's footballers, and its speed on one core against OpenCV's HOG.

    python -m posefab.bench.label_grid [kth] [others] [speed] [--kth-model FILE]

`kth` trains on KTH's train.json, unless it is given that checkpoint. `others` scores the shipped
label-grid and pose-edge on the same test windows.
"""

from __future__ import annotations

import argparse
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from sklearn.ensemble import RandomForestClassifier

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
from posefab.runtime.label_grid import LEVELS, REGION, REGION_SCALES, cell_of, pyramid
from posefab.runtime.legs import DeviceLegs, check_tracks
from posefab.runtime.stream import Array

TEAM = 22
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


class Peer:
    """OpenCV's HOG on the same pyramid, and scikit-learn's forests of the same size.

    Its splits read one feature, which spares it the differences.
    """

    def __init__(self, pictures: Array, joints: Array) -> None:
        self.hogs = [
            cv2.HOGDescriptor(size, (16, 16), (8, 8), (8, 8), 9) for size in LEVELS.values()
        ]
        features = self.features(pictures)
        self.forests = [
            RandomForestClassifier(TREES, max_depth=DEPTH, max_features=2, random_state=0).fit(
                features, classes
            )
            for classes in cell_of(joints).T
        ]

    def features(self, pictures: Array) -> Array:
        levels = zip(self.hogs, pyramid(pictures).values(), strict=True)
        return np.hstack([[hog.compute(picture) for picture in level] for hog, level in levels])

    def predict(self, pictures: Array) -> Any:
        features = self.features(pictures)
        return [forest.predict(features) for forest in self.forests]

    def leaves(self, pictures: Array) -> Any:
        """The least that it could do: no checks, no job queue and no votes."""
        features = self.features(pictures)
        return [tree.tree_.apply(features) for forest in self.forests for tree in forest]


def speed() -> Iterator[Figure]:
    cv2.setNumThreads(1)
    players = list(walkers(_PEER_WINDOWS, [], np.random.default_rng(0)))
    pictures, joints = windows(players, [View()] * len(players))
    regions = np.stack([grey(player.window(View(), REGION)) for player in players[:TEAM]])
    regions = regions[..., None].repeat(REGION_SCALES, axis=3)
    peer = Peer(pictures, joints)
    with open_running("label-grid", "cpu", check_tracks) as running:
        legs = DeviceLegs(running.bundle.manifest, running.device)
        for count in (1, TEAM):
            ours = _milliseconds(legs.joints, pictures[:count])
            yield Figure(f"batch of {count}: posefab, ms", ours, "measured")
            for name, call in (("predict", peer.predict), ("bare trees", peer.leaves)):
                theirs = _milliseconds(call, pictures[:count])
                yield Figure(f"batch of {count}: peer with {name}, ms", theirs, "measured")
                yield Figure("  times as fast as that", theirs / ours, "measured", least=2)
        both = ours + _milliseconds(legs.detect, regions)
        yield Figure(f"both passes for {TEAM} players, ms", both, "measured", most=20)


def _milliseconds(call: Callable[[Array], object], pictures: Array) -> float:
    """Processor time: the median of 9 runs of 10 calls."""
    call(pictures)
    runs = timeit.repeat(lambda: call(pictures), timer=time.process_time, number=10, repeat=9)
    return 100 * float(np.median(runs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=("kth", "others", "speed"))
    parser.add_argument("--kth-model", type=Path)
    given, met = parser.parse_args(), True
    cases = {"kth": lambda: kth(given.kth_model), "others": others, "speed": speed}
    for name in given.cases:
        met &= report(name, cases[name]())
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
