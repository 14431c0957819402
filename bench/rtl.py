"""Full frames in Verilator and whole designs in Yosys, beside the planner's estimates.

python -m posefab.bench.rtl pose-edge label-grid yardstick yardstick-kv260 planner
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from torch import nn

from posefab.bench import rtl_networks, rtl_team
from posefab.bench.targets import Figure, report
from posefab.compile.graph_file import load_graph
from posefab.compile.ops.conv import Conv
from posefab.flow.compile import compile_model
from posefab.flow.synthesis import Synthesised, synthesise
from posefab.flow.timing import bench
from posefab.flow.verify import verify
from posefab.runtime.bundle import Bundle

# The planner was tuned on networks with seeds below 200.
UNSEEN_SEEDS = range(200, 210)


def pose_edge(folder: Path) -> Iterator[Figure]:
    bundle = compile_model("pose-edge", "pynq-z2", folder / "B", backend="rtl", frame=(720, 576))
    yield from _timing(bundle, 1_000_000)
    counted = synthesise(bundle)
    yield Figure("LUT", counted.resources.lut, "synthesised", most=40_000)
    yield Figure("FF", counted.resources.ff, "synthesised")
    yield Figure("BRAM36", counted.resources.bram18 / 2, "synthesised", most=125)
    yield Figure("DSP", counted.resources.dsp, "synthesised", most=220)
    yield Figure("logic delay, ns", counted.delay_ns, "synthesised", most=5.5)


def label_grid(folder: Path) -> Iterator[Figure]:
    bundle = compile_model("label-grid", "pynq-z2", folder / "B", backend="rtl")
    failed = sum(not check.passed for check in verify(bundle).checks)
    yield Figure("failed checks of verify", failed, "simulated", most=0)
    yield from rtl_team.fabric(bundle)
    yield from rtl_team.host(bundle)
    counted = synthesise(bundle)
    yield from _cells(counted)
    yield Figure("logic delay, ns", counted.delay_ns, "synthesised", most=5.5)


def _cells(counted: Synthesised) -> Iterator[Figure]:
    for name in ("lut", "ff", "bram18", "dsp"):
        used, room = (getattr(part, name) for part in (counted.resources, counted.room))
        yield Figure(name.upper(), used, "synthesised", most=room)
        yield Figure(name.upper(), getattr(counted.estimated, name), "estimated")


def yardstick(folder: Path) -> Iterator[Figure]:
    yield from _yardstick(folder, "pynq-z2", 800_000, 1.7)


def yardstick_kv260(folder: Path) -> Iterator[Figure]:
    yield from _yardstick(folder, "kv260", 168_000, -np.inf)


def _yardstick(folder: Path, board: str, most_cycles: int, least_rate: float) -> Iterator[Figure]:
    network, shape = rtl_networks.yardstick(), rtl_networks.YARDSTICK_INPUT
    bundle = _compiled(network, shape, folder, board, weight_bits=8, activation_bits=8)
    nodes = load_graph(bundle.path).nodes
    products = sum(n.op.weights.size * n.shape.pixels for n in nodes if isinstance(n.op, Conv))
    yield Figure("M multiply-accumulates", products / 1e6, "counted")
    yield from (timing := _timing(bundle, most_cycles))
    counted = synthesise(bundle)
    yield from _cells(counted)
    yield Figure("logic delay, ns", counted.delay_ns, "synthesised")
    rate = products / timing[0].value / counted.resources.dsp
    yield Figure("products a cycle for each DSP", rate, "simulated", least=least_rate)


def planner(folder: Path) -> Iterator[Figure]:
    """By how much the plan exceeds what the tools find, at worst, on networks that it never saw."""
    limits, rows = {"cycles": 5, "dsp": 0, "bram18": 10, "lut": 20}, []
    for seed in UNSEEN_SEEDS:
        bundle = assorted_bundle(seed, folder)
        counted = synthesise(bundle)
        estimated = {**vars(counted.estimated), "cycles": bundle.plan()["cycles"]}
        found = {**vars(counted.resources), "cycles": bench(bundle, "virtual").cycles}
        rows.append({name: (estimated[name], found[name]) for name in limits})
        print(f"seed {seed}: (estimated, found) {rows[-1]}, {counted.delay_ns} ns", flush=True)
    for name, limit in limits.items():
        errors = [100 * (row[name][0] - row[name][1]) / max(1, row[name][1]) for row in rows]
        evidence = "simulated" if name == "cycles" else "synthesised"
        yield Figure(f"worst error in {name}, %", max(errors, key=abs), evidence, -limit, limit)


def assorted_bundle(seed: int, folder: Path) -> Bundle:
    """The smallest design that takes a given number of cycles for each pixel of its input."""
    (network, shape), rng = rtl_networks.assorted(seed), random.Random(seed)
    fps = 1e8 / (shape[2] * shape[3] * rng.choice((16, 32, 64)))
    bits = {
        "weight_bits": rng.choice((4, 6, 8, 8, 12)),
        "activation_bits": rng.choice((6, 8, 8, 10)),
    }
    return _compiled(network, shape, folder / str(seed), "pynq-z2", fps=fps, **bits)


def _compiled(
    network: nn.Module, shape: tuple[int, ...], folder: Path, board: str, **options: Any
) -> Bundle:
    folder.mkdir(exist_ok=True)
    np.save(
        samples := folder / "samples.npy",
        np.random.default_rng(0).random((2, *shape[1:]), np.float32),
    )
    return compile_model(
        network,
        board,
        folder / "B",
        backend="rtl",
        calibration=samples,
        input_shape=shape,
        max_error=np.inf,  # nothing was trained
        **options,
    )


def _timing(bundle: Bundle, most_cycles: int) -> list[Figure]:
    timed = bench(bundle, "virtual")
    return [
        Figure("cycles a frame", timed.cycles or 0, "simulated", most=most_cycles),
        Figure("cycles a frame", bundle.plan()["cycles"], "estimated"),
        Figure(f"frames a second at an assumed {timed.clock_mhz:g} MHz", timed.fps, "simulated"),
        Figure("latency, cycles", timed.latency_cycles or 0, "simulated"),
    ]


CASES: dict[str, Callable[[Path], Iterator[Figure]]] = {
    case.__name__.replace("_", "-"): case
    for case in (pose_edge, label_grid, yardstick, yardstick_kv260, planner)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    met = True
    for name in parser.parse_args().cases:
        with TemporaryDirectory() as folder:
            met &= report(name, CASES[name](Path(folder)))
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
