"""`posefab sweep`: one model over a grid of boards, widths and frame rates."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from posefab.boards.board import board_names, load_board
from posefab.compile.widths import Widths
from posefab.errors import PosefabError, Refused
from posefab.flow import build as building
from posefab.flow.compile import compile_model
from posefab.flow.evaluate import Evaluation, evaluate
from posefab.flow.models import Framing
from posefab.flow.quantised import quantise_model
from posefab.flow.sweep_results import Point, Sweep, check_folder, write_results
from posefab.model_zoo.datasets import read_dataset
from posefab.model_zoo.names import ZOO
from posefab.runtime.bundle import Bundle

MAX_POINTS = 1000
_CONNECT_SECONDS = 10


def sweep(
    model: str | Path,
    boards: Sequence[str | Path],
    output: str | Path,
    *,
    weight_bits: Sequence[int | None] = (None,),
    activation_bits: Sequence[int | None] = (None,),
    fps: Sequence[float | None] = (None,),
    data: str | Path | None = None,
    split: str = "validation",
    build: bool = False,
    cluster: str | None = None,
    force: bool = False,
    **options: Any,
) -> Sweep:
    """Compile a bundle for each combination, and write sweep.csv and sweep.png beside them.

    A design that does not fit, or does not build, is a row with its reason.

    Args:
        model: As for `compile_model`, which also takes the other `options`.
        boards: Names or .toml files.
        output: The folder for the bundles and the results.
        weight_bits: Widths to try. None stands for the model's own.
        activation_bits: The same for activations.
        fps: Frame rates to reach. None stands for the fastest design.
        data: Labelled poses to score each design on. Without, its error against float is given.
        split: The part of LSP to score on. Settings are not to be chosen on "test".
        build: Also make each bitstream.
        cluster: The address of a Dask scheduler. Its workers must see the same files.
        force: Replace earlier bundles even if that loses bitstreams or edits made by hand.
    """
    folder = Path(output).resolve()
    check_folder(folder)
    points = _grid(boards, weight_bits, activation_bits, fps)
    if data is not None:
        read_dataset(data, split)
    # What would refuse every point is refused now, once.
    framing = Framing(options.get("frame"), options.get("shrink"))
    options.setdefault("max_error", math.inf)  # a ruined design is a point of the plot too
    keys = {"calibration", "input_shape", "preprocessing", "max_error"} & set(options)
    if quantise_model(model, framing, **{key: options[key] for key in keys}).pose is None and data:
        raise Refused(f"{model} gives no poses to score.", "Leave out --data.")
    paths = {"model": _absolute(model), "calibration": _absolute(options.get("calibration"))}
    job = _Job(folder, options | paths | {"force": force}, _absolute(data), split, build)
    run = partial(map, job.run) if cluster is None else partial(_on_cluster, cluster, job.run)
    done = tqdm(run(points), "sweeping", len(points), leave=False, disable=None)
    return write_results(folder, list(done))


def _grid(
    boards: Sequence[str | Path],
    weight_bits: Sequence[int | None],
    activation_bits: Sequence[int | None],
    rates: Sequence[float | None],
) -> list[tuple[str, Point]]:
    """Each point, with its board as it was given."""
    named = {load_board(board).name: str(_absolute(board)) for board in boards}
    if len(named) < len({str(board).lower() for board in boards}):
        raise Refused("Two of the boards have the same name.", "Give each file its own `name`.")
    distinct = dict.fromkeys
    grid = itertools.product(
        named, distinct(weight_bits), distinct(activation_bits), distinct(rates)
    )
    points = [Point(*point) for point in itertools.islice(grid, MAX_POINTS + 1)]
    if not 1 <= len(points) <= MAX_POINTS:
        raise Refused("The grid is empty or too large.", f"Give 1 to {MAX_POINTS:,} combinations.")
    for point in points:
        Widths().overridden(point.weight_bits, point.activation_bits)
    return [(named[point.board], point) for point in points]


def _absolute(name: str | Path | None) -> str | None:
    """A worker has another current folder. Names that are no files stay as they are."""
    if name is None:
        return None
    exists = Path(name).exists() or Path(str(name).rpartition(":")[0]).is_file()
    return str(Path(name).absolute() if exists and not _is_named(name) else name)


def _is_named(name: str | Path) -> bool:
    return str(name) in ZOO or str(name).lower() in board_names()


@dataclass(frozen=True)
class _Job:
    folder: Path
    options: dict[str, Any]
    data: str | None
    split: str
    build: bool

    def run(self, task: tuple[str, Point]) -> Point:
        board, point = task
        try:
            bundle = compile_model(
                board=board,
                output=self.folder / point.name,
                weight_bits=point.weight_bits,
                activation_bits=point.activation_bits,
                fps=point.target_fps,
                **self.options,
            )
            point = self._scored(point, bundle)
            if self.build:
                building.build(bundle.path, force=self.options["force"])
            return replace(point, built=self.build)
        except PosefabError as error:
            return replace(point, problem=str(error))

    def _scored(self, point: Point, bundle: Bundle) -> Point:
        plan = bundle.plan()
        used = {name: plan["resources"][name] for name in ("lut", "bram18", "uram", "dsp")}
        scores = evaluate(bundle, self.data, split=self.split) if self.data else None
        pck = scores.pck if isinstance(scores, Evaluation) else None
        return replace(point, fps=plan["fps"], error=plan["error"], pck=pck, **used)


def _on_cluster(
    address: str, run: Callable[[tuple[str, Point]], Point], tasks: Sequence[tuple[str, Point]]
) -> Iterator[Point]:
    import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise Refused(
            f"No Dask scheduler answers at {address}: {error}.",
            "Start one, or leave out --cluster.",
        ) from None
    with client:
        for future in client.map(partial(_alone, run), tasks, pure=False):
            yield future.result()


_ONE_AT_A_TIME = threading.Lock()


def _alone(run: Callable[[tuple[str, Point]], Point], task: tuple[str, Point]) -> Point:
    """PyTorch's exporter and hls4ml keep global state, so a worker's threads take turns."""
    with _ONE_AT_A_TIME:
        return run(task)
