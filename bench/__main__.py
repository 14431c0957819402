"""Times posefab beside its peers, with equal threads, and checks every result that it times.

    python -m posefab.bench [ROW ...]           all rows of docs/speed.md, or those named
    python -m posefab.bench MODULE [OPTIONS]    any other benchmark of this package

Exit status: 0 if every target is met, 1 if one is missed or a result is wrong, and 2 if a row
could not run.
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from posefab.bench.speed import ROWS, run_rows
from posefab.bench.speed.trial import Trial
from posefab.errors import PosefabError


def modules() -> list[str]:
    """The other benchmarks: the modules here that can be run."""
    sources = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return [path.stem for path in sources if '"__main__"' in path.read_text("utf-8")]


def main(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] in modules():
        return _run_module(arguments[0], arguments[1:])
    given = _parse(arguments)
    _limit_threads(given.threads, pin=not given.processor_time)
    with TemporaryDirectory() as folder:
        trial = Trial(Path(folder), given.peers, given.install, given.processor_time, given.small)
        report = run_rows(given.rows or list(ROWS), trial)
    print(json.dumps(report.record()) if given.json else report)
    return report.status


def _run_module(name: str, arguments: Sequence[str]) -> int:
    sys.argv[1:] = arguments
    try:
        runpy.run_module(f"posefab.bench.{name}", run_name="__main__", alter_sys=True)
    except PosefabError as error:
        print(f"posefab: {error}", file=sys.stderr)
        return error.status
    return 0


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m posefab.bench",
        description=__doc__,
        epilog=f"Modules: {', '.join(modules())}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    add("--threads", type=int, default=1, help="for posefab and its peers alike (default 1)")
    add("--processor-time", action="store_true", help="and not the clock's: for a busy machine")
    add("--small", action="store_true", help="only the small inputs")
    add("--peers", type=Path, default=Path(".peers"), help="the folder of their environments")
    add("--install", action="store_true", help="make those that are missing, with pip")
    add("--json", action="store_true")
    given = parser.parse_args(arguments)
    if unknown := [name for name in given.rows if name not in ROWS]:
        parser.error(f"there is no row named {unknown[0]!r}; choose from {', '.join(ROWS)}")
    if given.threads < 1:
        parser.error("--threads must be at least 1")
    return given


def _limit_threads(count: int, pin: bool) -> None:
    """Some peers have no setting, so by the clock all get only so many cores."""
    for name in ("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "OPENCV_FFMPEG_THREADS"):
        os.environ[name] = str(count)
    if pin and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-count:])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
