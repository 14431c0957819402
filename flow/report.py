"""report.html: the plan of a bundle, with the vendor's figures once it is built."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jinja2

from posefab.boards.board import RESOURCE_NAMES
from posefab.boards.build_record import VendorFigures, read_record
from posefab.flow.summaries import busy_cycles, percent
from posefab.runtime.bundle import Bundle, as_bundle
from posefab.runtime.inventory import BUILD_RECORD, REPORT
from posefab.runtime.scratch import whole_file

ROW = 26  # pixels a layer in the drawing

PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
PAGES.filters |= {"percent": percent, "number": "{:,}".format, "busy": busy_cycles}


@dataclass(frozen=True)
class _Arc:
    """A stream in the drawing: the rows that it joins, and how far out it swings."""

    start: int
    end: int
    swing: int


def write_report(bundle: Bundle | str | Path) -> Path:
    """Write the bundle's report.html again. It needs no other file to be read."""
    opened = as_bundle(bundle)
    plan, vendor = opened.plan(), vendor_figures(opened)
    page = PAGES.get_template("report.html").render(
        plan=plan,
        manifest=opened.manifest,
        vendor=vendor and asdict(vendor),
        titles=RESOURCE_NAMES,
        bottleneck=max(plan["layers"], key=lambda layer: layer["cycles"]),
        arcs=_arcs(plan["layers"]),
        row=ROW,
        fifo_bits=sum(fifo["depth"] * fifo["width"] for fifo in plan["fifos"]),
        frame_bits=sum(fifo["frame_depth"] * fifo["width"] for fifo in plan["fifos"]),
    )
    path = opened.path / REPORT
    with whole_file(path) as staged:
        staged.write_text(page, "utf-8")
    return path


def vendor_figures(bundle: Bundle) -> VendorFigures | None:
    """What AMD's tools reported, or None unless the design as it is now has been built."""
    if not (bundle.path / BUILD_RECORD).exists():
        return None
    record = read_record(bundle.path / BUILD_RECORD)
    return record.vendor if record.design_hash == bundle.design_hash else None


def _arcs(layers: list[dict[str, Any]]) -> list[_Arc]:
    rows = {layer["name"]: index for index, layer in enumerate(layers)}
    pairs = [
        (rows[s], rows[layer["name"]]) for layer in layers for s in layer["inputs"] if s in rows
    ]
    return [_Arc(a, b, 0 if b == a + 1 else min(62, 12 + 3 * (b - a))) for a, b in pairs]
