"""The result of `posefab strokes`, as a table, CSV, JSON and a page."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from posefab.errors import Refused
from posefab.flow.stroke_page import page
from posefab.flow.stroke_pictures import Album
from posefab.flow.summaries import table
from posefab.runtime.kinematics.figures import Figures
from posefab.runtime.kinematics.follower import Network
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.scratch import check_writable, whole_file
from posefab.runtime.writers import check_distinct, check_not_folder

ENDINGS = (".html", ".csv", ".json")
OUR_STARTS = {".csv": b"cycle,start_s,", ".json": b'{\n "cycles_per_minute"'}
CYCLES_SHOWN = 12
REFERENCE = {"cpu": "the integer reference on the CPU", "cuda": "the integer reference on the GPU"}


@dataclass(frozen=True)
class Strokes(Figures):
    """The figures, and what they came from. `found` is the frames that show an athlete."""

    source: str = ""
    model: str = ""
    device: str = ""
    frames: int = 0
    found: int = 0
    outputs: tuple[str, ...] = ()

    @property
    def origin(self) -> str:
        return (
            f"Ran {self.model} on {REFERENCE.get(self.device, self.device)}: an athlete in "
            f"{self.found:,} of {self.frames:,} frames."
        )

    def __str__(self) -> str:
        written = [f"Wrote {', '.join(self.outputs)}."] if self.outputs else []
        closing = "\n".join([*self.notes, self.origin, *written])
        if self.cycles_per_minute is None:
            return f"{headline(self)}\n{closing}"
        tables = _cycle_table(self), _interval_table(self), table(rows(self), right=(1,))
        return "\n\n".join(filter(None, (*tables, closing)))


def rows(figures: Figures) -> list[tuple[str, str, str]]:
    """The figures that are known: each with its name and unit."""
    every = [
        ("stroke rate", figures.cycles_per_minute, ".1f", "cycles a minute"),
        ("counted", figures.cycles_counted, ".1f", f"cycles in {figures.seconds_counted:.1f} s"),
        ("kick rate", figures.kicks_per_minute, ".0f", "kicks a minute"),
        ("kick", figures.kicks_per_cycle, ".1f", "kicks a cycle"),
        ("stroke length", figures.stroke_length_m, ".2f", "m a cycle"),
        ("symmetry", figures.symmetry, ".0%", "shorter half over longer"),
        ("left to right", figures.left_to_right, ".1%", "of a cycle"),
    ]
    return [(name, format(value, form), unit) for name, value, form, unit in every if value]


def headline(figures: Figures) -> str:
    if figures.cycles_per_minute is None:
        return f"No reliable cycle. {figures.reason}"
    return "; ".join(f"{name} {value} {unit}" for name, value, unit in rows(figures)[:5])


def check_outputs(paths: Sequence[Path], inputs: Iterable[Path]) -> None:
    check_distinct(paths, inputs)
    for path in paths:
        if path.suffix.lower() not in ENDINGS:
            raise Refused(f"{path} has no known ending.", f"Use one of {', '.join(ENDINGS)}.")
        check_not_folder(path)
        check_writable(path)
        _check_ours(path)


def _check_ours(path: Path) -> None:
    """Key frames and joint labels, which take hours to make, have these endings too."""
    if path.is_file() and (start := OUR_STARTS.get(path.suffix.lower())):
        with path.open("rb") as file:
            if file.read(len(start)) not in (start, b""):
                raise Refused(
                    f"{path} exists, and posefab strokes did not write it.",
                    "Choose another name, or delete that file.",
                )


def write_outputs(result: Strokes, motion: Motion, network: Network, album: Album) -> None:
    writers = {
        ".html": lambda: page(result, rows(result), motion, network, album),
        ".csv": lambda: _csv(result),
        ".json": lambda: f"{json.dumps(asdict(result), indent=1, allow_nan=False)}\n",
    }
    for path in map(Path, result.outputs):
        with whole_file(path) as staged:
            staged.write_bytes(writers[path.suffix.lower()]().encode(errors="replace"))


def _csv(figures: Figures) -> str:
    """A key pose's name comes after "time_of_", so that no spreadsheet takes it for a formula."""
    columns = ["start_s", "seconds", "cycles_per_minute", "kicks_per_minute", "stroke_length_m"]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["cycle", *columns, *(f"time_of_{name}" for name in figures.key_frames)])
    for number, cycle in enumerate(figures.cycles, 1):
        values = [
            *(getattr(cycle, c) for c in columns),
            *map(cycle.key_poses.get, figures.key_frames),
        ]
        writer.writerow([number, *(_cell(value, ".3f") for value in values)])
    return text.getvalue()


def _cycle_table(figures: Figures) -> str:
    """Of a long video, cycles at even steps."""
    step = 1 + (len(figures.cycles) - 1) // CYCLES_SHOWN
    lines = [("cycle", "start, s", "cycles/min", "kicks/min", "length, m")]
    for number, cycle in list(enumerate(figures.cycles, 1))[:: max(step, 1)]:
        rates = f"{cycle.cycles_per_minute:.1f}", _cell(cycle.kicks_per_minute, ".0f")
        lines.append((str(number), f"{cycle.start_s:.2f}", *rates, _cell(cycle.stroke_length_m)))
    known = [column for column in zip(*lines, strict=True) if any(column[1:])]
    return table(list(zip(*known, strict=True)), right=range(5))


def _interval_table(figures: Figures) -> str:
    lines = [
        (i.start, i.end, f"{i.seconds:.3f}", f"{i.deviation_s:.3f}", f"{i.share:.0%}")
        for i in figures.intervals
    ]
    header = "from", "to", "mean, s", "deviation", "of a cycle"
    return table([header, *lines], right=(2, 3, 4)) if lines else ""


def _cell(value: float | None, form: str = ".2f") -> str:
    return "" if value is None else format(value, form)
