"""Choose the fastest design that fits a board, or the smallest that reaches a frame rate."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from posefab.boards.board import Board
from posefab.boards.design import BlockDesign
from posefab.boards.video import Video
from posefab.compile import solver
from posefab.compile.backend import Backend, Kernel
from posefab.compile.graph import Graph, Unsupported
from posefab.compile.memory import Memory, Placement
from posefab.compile.misfit import does_not_fit
from posefab.compile.ops.source import Input
from posefab.compile.options import LayerOptions, Shortlist
from posefab.compile.packets import input_packet, output_packet
from posefab.compile.passes.insert_forks import insert_forks
from posefab.compile.plan import Fifo, Plan
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.schedule import SHALLOWEST, Link, links, schedule, wrapper_cycles
from posefab.errors import Refused
from posefab.runtime.stream import Array, Packet

_RESOLUTION = 1.005  # periods closer than this count as equal
_GAP = 0.02  # how far from the smallest design the solver may stop
_ROUNDS = 8
_MOST_CYCLES = 2**50
_SPARING = 25 / 28  # of the block RAM: the rest stays free unless that costs speed
# The share of one resource of the board that is spent to get a stock kernel.
_STOCK_WORTH_FASTEST, _STOCK_WORTH_SMALLEST = 1.0, 0.01

Depths = Mapping[Link, int]


@dataclass(frozen=True)
class _Pace:
    """Bounds on every kernel's cycles and stall, and the sum of the stalls that they allow."""

    period: int
    stall: int
    stalled: int

    @property
    def cycles(self) -> int:
        return self.period + self.stalled


def make_plan(
    graph: Graph,
    board: Board,
    backend: Backend,
    *,
    fps: float | None = None,
    clock_mhz: float | None = None,
    preprocessing: Preprocessing | None = None,
    video: Video | None = None,
) -> Plan:
    """Plan an integer graph. `preprocessing` only sets the real values of the input port."""
    if fps is not None and not 0 < fps < math.inf:
        raise Refused(f"A design cannot run at {fps} frames a second.", "Give a positive number.")
    clock = board.clock_mhz if clock_mhz is None else clock_mhz
    worth = _STOCK_WORTH_FASTEST if fps is None else _STOCK_WORTH_SMALLEST
    inputs = input_packet(graph, preprocessing)
    widths = inputs.beat_bits, output_packet(graph).beat_bits
    design = BlockDesign(board, clock, *widths, backend.name, video)
    planner = _Planner(insert_forks(graph), inputs, design, backend, worth)
    cycles = None if fps is None else max(1, int(min(clock * 1e6 / fps, _MOST_CYCLES)))
    plan = planner.plan(cycles)
    if plan is not None:
        return plan
    fastest = None if fps is None else planner.plan(None)
    nearest = planner.nearest(cycles if fastest else None)
    raise does_not_fit(nearest, fps, fastest)


class _Planner:
    def __init__(
        self,
        graph: Graph,
        inputs: Packet,
        design: BlockDesign,
        backend: Backend,
        worth: float,
    ) -> None:
        outputs, board = output_packet(graph), design.board
        shell, budget = design.overhead() + backend.wrapper(inputs, outputs), backend.budget(board)
        self.blank = Plan(graph, design, inputs, outputs, (), (), shell, budget, 0, 0)
        self.room = np.array(solver.vector(budget)) - solver.vector(shell)
        spare = replace(budget, bram18=min(budget.bram18, round(board.resources.bram18 * _SPARING)))
        self.sparing_room = np.array(solver.vector(spare)) - solver.vector(shell)
        self.prices = 1 / np.maximum(solver.vector(budget), 0.01)
        self.backend = backend
        self.layers = [
            LayerOptions(kernels, backend, self.prices, worth)
            for kernels in _kernels(graph, board, backend)
        ]
        self.shortest = max(
            max(wrapper_cycles(packet, backend.row_cycles), _dma_cycles(packet, design))
            for packet in (inputs, outputs)
        )
        self.longest = max(self.shortest, *(int(layer.cycles.max()) for layer in self.layers))

    def plan(self, cycles: int | None) -> Plan | None:
        """Kernels decide FIFO depths, and those leave room for kernels, so this goes round."""
        depths: Depths = dict.fromkeys(links(self.blank.graph), SHALLOWEST)
        for _ in range(_ROUNDS):
            draft = self._fastest(depths) if cycles is None else self._smallest(cycles, depths)
            if draft is None:
                return None
            draft, needed = self._scheduled(draft)
            if plan := self._placed(draft, needed):
                return plan
            depths = {link: max(depth, needed[link]) for link, depth in depths.items()}
        return None

    def nearest(self, cycles: int | None) -> Plan:
        """The design that comes closest to fitting: at that speed, or as near as kernels go."""
        pace = (
            self._paces(cycles)[0] if cycles else replace(self._paces(0)[-1], period=self.longest)
        )
        floor = max(int(o.cycles[o.stalls <= pace.stall].min()) for o in self.layers)
        lists = self._shortlists(replace(pace, period=max(pace.period, floor))) or []
        depths: Depths = dict.fromkeys(links(self.blank.graph), SHALLOWEST)
        for _ in range(2):
            chosen = solver.least_over(self._groups(lists, depths), self.room, self.prices)
            draft = self._assemble(lists, depths, chosen)
            _, depths = self._scheduled(draft)
        return draft

    def _paces(self, cycles: int) -> list[_Pace]:
        """The ways to split a frame's cycles between streaming and stalling."""
        least = max(int(layer.stalls.min()) for layer in self.layers)
        stalls = sorted({int(s) for layer in self.layers for s in layer.stalls if s >= least})
        sums = [sum(int(o.stalls[o.stalls <= s].max()) for o in self.layers) for s in stalls]
        return [_Pace(cycles - total, s, total) for s, total in zip(stalls, sums, strict=True)]

    def _fastest(self, depths: Depths) -> Plan | None:
        bounds = [self._quickest(pace, depths) for pace in self._paces(0)]
        best = None
        for pace in sorted(filter(None, bounds), key=lambda pace: pace.cycles):
            # Whole kernels may need a little longer than mixtures of them.
            step = _RESOLUTION
            while best is None or pace.cycles < best.cycles:
                if found := self._solve(pace, depths):
                    best = found
                if found or pace.period >= self.longest:
                    break
                pace, step = replace(pace, period=math.ceil(pace.period * step)), step**1.5
        return best

    def _quickest(self, pace: _Pace, depths: Depths) -> _Pace | None:
        """The shortest period at which a mixture of kernels fits, by bisection."""

        def may_fit(period: int) -> bool:
            lists = self._shortlists(replace(pace, period=period))
            return lists is not None and solver.may_fit(self._groups(lists, depths), self.room)

        low, high = self.shortest - 1, self.longest
        if not may_fit(high):
            return None
        while high > max(low + 1, low * _RESOLUTION):
            middle = max(low + 1, math.isqrt(low * high))
            low, high = (low, middle) if may_fit(middle) else (middle, high)
        return replace(pace, period=high)

    def _smallest(self, cycles: int, depths: Depths) -> Plan | None:
        drafts = filter(None, (self._solve(pace, depths) for pace in self._paces(cycles)))
        return min(drafts, key=lambda p: self.prices @ solver.vector(p.resources), default=None)

    def _solve(self, pace: _Pace, depths: Depths) -> Plan | None:
        lists = self._shortlists(pace) if pace.period >= self.shortest else None
        return None if lists is None else self._choose(lists, depths, self.room)

    def _choose(self, lists: Sequence[Shortlist], depths: Depths, room: Array) -> Plan | None:
        chosen = solver.cheapest(self._groups(lists, depths), room, self.prices, _GAP)
        return None if chosen is None else self._assemble(lists, depths, chosen)

    def _placed(self, draft: Plan, depths: Depths) -> Plan | None:
        """The draft's kernels, with all memories placed afresh beside FIFOs of these depths."""
        alone = [LayerOptions([s.kernel], self.backend, self.prices, 0) for s in draft.stages]
        lists = [options.shortlist(draft.cycles, draft.cycles) for options in alone]
        kept = list(filter(None, lists))
        placed = self._choose(kept, depths, self.sparing_room)
        placed = placed or self._choose(kept, depths, self.room)
        return placed and replace(draft, stages=placed.stages, fifos=placed.fifos)

    def _scheduled(self, draft: Plan) -> tuple[Plan, Depths]:
        kernels = [stage.kernel for stage in draft.stages]
        transfer, row = _dma_cycles(draft.inputs, draft.design), self.backend.row_cycles
        found = schedule(draft.graph, kernels, draft.inputs, transfer, draft.period, row)
        latency = found.latency + draft.cycles - draft.period
        return replace(draft, outputs=found.outputs, latency=latency), found.depths

    def _shortlists(self, pace: _Pace) -> list[Shortlist] | None:
        lists = []
        for layer in self.layers:
            if (shortlist := layer.shortlist(pace.period, pace.stall)) is None:
                return None
            lists.append(shortlist)
        return lists

    def _groups(self, lists: Sequence[Shortlist], depths: Depths) -> list[solver.Group]:
        fifos = [
            np.array([solver.vector(place.resources) for place in self._places(link, depth)])
            for link, depth in depths.items()
        ]
        groups = [solver.Group(usage, np.zeros(len(usage))) for usage in fifos]
        return [shortlist.group for shortlist in lists] + groups

    def _places(self, link: Link, depth: int) -> Sequence[Placement]:
        width = self.blank.graph[link.source].word_bits
        return self.backend.placements(Memory("fifo", depth, width, "fifo"))

    def _assemble(self, lists: Sequence[Shortlist], depths: Depths, chosen: Sequence[int]) -> Plan:
        stages = tuple(options.stage(index) for options, index in zip(lists, chosen, strict=False))
        picks = dict(zip(depths, chosen[len(lists) :], strict=True))
        graph = self.blank.graph
        fifos = tuple(
            Fifo(link, depths[link], graph[link.source].word_bits, places[picks[link]])
            for link in links(graph)
            for places in [self._places(link, depths[link])]
        )
        period = max(self.shortest, *(stage.kernel.cycles for stage in stages))
        return replace(self.blank, stages=stages, fifos=fifos, period=period)


def _kernels(graph: Graph, board: Board, backend: Backend) -> list[Sequence[Kernel]]:
    found, problems = [], []
    for node in graph.nodes:
        try:
            if not isinstance(node.op, Input):
                found.append(backend.kernels(node, graph, board))
        except Unsupported as problem:
            problems.append(f"  {node.name} ({node.kind}): {problem}")
    if problems:
        raise Refused(f"The {backend.name} back end cannot build:\n" + "\n".join(problems))
    for output in graph.outputs:
        if isinstance(graph[output.node].op, Input):
            raise Refused(f"The output {output.name!r} is an input, unchanged.", "Remove it.")
    return found


def _dma_cycles(packet: Packet, design: BlockDesign) -> int:
    """The DMA moves at most a beat, and the width of its memory port, in a cycle."""
    return max(packet.beats, packet.beats * packet.beat_bits // design.port_bits)
