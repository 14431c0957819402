"""Counting a project's cells, and its longest path through logic, with Yosys."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from posefab.boards.board import Resources
from posefab.rtl import tools
from posefab.rtl.index import read_index

_SYNTHESISE = "synth_xilinx -family xc7 -noiopad -noclkbuf"
_ULTRA = "posefab_uram"  # the 7 series has none, so its instances are only counted
# Each layer is mapped on its own, which gives its share. One run for all takes many gigabytes.
_BATCH = f"""\
read_verilog {{files}}
blackbox {_ULTRA}*
read_verilog -lib -specify +/xilinx/cells_sim.v
hierarchy -check
{_SYNTHESISE} -run prepare:
flatten
select {{modules}}
write_rtlil -selected {{netlist}}
"""
_WHOLE = f"""\
{{outlines}}
read_verilog {{files}}
blackbox {_ULTRA}*
{_SYNTHESISE} -top {tools.TOP}
{{netlists}}
tee -q -o cells.txt stat
flatten
read_verilog -lib -specify +/xilinx/cells_sim.v
tee -q -o timing.txt sta
"""
_BATCH_BYTES = 300_000  # of Verilog
_MOST_RUNS = 4  # at once; each may take a gigabyte
_MEMORY_LUTS = {
    **dict.fromkeys(("SRL16E", "SRLC32E", "RAM32X1S", "RAM64X1S"), 1),
    **dict.fromkeys(("RAM32X1D", "RAM64X1D", "RAM128X1S"), 2),
    **dict.fromkeys(("RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"), 4),
}
_CELLS = {
    **dict.fromkeys(("INV", *(f"LUT{inputs}" for inputs in range(1, 7))), Resources(lut=1)),
    **{name: Resources(lut=luts, lutram=luts) for name, luts in _MEMORY_LUTS.items()},
    **dict.fromkeys(("FDRE", "FDSE", "FDCE", "FDPE"), Resources(ff=1)),
    "RAMB18E1": Resources(bram18=1),
    "RAMB36E1": Resources(bram18=2),
    _ULTRA: Resources(uram=1),
    "DSP48E1": Resources(dsp=1),
}


@dataclass(frozen=True)
class Synthesis:
    """The core alone, in 7-series cells. The delay leaves out routing, so it is no Fmax."""

    resources: Resources
    layers: Mapping[str, Resources]
    fifos: Mapping[str, Resources]
    delay_ns: float
    path: str  # the longest one, as Yosys lists it


def synthesise(project: Path) -> Synthesis:
    index, files = read_index(project), tools.sources(project)
    apart = [f"posefab_{part}" for part in index.layers] + [link.module for link in index.links]
    sizes = {module: len(files[f"{module}.v"]) for module in apart if f"{module}.v" in files}
    with TemporaryDirectory(prefix="posefab-yosys-") as folder:
        scratch = Path(folder)
        names = tools.copy_in(files, scratch)
        shared = [name for name in names if name.removesuffix(".v") not in sizes]
        netlists = _map_apart(_batches(sizes), shared, scratch, project)
        outlines, whole = (
            "; ".join(f"read_rtlil {how} {name}" for name in netlists)
            for how in ("-lib", "-overwrite")
        )
        script = _WHOLE.format(outlines=outlines, netlists=whole, files=" ".join(shared))
        _yosys(script, scratch, project)
        modules = read_cells((scratch / "cells.txt").read_text())
        timing = (scratch / "timing.txt").read_text()
    layers = {name: total(modules, f"posefab_{part}") for part, name in index.layers.items()}
    fifos = {link.fifo: total(modules, link.module) for link in index.links}
    path = re.split(r"\n(?:\n|Warning)", timing[timing.index("Latest arrival time") :])[0]
    picoseconds = int(re.findall(r"is (\d+):", path)[0])
    return Synthesis(total(modules, tools.TOP), layers, fifos, picoseconds / 1000, path)


def _batches(sizes: Mapping[str, int]) -> list[list[str]]:
    batches: list[list[str]] = [[]]
    for module in sorted(sizes, key=lambda module: -sizes[module]):
        if sum(sizes[earlier] for earlier in batches[-1]) > _BATCH_BYTES:
            batches.append([])
        batches[-1].append(module)
    return batches


def _map_apart(
    batches: list[list[str]], shared: list[str], scratch: Path, project: Path
) -> list[str]:
    """The netlist's file of each batch of modules."""

    def map_batch(modules: list[str]) -> str:
        files = [f"{module}.v" for module in modules] + [n for n in shared if n != f"{tools.TOP}.v"]
        netlist = f"{modules[0]}.il"
        script = _BATCH.format(files=" ".join(files), modules=" ".join(modules), netlist=netlist)
        _yosys(script, scratch, project)
        return netlist

    with ThreadPoolExecutor(min(_MOST_RUNS, (os.cpu_count() or 2) // 2 or 1)) as pool:
        return list(tqdm(pool.map(map_batch, batches), "Yosys", len(batches), disable=None))


def _yosys(script: str, scratch: Path, project: Path) -> None:
    tools.run(["yosys", "-q", "-p", "; ".join(script.splitlines())], scratch, project)


def read_cells(statistics: str) -> dict[str, dict[str, int]]:
    """How many of each cell, or submodule, each module has. Releases differ in column order."""
    _, *parts = re.split(r"^=== (.*) ===$", statistics, flags=re.M)
    return {
        module: {
            name or later: int(count or earlier)
            for name, count, earlier, later in re.findall(
                r"^ +(?:(\S+) +(\d+)|(\d+) +(\S+))$", text, re.M
            )
        }
        for module, text in zip(parts[::2], parts[1::2], strict=True)
    }


def total(modules: Mapping[str, Mapping[str, int]], module: str) -> Resources:
    parts = [
        (total(modules, cell) if cell in modules else _CELLS.get(cell, Resources())) * count
        for cell, count in modules.get(module, {}).items()
    ]
    return sum(parts, Resources())
