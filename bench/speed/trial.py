"""What the rows share: a clock, a scratch folder, commands and the peers' environments."""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

from posefab.bench import peers
from posefab.bench.targets import Figure
from posefab.errors import Failed, Refused
from posefab.flow import cli

T = TypeVar("T")
ENOUGH_SECONDS, MOST_REPEATS = 0.25, 200
POSEFAB = (sys.executable, "-m", "posefab")


class Measurement(NamedTuple):
    figure: Figure
    detail: str


class Done(NamedTuple):
    seconds: float
    output: str
    megabytes: float = 0  # the most that a process held


@dataclass(frozen=True)
class Trial:
    folder: Path
    peers: Path
    install: bool = False
    processor_time: bool = False
    small: bool = False

    def sizes(self, *sizes: T) -> Sequence[T]:
        return sizes[:1] if self.small else sizes

    def now(self) -> float:
        if not self.processor_time:
            return time.perf_counter()
        return time.process_time() + os.times().children_user + os.times().children_system

    def once(self, work: Callable[[], T]) -> tuple[float, T]:
        start, result = self.now(), work()
        return self.now() - start, result

    def repeated(self, work: Callable[[], T]) -> tuple[float, T]:
        """The median of a few runs, or of many quick ones, after one to warm up."""
        result, runs = work(), list[float]()
        while len(runs) < MOST_REPEATS and sum(runs) < ENOUGH_SECONDS:
            seconds, result = self.once(work)
            runs.append(seconds)
        return median(runs), result

    def process(self, *command: object) -> Done:
        """A whole process, start-up and children included."""
        words = [sys.executable, "-S", str(Path(__file__).with_name("stopwatch.py"))]
        done = subprocess.run([*words, *map(str, command)], capture_output=True, text=True)
        expect(not done.returncode, f"{' '.join(map(str, command))} failed: {done.stderr[-500:]}")
        output, _, last = done.stdout.rstrip().rpartition("\n")
        clock, processor, megabytes = map(float, last.split())
        return Done(processor if self.processor_time else clock, output, megabytes)

    def command(self, *arguments: object) -> Done:
        return self.process(*POSEFAB, *arguments, "--json")

    def call(self, *arguments: object) -> Done:
        """A command's Python function, in this process."""
        with redirect_stdout(io.StringIO()) as output:
            seconds, status = self.once(lambda: cli.main([*map(str, arguments), "--json"]))
        if status == 2:
            refusal = json.loads(output.getvalue())
            raise Refused(refusal["error"], refusal["remedy"])
        expect(not status, f"posefab {' '.join(map(str, arguments))} failed: {output.getvalue()}")
        return Done(seconds, output.getvalue())

    def peer(self, name: str) -> tuple[Path, Path]:
        """The Python of a peer's environment, and the script to give it."""
        return peers.python(name, self.peers, self.install), peers.script(name)

    def bundle(self, model: object, backend: str = "hls", *options: object) -> Path:
        """Compiled once for all rows."""
        path = self.bundle_path(model, backend)
        if not path.exists():
            self.call(
                "compile", model, "--board", "zcu104", "--backend", backend, "-o", path, *options
            )
        return path

    def bundle_path(self, model: object, backend: str) -> Path:
        return self.folder / f"{Path(str(model)).stem}-{backend}"


def expect(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Failed(f"{otherwise.strip().rstrip('.')}.", "Its time does not count.")


def faster(work: str, ours: float, others: dict[str, float], least: float = 0) -> Measurement:
    """How many times faster posefab is than the fastest of the others."""
    ratio = min(others.values()) / ours
    figure = Figure(f"{work}, times faster", ratio, "measured", least or -float("inf"))
    return Measurement(figure, durations({"posefab": ours} | others))


def durations(times: dict[str, float]) -> str:
    return ", ".join(f"{name} {_duration(seconds)}" for name, seconds in times.items())


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"
