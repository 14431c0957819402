"""Compiling a project's C++ into a simulator, once for each version of its sources."""

from __future__ import annotations

import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

from posefab.compile.child import cached
from posefab.errors import Failed, Refused
from posefab.hls.dataflow import concurrent

_HARNESS = Path(__file__).with_name("simulation")
_SOURCES = ("network.cpp", "posefab_core.cpp")
# Fortified builds refuse the jumps between the processes' stacks.
_FLAGS = ("-std=c++17", "-O2", "-w", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-fmax-errors=3")


def compile_simulator(project: Path) -> Path:
    """The executable. It loads the weights when it starts, from the folder that it runs in."""
    firmware = project.resolve() / "firmware"
    for name in _SOURCES:
        if not (firmware / name).is_file():
            raise Refused(f"{firmware / name} is missing.", "Compile the bundle again.")
    flags = (*_FLAGS, '-DWEIGHTS_DIR="."')
    return cached("hls", _digest(firmware, flags), lambda work: _compile(firmware, flags, work))


def _digest(firmware: Path, flags: tuple[str, ...]) -> str:
    digest = hashlib.sha256(
        repr(flags).encode() + Path(__file__).with_name("dataflow.py").read_bytes()
    )
    for folder in (firmware, _HARNESS):
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.suffix not in (".txt", ".so"):
                digest.update(f"{path.relative_to(folder)}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def _compile(firmware: Path, flags: tuple[str, ...], scratch: Path) -> Path:
    compiler = shutil.which("g++")
    if compiler is None:
        raise Refused("C simulation needs g++, which is not on PATH.", "Install it.")
    print("Compiling the C simulation...", file=sys.stderr, flush=True)
    for name in _SOURCES:
        source = (firmware / name).read_text("utf-8-sig", "replace")
        (scratch / name).write_text(f'#line 1 "firmware/{name}"\n{concurrent(source)}', "utf-8")
    folders = (scratch, _HARNESS, firmware, firmware / "ap_types")
    includes = [part for folder in folders for part in ("-I", str(folder))]
    command = [compiler, *flags, *includes, str(_HARNESS / "main.cpp"), "-o", str(scratch / "run")]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        errors = re.findall(r"^.*(?:error|undefined reference).*$", done.stderr, re.M)
        shown = "\n".join(line[:300] for line in errors[:3]) or done.stderr[-600:]
        raise Failed(
            f"The C++ in {firmware} does not compile:\n{shown}\n",
            "Correct it, or compile the bundle again.",
        )
    return scratch / "run"
