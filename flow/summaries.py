"""Results as a few lines for the terminal."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from posefab.boards.board import RESOURCE_NAMES

if TYPE_CHECKING:
    from posefab.boards.build_record import BuildRecord
    from posefab.flow.doctor import Finding
    from posefab.runtime.bundle import Bundle

_LAYERS_SHOWN = 8


def table(rows: Sequence[Sequence[object]], right: Collection[int] = ()) -> str:
    """Aligned columns. Those in `right` hold numbers."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if column in right else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def busy_cycles(layer: Mapping[str, Any]) -> int:
    return int(layer["cycles"] + layer["stall"])


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def compiled(bundle: Bundle) -> str:
    plan = bundle.plan()
    by_time = sorted(plan["layers"], key=lambda layer: (-layer["stall"], -layer["cycles"]))
    layers: list[Sequence[object]] = [
        ("slowest layers", "kernel", "cycles", "LUT", "BRAM18", "DSP", "error")
    ]
    for layer in by_time[:_LAYERS_SHOWN]:
        used = (f"{layer['resources'][name]:,}" for name in ("lut", "bram18", "dsp"))
        cycles, error = f"{busy_cycles(layer):,}", percent(layer["error"])
        layers.append((layer["name"], layer["kernel"], cycles, *used, error))
    return (
        f"{table(layers, right=range(2, 7))}\n\n{_use(plan)}\n\n{_moved(plan)}"
        f"{plan['fps']:,.1f} frames a second (estimated): {plan['cycles']:,} cycles a frame at "
        f"{plan['clock_mhz']:g} MHz.\n{about_passes(bundle.manifest.inputs.passes)}"
        f"Wrote {bundle.path}. Its report.html has every layer."
    )


def about_passes(passes: int) -> str:
    return f"The model has {passes} passes, and each takes a frame for a sample.\n" * (passes > 1)


def _moved(plan: Mapping[str, Any]) -> str:
    errors = [f"{name} {percent(error)}" for name, error in plan["output_errors"].items()]
    return f"Off from float, as a share of each output's spread: {', '.join(errors)}.\n" * bool(
        errors
    )


def _use(plan: Mapping[str, Any]) -> str:
    rows = [(f"{plan['board']} (estimated)", "used", "of", "")]
    for name, title in RESOURCE_NAMES.items():
        used, available = plan["resources"][name], plan["available"][name]
        if available:
            rows.append((title, f"{used:,}", f"{available:,}", f"{used / available:.0%}"))
    return table(rows, right=(1, 2, 3))


def built(record: BuildRecord) -> str:
    vendor, lines = record.vendor, ["The bitstream is built, and meets timing."]
    if vendor.resources is not None:
        used = asdict(vendor.resources)
        rows = [(title, f"{used[name]:,}") for name, title in RESOURCE_NAMES.items()]
        lines.append(table([("resource", "used (vendor)"), *rows], right=(1,)))
    return "\n".join(lines)


def findings(found: Sequence[Finding]) -> str:
    return "\n".join(
        f"found    {item.name}: {item.detail}"
        if item.found
        else f"missing  {item.name}: needed for {item.needed_for}. {item.remedy}"
        for item in found
    )
