"""The rows of docs/speed.md. A row is a function from a `Trial` to its measurements."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module

from posefab.bench.speed.trial import Measurement, Trial
from posefab.compile.tuned.threads import thread_count
from posefab.errors import Failed, Refused
from posefab.flow.summaries import table
from posefab.runtime.host import processor

_MODULES = {
    "edges": ("edge", "dense"),
    "networks": ("cnn", "project"),
    "poses": ("pose", "video"),
    "features": ("help", "export", "compile", "verify", "run", "eval", "train", "strokes", "track"),
    "growth": ("growth",),
    "gpu": ("gpu",),
}
ROWS = {row: module for module, rows in _MODULES.items() for row in rows}


@dataclass
class Report:
    method: str
    measurements: list[Measurement] = field(default_factory=list)
    wrong: dict[str, str] = field(default_factory=dict)  # by row
    not_run: dict[str, str] = field(default_factory=dict)

    @property
    def status(self) -> int:
        failed = self.wrong or not all(each.figure.met for each in self.measurements)
        return 1 if failed else 2 if self.not_run else 0

    def record(self) -> dict[str, object]:
        figures = [
            {"name": f.name, "value": f.value, "evidence": f.evidence, "met": f.met, "detail": text}
            for f, text in self.measurements
        ]
        return vars(self) | {"measurements": figures}

    def __str__(self) -> str:
        lines = [table([(*figure.row, text) for figure, text in self.measurements], right=[1])]
        lines += [f"WRONG, {row}: {cause}" for row, cause in self.wrong.items()]
        lines += [f"Not run, {row}: {cause}" for row, cause in self.not_run.items()]
        return "\n".join([*lines, self.method])


def run_rows(rows: Sequence[str], trial: Trial) -> Report:
    clock = "processor time" if trial.processor_time else "the clock"
    report = Report(f"By {clock}, with {thread_count()} thread(s) on {processor()}.")
    for row in rows:
        try:
            module = import_module(f"{__name__}.{ROWS[row]}")
            for measurement in getattr(module, f"time_{row}")(trial):
                report.measurements.append(measurement)
                print(*measurement.figure.row[:2], measurement.detail, sep="; ", file=sys.stderr)
        except Failed as error:
            report.wrong[row] = str(error)
        except Refused as error:
            report.not_run[row] = str(error)
        except ModuleNotFoundError as error:
            report.not_run[row] = f"{error.name} is missing. Install posefab's bench extra."
    return report
