"""The hls back end, as the planner and `verify` see it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from posefab.boards.board import Board, Resources
from posefab.compile.backend import Kernel, Simulation
from posefab.compile.memory import Memory, Placement, placements
from posefab.hls.costs import CONTROL, counters
from posefab.hls.lint import lint
from posefab.hls.simulator import CSimulation
from posefab.runtime.bundle import Bundle
from posefab.runtime.stream import Packet

if TYPE_CHECKING:
    from posefab.compile.graph import Graph, Node
    from posefab.compile.plan import Plan


class HlsBackend:
    name: Literal["hls", "rtl"] = "hls"
    simulation_label = "C simulation"
    row_cycles = 6  # its loop starts again

    def budget(self, board: Board) -> Resources:
        """Estimates of HLS logic are rough, and a fuller part is hard to route."""
        has = board.resources
        logic = {name: getattr(has, name) * 7 // 10 for name in ("lut", "lutram", "ff")}
        return replace(has, bram18=has.bram18 * 25 // 28, dsp=has.dsp - has.dsp // 32, **logic)

    def kernels(self, node: Node, graph: Graph, board: Board) -> Sequence[Kernel]:
        # These need PyTorch, and `simulate` runs on a plain install.
        from posefab.compile.graph import Unsupported
        from posefab.hls.kernels import OFFERS

        if type(node.op) not in OFFERS:
            raise Unsupported("it has no kernel for this operator")
        return OFFERS.kernels(node, graph)

    def placements(self, memory: Memory) -> Sequence[Placement]:
        return placements(memory)

    def wrapper(self, inputs: Packet, outputs: Packet) -> Resources:
        total = Resources()
        for packet in (inputs, outputs):
            # An AXI port of Vitis has a register slice, two beats deep.
            total += Resources(lut=packet.beat_bits + 20, ff=2 * packet.beat_bits + 20)
            for port in packet.ports:
                pixel = Resources(lut=port.pixel_bits // 2, ff=port.pixel_bits)
                total += CONTROL + counters(packet.beats) + pixel
        return total + counters(2**31)

    def write(self, plan: Plan, folder: Path) -> None:
        from posefab.hls.project import write_project  # hls4ml is slow to import

        write_project(plan, folder)

    def lint(self, bundle: Bundle) -> list[str]:
        return [str(finding) for finding in lint(bundle.path / "project")]

    def simulate(self, bundle: Bundle) -> AbstractContextManager[Simulation]:
        return closing(CSimulation(bundle))
