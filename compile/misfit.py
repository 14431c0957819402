"""Saying why a design does not fit, and what would help."""

from __future__ import annotations

from posefab.boards.board import RESOURCE_NAMES, Board
from posefab.compile.plan import Plan
from posefab.compile.widths import NARROWEST, USUAL
from posefab.errors import Refused

_MEMORY = "narrower --weight-bits or --activation-bits, fewer channels, a smaller frame"
_LOGIC = "narrower --activation-bits, fewer channels or fewer layers"
_BITS = {"bram18": 18 * 1024, "uram": 288 * 1024, "lut": 64}  # a LUT can be a ROM


def check_weights_fit(network: str, weights: int, board: Board) -> None:
    """Refuse what no plan could hold, before the work of exporting and quantising it."""
    room = sum(bits * getattr(board.resources, name) for name, bits in _BITS.items())
    if weights * NARROWEST > room:
        raise Refused(
            f"This {network} has {weights:,} weights: {weights * USUAL / 1e6:,.0f} Mbit at {USUAL} "
            f"bits and {weights * NARROWEST / 1e6:,.0f} Mbit at {NARROWEST}. All the memory and "
            f"LUTs of {board.name} hold {room / 1e6:,.1f} Mbit.",
            "Train it with a smaller --width and fewer --types, or run it on a CPU or GPU.",
        )


def does_not_fit(nearest: Plan, fps: float | None, fastest: Plan | None) -> Refused:
    """`nearest` is the design that came closest, and `fastest` the best one that does fit."""
    board = nearest.design.board.name
    over = [r for r in RESOURCE_NAMES if getattr(nearest.resources, r) > getattr(nearest.budget, r)]
    reasons = [_excess(nearest, resource) for resource in over]
    if fastest is not None:
        return Refused(
            f"The design cannot reach {fps:g} frames a second on {board}. "
            + " ".join(reasons or [_slowest(nearest)]),
            f"The fastest that fits is estimated at {int(fastest.fps * 10) / 10:g}: ask for that, "
            "or use a smaller frame, a smaller model or a larger board.",
        )
    if any(getattr(nearest.shell, r) >= getattr(nearest.budget, r) > 0 for r in over):
        return Refused(
            f"The DMA alone does not fit {board}. " + " ".join(reasons),
            "Check the board's file, or use a larger board or narrower outputs.",
        )
    changes = _MEMORY if {"bram18", "uram", "lutram"} & set(over) else _LOGIC
    return Refused(
        f"The design does not fit {board}, even at its slowest. " + " ".join(reasons),
        f"Use {changes}, or a larger board.",
    )


def _excess(plan: Plan, resource: str) -> str:
    parts = {stage.name: getattr(stage.resources, resource) for stage in plan.stages}
    parts |= {f"the FIFO {fifo.name}": getattr(fifo.resources, resource) for fifo in plan.fifos}
    parts["the DMA"] = getattr(plan.shell, resource)
    largest = sorted(parts.items(), key=lambda part: -part[1])[:3]
    needed, budget, available = (
        getattr(r, resource) for r in (plan.resources, plan.budget, plan.design.board.resources)
    )
    return (
        f"It needs {needed:,} {RESOURCE_NAMES[resource]}, and may take {budget:,} of the board's "
        f"{available:,}; most go to "
        + ", ".join(f"{name} ({amount:,})" for name, amount in largest if amount)
        + "."
    )


def _slowest(plan: Plan) -> str:
    stage = max(plan.stages, key=lambda stage: stage.kernel.cycles + stage.kernel.stall)
    cycles = stage.kernel.cycles + stage.kernel.stall
    if plan.period > cycles:
        return f"Moving a frame through the DMA takes {plan.period:,} cycles."
    return f"It takes {plan.cycles:,} cycles a frame, and {stage.name} alone needs {cycles:,}."
