"""The rtl back end, as the planner and `verify` see it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from posefab.boards.board import Board, Resources
from posefab.compile.backend import Kernel
from posefab.compile.memory import Memory, Placement
from posefab.rtl.simulator import RtlSimulation
from posefab.runtime.bundle import Bundle
from posefab.runtime.stream import Packet

if TYPE_CHECKING:
    from posefab.compile.graph import Graph, Node
    from posefab.compile.plan import Plan


class RtlBackend:
    """Planning and writing need PyTorch and Amaranth, which `simulate` does without."""

    name: Literal["hls", "rtl"] = "rtl"
    simulation_label = "Verilator"
    row_cycles = 0

    def budget(self, board: Board) -> Resources:
        """Blocks and DSPs are counted exactly. A part that is full of logic is hard to route."""
        has = board.resources
        logic = {name: getattr(has, name) * 3 // 4 for name in ("lut", "lutram", "ff")}
        return replace(has, bram18=has.bram18 - has.bram18 // 128, **logic)

    def kernels(self, node: Node, graph: Graph, board: Board) -> Sequence[Kernel]:
        from posefab.compile.graph import Unsupported
        from posefab.rtl.kernels import OFFERS

        if type(node.op) not in OFFERS:
            raise Unsupported("it has no Verilog kernel for this operator", "Use --backend hls.")
        return OFFERS.kernels(node, graph)

    def placements(self, memory: Memory) -> Sequence[Placement]:
        from posefab.rtl.placements import placements

        return placements(memory)

    def wrapper(self, inputs: Packet, outputs: Packet) -> Resources:
        from posefab.rtl.axis import wrapper_cost

        return wrapper_cost(inputs, outputs)

    def write(self, plan: Plan, folder: Path) -> None:
        from posefab.rtl.project import write_project

        write_project(plan, folder)

    def simulate(self, bundle: Bundle) -> AbstractContextManager[RtlSimulation]:
        return closing(RtlSimulation(bundle))
