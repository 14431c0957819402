"""`posefab bench --compare`: benchmarks side by side, as a table and a plot."""

from __future__ import annotations

import codecs
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from posefab.errors import Refused
from posefab.flow.summaries import table
from posefab.flow.timing import FORMAT, VERSION
from posefab.runtime.scratch import whole_file

STAGES = ("capture", "dma", "fabric", "decoding")
PLOT_ENDINGS = (".png", ".svg", ".pdf")
MAX_FILE_BYTES = 1 << 20
REMEDY = "Name files that `posefab bench -o FILE.json` wrote."


@dataclass(frozen=True)
class Entry:
    """One benchmark. Of its power sensors, the one that reads most stands for it."""

    name: str
    device: str
    hardware: str
    clock_mhz: float | None
    evidence: str
    fps: float
    p50_ms: float | None
    p99_ms: float | None
    split_ms: dict[str, float]
    sensor: str | None
    watts: float | None
    millijoules: float | None
    bundle_hash: str


@dataclass(frozen=True)
class Comparison:
    entries: list[Entry]
    plot: str | None

    def __str__(self) -> str:
        times = (f"{name} ms" for name in ("p50", "p99", *STAGES))
        titles = ("file", "device", "hardware", "MHz", "fps", "evidence", *times)
        rows = [(*titles, "W", "mJ", "sensor", "bundle"), *map(_row, self.entries)]
        used = [n for n, column in enumerate(zip(*rows, strict=True)) if any(column[1:])]
        numbers = [at for at, n in enumerate(used) if n in (3, 4, *range(6, 14))]
        lines = [table([[row[n] for n in used] for row in rows], right=numbers)]
        if len({entry.bundle_hash for entry in self.entries}) > 1:
            lines.append("These are not all of the same bundle.")
        return "\n".join([*lines, f"Wrote {self.plot}."] if self.plot else lines)


def compare(files: Sequence[str | Path], output: str | Path | None = None) -> Comparison:
    """Read the JSON files of several benchmarks, and plot them to `output` if it is given."""
    if output is not None and Path(output).suffix.lower() not in PLOT_ENDINGS:
        raise Refused(f"{output} does not end like a plot.", f"Use {', '.join(PLOT_ENDINGS)}.")
    entries = [_read(Path(file)) for file in files]
    if output is not None:
        from posefab.flow.compare_plot import plot  # the table needs no matplotlib

        with whole_file(Path(output)) as staged:
            plot(entries).savefig(staged)
    return Comparison(entries, None if output is None else str(output))


def _read(path: Path) -> Entry:
    try:
        with path.open("rb") as file:
            record = json.loads(file.read(MAX_FILE_BYTES).removeprefix(codecs.BOM_UTF8))
        if record["format"] != FORMAT:
            raise ValueError
        if record["version"] > VERSION:
            raise Refused(
                f"{path} has benchmark format {record['version']}, "
                f"and this posefab reads formats up to {VERSION}.",
                "Upgrade posefab.",
            )
        return _entry(str(path), record)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.", REMEDY) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Refused(f"{path} is cut short or is not a benchmark.", REMEDY) from None


def _entry(name: str, record: dict[str, Any]) -> Entry:
    latency, split, power = (record[key] or {} for key in ("latency_ms", "split_ms", "power"))
    sensor = max(power, key=lambda key: power[key]["watts"], default=None)
    reading = power.get(sensor, {})
    return Entry(
        name=name,
        device=str(record["device"]),
        hardware=str(record["host" if record["device"] in ("cpu", "cuda") else "board"]),
        clock_mhz=_optional(record["clock_mhz"]),
        evidence=str(record["evidence"]),
        fps=_number(record["fps"]),
        p50_ms=_optional(latency.get("p50")),
        p99_ms=_optional(latency.get("p99")),
        split_ms={stage: _number(split[stage]) for stage in STAGES if split.get(stage) is not None},
        sensor=sensor,
        watts=_optional(reading.get("watts")),
        millijoules=_optional(reading.get("millijoules")),
        bundle_hash=str(record["bundle_hash"]),
    )


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError
    return float(value)


def _optional(value: Any) -> float | None:
    return None if value is None else _number(value)


def _row(entry: Entry) -> tuple[str, ...]:
    stages = (entry.split_ms.get(stage) for stage in STAGES)
    figures = (entry.p50_ms, entry.p99_ms, *stages, entry.watts, entry.millijoules)
    return (
        entry.name,
        entry.device,
        entry.hardware,
        f"{entry.clock_mhz:.0f}" if entry.clock_mhz else "",
        f"{entry.fps:,.1f}",
        entry.evidence,
        *("" if figure is None else f"{figure:,.2f}" for figure in figures),
        entry.sensor or "",
        entry.bundle_hash[:8],
    )
