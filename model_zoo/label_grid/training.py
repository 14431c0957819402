"""The recipe that trains label-grid, from data sets to a checkpoint that is ready to compile."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from posefab.compile import calibrate
from posefab.compile.hog import BLOCKS
from posefab.compile.lower import lower
from posefab.compile.onnx_import import import_onnx
from posefab.compile.tuned.hog import fast_hog
from posefab.compile.widths import EVERY_LAYER, Widths
from posefab.errors import Refused
from posefab.model_zoo.checkpoint import CALIBRATION_KEY, WIDTHS_KEY, save_checkpoint
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.export import export
from posefab.model_zoo.fit_forest import fit_forest
from posefab.model_zoo.hog_layers import Forest
from posefab.model_zoo.label_grid.fit_detector import ANKLE_FILL, fit_detector
from posefab.model_zoo.label_grid.leg_errors import LegErrors, leg_errors
from posefab.model_zoo.label_grid.network import DEPTH, FEATURES, TREES, LabelGrid
from posefab.model_zoo.label_grid.players import Player, View, grey, players_of, varied, windows
from posefab.model_zoo.label_grid.walkers import walkers
from posefab.model_zoo.network import ZooNetwork
from posefab.runtime.label_grid import JOINTS, REGION, REGION_SCALES, cell_of, pyramid
from posefab.runtime.stream import Array

FILLS = np.linspace(0.7, 1.0, 13)
MISALIGNMENT = 2.0  # pixels: the spread of a training window's shift, each way
LEAST_PLAYERS, MAX_PLAYERS = 4, 10_000  # 120 kB of features each
DRAWN_EACH, MAX_DRAWN = 5, 5000  # drawn walkers for each real person, and in all
DRAWN_FILLS = 3  # a new drawing teaches more than another scale of an old one
DETECTOR_REPEATS = 4
LEAF_LIMITS = (0, -128, 0), (127, 127, 255)  # a leaf's class, x and y take 23 bits
SCORE_BITS = 12
_CALIBRATION_PLAYERS = 64


@dataclass(frozen=True)
class Recipe:
    """Each joint gets `trees` trees of `depth` splits."""

    seed: int = 0
    trees: int = TREES
    depth: int = DEPTH

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise Refused(f"The seed {self.seed} is negative.", "Give a seed from 0 up.")


@dataclass(frozen=True)
class Trained:
    players: int  # who were trained on
    classes: dict[str, int]  # the cells that each joint occupies
    validation: LegErrors

    def __str__(self) -> str:
        return (
            f"Trained on {self.players:,} upright people. The mean joint error on "
            f"{self.validation.people} held-out ones is {self.validation.mean:.1f} window pixels "
            "(measured)."
        )


def train(
    datasets: Sequence[Dataset],
    empty: Sequence[Path],
    output: Path,
    recipe: Recipe,
    start: ZooNetwork | None = None,
) -> Trained:
    """Writes the checkpoint `output`. The first data set gives the validation pictures."""
    if start is not None:
        raise Refused("Forests are always fitted afresh.", "Leave out --start.")
    with torch.random.fork_rng(devices=[]):
        model = LabelGrid(recipe.trees, recipe.depth).eval()
    random = np.random.default_rng(recipe.seed)
    players, validation = _players(datasets, random)
    drawn = min(DRAWN_EACH * len(players), MAX_DRAWN)
    repeated = players * min(DETECTOR_REPEATS, MAX_PLAYERS // len(players))
    cast = chain(repeated, walkers(drawn // 2, empty, random))
    progress = tqdm(cast, "detector", len(repeated) + drawn // 2, disable=None)
    fit_detector(model.search.detector, progress, empty, random)
    samples = _samples(players, walkers(drawn, empty, random), drawn, random)
    classes = _fit_forests(model.forest, *samples, random)
    trained = Trained(len(players), classes, leg_errors(model.predict, validation))
    _calibrate(model, players[:_CALIBRATION_PLAYERS], random)
    notes = {"posefab.training": json.dumps(asdict(recipe) | asdict(trained))}
    save_checkpoint(model, output, notes)
    return trained


@torch.no_grad()
def _fit_forests(forest: Forest, features: Array, points: Array, random: Any) -> dict[str, int]:
    """Fits a forest for each joint, and returns how many cells each has as its classes."""
    classes, size = cell_of(points), (forest.leaves.shape[1], forest.depth)
    for j in tqdm(range(len(JOINTS)), "forests", disable=None):
        fitted = fit_forest(features, classes[:, j], points[:, j], *size, random)
        forest.pairs[j] = torch.tensor(fitted.pairs)
        forest.thresholds[j] = torch.tensor(fitted.thresholds * BLOCKS.step)
        forest.leaves[j] = torch.tensor(np.rint(fitted.leaves).clip(*LEAF_LIMITS))
    return {name: len(np.unique(classes[:, j])) for j, name in enumerate(JOINTS)}


def features_of(grey_windows: Array) -> Array:
    """What `LabelGrid` gives its forest, in steps of `BLOCKS`: [N, FEATURES]."""
    maps = (fast_hog(level[..., 0]) for level in pyramid(grey_windows).values())
    return np.hstack([blocks.transpose(0, 3, 1, 2).reshape(len(blocks), -1) for blocks in maps])


def _players(datasets: Sequence[Dataset], random: Any) -> tuple[list[Player], list[Player]]:
    """Those to train on, in random order, and those to validate on."""
    first, held_out = datasets[0].hold_out()
    groups = [first, *datasets[1:]]
    most = MAX_PLAYERS // len(groups)
    players = [p for group in groups for p in players_of(group, upright=True, most=most)]
    validation = players_of(held_out, upright=True)
    if len(players) < LEAST_PLAYERS or not validation:
        raise Refused(
            f"The data has {len(players)} upright people to train on and {len(validation)} to "
            "validate on, with shoulders, hips, knees and ankles labelled.",
            f"Give at least {LEAST_PLAYERS} and 1. A thousand or more give a useful model.",
        )
    return [players[i] for i in random.permutation(len(players))], validation


def _samples(
    players: Sequence[Player], drawn: Iterable[Player], count: int, random: Any
) -> tuple[Array, Array]:
    """Features [FEATURES, N] and joints [N, 4, 2], from each scale and its mirror image."""
    cast = chain(
        ((player, FILLS) for player in players),
        ((player, random.choice(FILLS, DRAWN_FILLS)) for player in drawn),
    )
    size = 2 * (len(players) * len(FILLS) + count * DRAWN_FILLS)
    features = np.empty((FEATURES, size), np.uint8)
    points: list[Array] = []
    for player, fills in tqdm(cast, "windows", len(players) + count, disable=None):
        views = [
            View.drawn(fill, random.normal(0, MISALIGNMENT, 2), mirrored, random)
            for fill in fills
            for mirrored in (False, True)
        ]
        pictures = np.stack([varied(player.window(view), random) for view in views])
        features[:, len(points) : len(points) + len(views)] = features_of(pictures).T
        points += [player.joints(view) for view in views]
    return features, np.stack(points)


def _calibrate(model: LabelGrid, players: Sequence[Player], random: Any) -> None:
    """Only the scores need it. The widths leave them more room than these players fill."""
    views = [View(ANKLE_FILL, tuple(random.normal(0, 8, 2))) for _ in players]
    regions = np.stack([grey(p.window(v, REGION)) for p, v in zip(players, views, strict=True)])
    levels = pyramid(windows(players, views)[0]).values()
    batch = [regions[..., None].repeat(REGION_SCALES, axis=3), *levels]
    graph = lower(import_onnx(export(model, *model.input_shapes)), None)
    model.onnx_metadata[CALIBRATION_KEY] = calibrate.to_json(calibrate.calibrate(graph, [batch]))
    model.onnx_metadata[WIDTHS_KEY] = Widths(activations={EVERY_LAYER: SCORE_BITS}).to_json()
