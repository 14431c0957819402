"""From a bundle to its bitstream, with AMD's tools."""

from __future__ import annotations

from pathlib import Path

from posefab.boards.build_folder import SCRIPT
from posefab.boards.build_record import BuildRecord, read_record, with_figures
from posefab.boards.build_run import run_script
from posefab.flow.report import write_report
from posefab.runtime.bundle import open_bundle
from posefab.runtime.inventory import BUILD_RECORD
from posefab.runtime.scratch import whole_file


def build(bundle: str | Path, *, force: bool = False) -> BuildRecord:
    """Build posefab.bit, posefab.hwh and build.json into a bundle, and return the vendor figures.

    What is in project/ and build/ now is built, hand edits included, and the bitstream is tied to
    exactly that. Steps whose inputs are unchanged are skipped, and a bitstream that is up to date
    needs no tools. Progress goes to standard error, logs to build/logs/, reports to build/reports/.

    Raises `Refused` if a tool is missing, or if the bundle holds a bitstream of another design and
    `force` is not set. Raises `Failed`, with the tool's own error, if a step fails or timing is not
    met; any earlier bitstream is then left as it was.
    """
    opened = open_bundle(bundle)
    run_script(opened.path / "build" / SCRIPT, force=force)
    # The script hashes the design by itself; this is the check that the driver will make.
    opened.bitstream()
    _add_figures(opened.path / BUILD_RECORD)
    write_report(opened)
    return read_record(opened.path / BUILD_RECORD)


def _add_figures(path: Path) -> None:
    text = with_figures(path).encode()
    if text != path.read_bytes():
        with whole_file(path) as staged:
            staged.write_bytes(text)
