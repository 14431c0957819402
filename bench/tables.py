"""What learned tables gain and cost in pose-edge, beside parabolas that train for as long."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from posefab.bench.targets import Figure, report
from posefab.flow.compile import compile_model
from posefab.flow.evaluate import Evaluation, evaluate
from posefab.flow.train import train
from posefab.model_zoo import tables
from posefab.model_zoo.datasets import public_data, read_dataset
from posefab.model_zoo.models import load_zoo_model
from posefab.model_zoo.people import list_pictures
from posefab.model_zoo.pose_edge import PoseEdge


def with_parabolas(start: str, path: Path) -> None:
    data, model = public_data(), cast(PoseEdge, load_zoo_model(start))
    datasets = [read_dataset(data / name, "train") for name in ("lsp", "lspet")]
    tables.fit_kernels(datasets, list_pictures(data / "negatives"), path, tables.Recipe(), model)


def with_tables(start: str, path: Path) -> None:
    train(path, start=start, tables=True)


def gains(path: Path, splits: list[str]) -> Iterator[Figure]:
    for split in splits:
        scored = cast(Evaluation, evaluate(path, split=split))
        yield Figure(f"PCK@0.2 in integers on LSP's {split} pictures, %", scored.pck, "measured")


def costs(path: Path, backend: str) -> Iterator[Figure]:
    bundle = path.with_name(f"{path.stem}-{backend}")
    plan = compile_model(path, "pynq-z2", bundle, backend=backend).plan()
    tree = next(layer for layer in plan["layers"] if layer["operator"] == "Tree")
    for name, part in (("design", plan), ("tree", tree)):
        found = {"cycles": max(part["cycles"], part.get("stall", 0)), **part["resources"]}
        for key in ("cycles", "lut", "bram18", "dsp"):
            yield Figure(f"{backend} {name}: {key}", found[key], "estimated")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the checkpoints, for a second run")
    parser.add_argument("--start", default="pose-edge", help="a zoo name or a checkpoint")
    parser.add_argument("--test", action="store_true", help="also score on LSP's test half")
    options = parser.parse_args()
    for fit in (with_parabolas, with_tables):
        path = options.folder / f"{fit.__name__}.safetensors"
        if not path.exists():
            fit(options.start, path)
        figures = [*gains(path, ["validation", "test"][: 1 + options.test])]
        figures += [*costs(path, "hls"), *costs(path, "rtl")]
        report(fit.__name__, figures)


if __name__ == "__main__":
    main()
