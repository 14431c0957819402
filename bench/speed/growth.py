"""Time and memory at ten times the pixels, the layers, the frames and the calibration set.

Time is of the Python call, so that start-up hides nothing. Memory is a whole process's peak.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from posefab.bench.speed.networks import LAYERS, write_cnn
from posefab.bench.speed.trial import Measurement, Trial, expect
from posefab.bench.targets import Figure

MOST_TIME = 12  # ten, and a margin for the caches and the noise of one run
FLAT = 1.25  # of memory that should not grow at all
# A deep network would otherwise be widened in several rounds, which is a larger job.
WIDTHS = "--weight-bits=12", "--activation-bits=12"
Job = Sequence[object]


def time_growth(trial: Trial) -> Iterator[Measurement]:
    usual, deep = (160, 128), [(16, 2), *[(16, 1)] * 49]
    cases = {
        "pixels": [write_cnn(trial.folder, size, LAYERS, 40) for size in (usual, (512, 400))],
        "layers": [write_cnn(trial.folder, usual, deep[:count], 40) for count in (5, 50)],
        "samples": [write_cnn(trial.folder, usual, LAYERS, count) for count in (100, 1000)],
    }
    for grown, pair in cases.items():
        compiles, runs = [], []
        for model, samples in pair:
            bundle, out = trial.bundle_path(model, "hls"), model.with_suffix(".npz")
            options = "--board=zcu104", "--calibration", samples, *WIDTHS
            compiles.append(("compile", model, *options, "-o", bundle))
            runs.append(("run", bundle, samples, "--device=cpu", "-o", out))
        flat = grown == "samples"
        yield from _ratios(
            trial, f"compile, 10x {'calibration' if flat else grown}", compiles, flat
        )
        yield from _ratios(trial, f"run, 10x {'frames' if flat else grown}", runs, flat)


def _ratios(trial: Trial, name: str, jobs: Sequence[Job], flat: bool) -> Iterator[Measurement]:
    processes = [trial.command(*job) for job in jobs]
    trial.call(*jobs[0])  # to warm up
    calls = [trial.call(*job) for job in jobs]
    for process, call in zip(processes, calls, strict=True):
        expect(json.loads(process.output) == json.loads(call.output), f"Two runs of {name} differ")
    for what, (small, large), unit, most in [
        ("time", [call.seconds for call in calls], "s", MOST_TIME),
        ("memory", [process.megabytes for process in processes], "MB", FLAT if flat else 10),
    ]:
        figure = Figure(f"{name}, times the {what}", large / small, "measured", most=most)
        yield Measurement(figure, f"{small:.3g} to {large:.4g} {unit}")
