"""Each command on a small and a large input: as a whole process, and as a call from Python."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

from posefab.bench.speed.networks import SMALL, write_cnn
from posefab.bench.speed.poses import MODEL, VIDEO, check_poses
from posefab.bench.speed.trial import POSEFAB, Measurement, Trial, durations, expect
from posefab.bench.targets import Figure
from posefab.bench.tracking import SOCCER
from posefab.flow.backends import BACKENDS
from posefab.model_zoo.datasets import public_data
from posefab.model_zoo.models import load_model
from posefab.model_zoo.swimmers import Clip, write_video
from posefab.runtime.sources import open_source

Record = dict[str, Any]
SWIMMER = 1_500_000  # a seed that no model was trained on
WALKERS = ((499, 158, 31, 75), (258, 219, 33, 89), (633, 242, 42, 82))  # PETS's first boxes


def _timed(
    trial: Trial, name: str, holds: Callable[[Record], Any], *arguments: object, runs: int = 2
) -> Measurement:
    """With one run, only from Python: start-up is then a small part of a long job."""
    times = {}
    for way, run in [("Python", trial.call), ("command", trial.command)][:runs]:
        done = run(*arguments)
        expect(holds(json.loads(done.output)), f"{name} gave {done.output[:300]}")
        times[way] = done.seconds
    memory = f", {done.megabytes:.0f} MB" if done.megabytes else ""
    return Measurement(Figure(f"{name}, s", done.seconds, "measured"), durations(times) + memory)


def time_help(trial: Trial) -> Iterator[Measurement]:
    done = sorted(trial.process(*POSEFAB, "--help") for _ in range(5))[2]
    expect("compile" in done.output, "The help names no commands")
    yield Measurement(Figure("posefab --help, s", done.seconds, "measured", most=0.2), "")


def time_export(trial: Trial) -> Iterator[Measurement]:
    for shape in trial.sizes((1, 3, 192, 240), (1, 3, 576, 720)):
        options = "--input-shape", ",".join(map(str, shape)), "-o", trial.folder / "model.onnx"
        name = f"export {shape[3]}x{shape[2]}"
        yield _timed(trial, name, partial(_scores_alike, shape), "export", MODEL, *options)


def _scores_alike(shape: tuple[int, ...], record: Record) -> bool:
    pixels = 255 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
    session = onnxruntime.InferenceSession(record["output"])
    (got,) = session.run(None, {session.get_inputs()[0].name: pixels.numpy()})
    return np.allclose(got[0, 0, 0], load_model(MODEL)(pixels)[0, 0, 0].item(), atol=1e-2)


def _models(trial: Trial) -> Iterator[tuple[str, object, str, tuple[object, ...]]]:
    cnn, samples = write_cnn(trial.folder, SMALL)
    for name, model, options in trial.sizes(
        ("a small CNN", cnn, ("--calibration", samples)), (MODEL, MODEL, ())
    ):
        yield from ((f"{name}, {backend}", model, backend, options) for backend in BACKENDS)


def time_compile(trial: Trial) -> Iterator[Measurement]:
    """The row `verify` simulates these very bundles."""
    for name, model, backend, options in _models(trial):
        target = "--board=zcu104", "--backend", backend, "-o", trial.bundle_path(model, backend)
        yield _timed(
            trial, f"compile {name}", _gives_its_vectors(trial), "compile", model, *target, *options
        )


def _gives_its_vectors(trial: Trial) -> Callable[[Record], Any]:
    return lambda record: trial.call("bench", record["bundle"], "--device=cpu", "--frames=4")


def time_verify(trial: Trial) -> Iterator[Measurement]:
    """The first run also builds the simulator, which the second finds in its cache."""
    for name, model, backend, options in _models(trial):
        bundle = trial.bundle(model, backend, *options)
        yield _timed(trial, f"verify {name}", lambda record: record["passed"], "verify", bundle)


def time_run(trial: Trial) -> Iterator[Measurement]:
    bundle, out = trial.bundle(MODEL), trial.folder / "run.jsonl"

    def holds(source: Path, record: Record) -> bool:
        check_poses(bundle, source, out, open_source(source).count or 0)
        return True

    for name in trial.sizes("lsp/images/im0001.jpg", VIDEO, "lsp/images"):
        source, options = public_data() / name, ("-o", out, "--device=cpu", "--threshold=-inf")
        yield _timed(trial, f"run {name}", partial(holds, source), "run", bundle, source, *options)


def time_eval(trial: Trial) -> Iterator[Measurement]:
    def holds(record: Record) -> bool:
        return bool(record["pck"] > 60 and abs(record["pck"] - record["float_pck"]) < 2)

    for split in trial.sizes("validation", "train"):
        yield _timed(
            trial, f"eval LSP {split}", holds, "eval", trial.bundle(MODEL), "--split", split
        )


def time_train(trial: Trial) -> Iterator[Measurement]:
    """From the shipped weights, so that even a short run has an accuracy to check."""
    files = public_data() / "lsp", "-o", trial.folder / "trained.safetensors", "--force"
    for steps, runs in trial.sizes((10, 2), (100, 1)):
        arguments = "train", *files, "--start", MODEL, "--steps", steps
        name = f"train {steps} steps"
        yield _timed(trial, name, lambda r: r["validation"]["pck"] > 60, *arguments, runs=runs)


def time_strokes(trial: Trial) -> Iterator[Measurement]:
    def holds(clip: Clip, record: Record) -> bool:
        return bool(abs(record["cycles_per_minute"] / clip.cycles_per_minute - 1) < 0.05)

    for seconds in trial.sizes(8, 40):
        clip, video = Clip(SWIMMER, seconds=seconds), trial.folder / "swimmer.mp4"
        write_video(clip, video)
        yield _timed(trial, f"strokes, {len(clip)} frames", partial(holds, clip), "strokes", video)


def time_track(trial: Trial) -> Iterator[Measurement]:
    def holds(count: int, record: Record) -> bool:
        seen = sum(player["seen"] for player in record["players"])
        return bool(record["frames"] == count and seen > 0.6 * count * len(record["players"]))

    clips = (VIDEO, WALKERS, 40), ("soccer_fixed/left_camera.mp4", SOCCER[:10], 250)
    for name, boxes, count in trial.sizes(*clips):
        players = [f"--box={','.join(map(str, box))}" for box in boxes]
        options = *players, "--frames", count, "--device=cpu", "-o", trial.folder / "track.jsonl"
        work = f"track {len(boxes)} people, {count} frames"
        yield _timed(trial, work, partial(holds, count), "track", public_data() / name, *options)
