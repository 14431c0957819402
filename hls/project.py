"""Writing the hls4ml project, with the wrapper that puts it on AXI streams."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import jinja2
import yaml
from hls4ml.writer.vitis_writer import VitisWriter

from posefab.compile.plan import Fifo, Plan
from posefab.compile.schedule import FRAMES_INSIDE, SHALLOWEST, Link
from posefab.hls.model import NETWORK, build_model
from posefab.hls.simulator import STREAMS_FILE

_FIFO_STORAGE = {"lut": "srl", "bram": "bram", "uram": "uram"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def write_project(plan: Plan, folder: Path) -> None:
    model, variables = build_model(plan, folder)
    fifos = {variables[fifo.link].name: fifo for fifo in plan.fifos}
    _Writer(fifos).write_hls(model)
    context = {"plan": plan, "network": NETWORK, "pragmas": lambda v: _pragmas(v.name, fifos)}
    graph, context["frames_inside"] = plan.graph, FRAMES_INSIDE
    first = {fifo.link.source: fifo.link for fifo in plan.fifos}
    context["inputs"] = [variables[first[terminal.node]] for terminal in graph.inputs]
    context["outputs"] = [variables[Link(end.node, None, i)] for i, end in enumerate(graph.outputs)]
    for name in ("firmware/posefab_core.cpp", "directives.tcl"):
        template = _TEMPLATES.get_template(Path(name).name + ".jinja")
        (folder / name).write_text(template.render(context), "utf-8")
    streams = {name: {"layer": fifo.link.source, "fifo": fifo.name} for name, fifo in fifos.items()}
    (folder / STREAMS_FILE).write_text(json.dumps(streams, indent=1) + "\n", "utf-8")


def _pragmas(stream: str, fifos: dict[str, Fifo]) -> str:
    """A stream inside a kernel is not in the plan, and only passes pixels on."""
    fifo = fifos.get(stream)
    depth, place = (fifo.depth, fifo.placement.place) if fifo else (SHALLOWEST, "lut")
    return (
        f"#pragma HLS STREAM variable={stream} depth={depth}\n"
        f"    #pragma HLS BIND_STORAGE variable={stream} type=fifo impl={_FIFO_STORAGE[place]}"
    )


class _Writer(VitisWriter):  # type: ignore[misc]
    def __init__(self, fifos: dict[str, Fifo]) -> None:
        super().__init__()
        self._fifos = fifos

    def _make_array_pragma(self, variable: Any) -> str:
        return _pragmas(variable.name, self._fifos)

    def write_project_cpp(self, model: Any) -> None:
        """The network runs freely inside posefab_core, which has the AXI ports."""
        super().write_project_cpp(model)
        path = Path(model.config.get_output_dir()) / "firmware" / f"{NETWORK}.cpp"
        text = re.sub(r" *#pragma HLS INTERFACE axis.*\n", "", path.read_text("utf-8"))
        path.write_text(text.replace("DATAFLOW", "DATAFLOW disable_start_propagation"), "utf-8")

    def print_array_to_cpp(self, var: Any, odir: str, **options: object) -> None:
        """Synthesis includes the same file of numbers that simulation loads, so both see edits."""
        folder = Path(odir) / "firmware" / "weights"
        numbers = ", ".join(map(var.precision_fmt.format, var.data.ravel().tolist()))
        (folder / f"{var.name}.txt").write_text(numbers + "\n", "utf-8")
        sizes = getattr(var, "dimensions", [var.data.size])
        header = _TEMPLATES.get_template("weights.h.jinja").render(var=var, sizes=sizes)
        (folder / f"{var.name}.h").write_text(header, "utf-8")

    def write_yml(self, model: Any) -> None:
        """The project's own folder stands as ".", so that a bundle can move."""
        path = Path(model.config.get_output_dir()) / "hls4ml_config.yml"
        path.write_text(yaml.safe_dump(model.config.config | {"OutputDir": "."}), "utf-8")
