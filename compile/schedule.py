"""FIFO depths, from the order in which the layers read and write.

We construct one schedule that repeats every `period` cycles, in which each process keeps its own
order and pace and reads nothing before it is written. Each FIFO gets the most that it holds in
that schedule. Processes that block on such FIFOs can always do at least as well, so they neither
deadlock nor fall behind the period.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from posefab.compile.backend import Kernel
from posefab.compile.graph import Graph
from posefab.compile.packets import output_packet, pixel_beats
from posefab.runtime.stream import Array, Packet

SHALLOWEST = 2  # a FIFO needs two places to take and give a word in each cycle
FRAMES_INSIDE = 64  # where frames may share a transfer, the core keeps the TLAST of this many
_WRAPPER_LATENCY = 3


class Link(NamedTuple):
    """A stream from a node to input `slot` of a reader or, with no reader, to an output."""

    source: str
    reader: str | None
    slot: int


Times = Mapping[Link, Array]


@dataclass(frozen=True, eq=False)
class Schedule:
    depths: Mapping[Link, int]
    outputs: Packet
    latency: int  # from a frame's first beat in to its last beat out


@dataclass(frozen=True, eq=False)
class _Process:
    reads: Times
    writes: Times
    cycles: int
    latency: int

    def stretched(self, period: int) -> _Process:
        """The same work, spread evenly over the period."""
        reads, writes = (
            {link: times * period // self.cycles for link, times in side.items()}
            for side in (self.reads, self.writes)
        )
        return replace(self, reads=reads, writes=writes, cycles=period)


def links(graph: Graph) -> list[Link]:
    inner = [Link(name, n.name, slot) for n in graph.nodes for slot, name in enumerate(n.inputs)]
    return inner + [Link(output.node, None, slot) for slot, output in enumerate(graph.outputs)]


def schedule(
    graph: Graph, kernels: Sequence[Kernel], inputs: Packet, transfer: int, period: int, row: int
) -> Schedule:
    """The schedule that needs the least memory, of a hurried one and an evenly paced one.

    The DMA needs `transfer` cycles for a frame, and waits whenever the core does not take a beat.
    The wrapper loses `row` cycles between rows of several ports.
    """
    leaving: dict[str, list[Link]] = {node.name: [] for node in graph.nodes}
    for link in links(graph):
        leaving[link.source].append(link)
    beats = zip(graph.inputs, pixel_beats(inputs), strict=True)
    writes = {leaving[terminal.node][0]: times for terminal, times in beats}
    source = _Process({}, writes, inputs.beats, _WRAPPER_LATENCY).stretched(transfer)
    hurried = [_process(kernel, leaving[kernel.node.name]) for kernel in kernels]
    # Slowing a layer that gives a single row would only hold up what waits for it.
    paced = [
        process.stretched(period) if kernel.node.shape.height > 1 else process
        for kernel, process in zip(kernels, hurried, strict=True)
    ]
    return min(
        (_schedule(graph, [source, *processes], period, row) for processes in (paced, hurried)),
        key=lambda found: sum(d * graph[link.source].word_bits for link, d in found.depths.items()),
    )


def _process(kernel: Kernel, leaving: Sequence[Link]) -> _Process:
    table, node = kernel.timetable(), kernel.node
    reads = {
        Link(name, node.name, slot): table.reads[slot] for slot, name in enumerate(node.inputs)
    }
    return _Process(reads, dict.fromkeys(leaving, table.writes), kernel.cycles, kernel.latency)


def _schedule(graph: Graph, processes: Sequence[_Process], period: int, row: int) -> Schedule:
    """Find when the outputs can leave at the earliest, then do all else as late as possible."""
    ready: dict[Link, Array] = {}
    for process in processes:
        _, written = _earliest(process, ready, period)
        ready.update({link: times + process.latency for link, times in written.items()})
    outputs, sink = _sink(graph, ready, row)
    taken, _ = _earliest(sink, ready, period)
    end = max(int(times[-1]) for times in taken.values())
    depths: dict[Link, int] = {}
    for process in reversed(processes):
        read, written = _latest(process, taken, period)
        depths.update({link: _fullest(written[link], taken.pop(link), period) for link in written})
        taken.update(read)
    start = min(int(times[0]) for times in written.values())
    return Schedule(depths, outputs, end - start + _WRAPPER_LATENCY)


def _sink(graph: Graph, ready: Times, row: int) -> tuple[Packet, _Process]:
    ends = [link for link in links(graph) if link.reader is None]
    rows = [ready[link].reshape(graph[link.source].shape[:2])[:, -1] for link in ends]
    packet = output_packet(graph, rows)
    reads = {
        link: beats - (packet.pixel_beats(port) - 1)
        for link, port, beats in zip(ends, packet.ports, pixel_beats(packet), strict=True)
    }
    return packet, _Process(reads, {}, wrapper_cycles(packet, row), _WRAPPER_LATENCY)


def wrapper_cycles(packet: Packet, row: int) -> int:
    """A packet's beats, its start, and `row` cycles between rows when ports take turns."""
    turns = len(packet.order) - 1 if len(packet.ports) > 1 else 0
    return packet.beats + 2 * _WRAPPER_LATENCY + row * turns


def _earliest(process: _Process, ready: Times, period: int) -> tuple[dict[Link, Array], Times]:
    if not process.reads:
        return {}, process.stretched(period).writes  # the input comes evenly
    events, waits = _merged(process.reads, {link: ready[link] for link in process.reads})
    # The last frame's longest wait carries over, less the process's idle time.
    carried = waits.max() - (period - process.cycles)
    delays = np.maximum.accumulate(np.concatenate([[carried], waits]))
    return _delayed(process, events, delays, "right")


def _latest(process: _Process, taken: Times, period: int) -> tuple[dict[Link, Array], Times]:
    due = {link: taken[link] - process.latency for link in process.writes}
    events, room = _merged(process.writes, due)
    carried = room.min() + (period - process.cycles)
    delays = np.minimum.accumulate(np.concatenate([room, [carried]])[::-1])[::-1]
    return _delayed(process, events, delays, "left")


def _merged(own: Times, other: Times) -> tuple[Array, Array]:
    """One side's events in order, and how much later the other end of each stream acts."""
    events = np.concatenate(list(own.values()))
    gaps = np.concatenate([other[link] for link in own]) - events
    order = np.argsort(events, kind="stable") if len(own) > 1 else slice(None)
    return events[order], gaps[order]


def _delayed(
    process: _Process, events: Array, delays: Array, side: Literal["left", "right"]
) -> tuple[dict[Link, Array], Times]:
    def shifted(times: Array) -> Array:
        return np.asarray(times + delays[np.searchsorted(events, times, side)])

    reads = {link: shifted(times) for link, times in process.reads.items()}
    return reads, {link: shifted(times) for link, times in process.writes.items()}


def _fullest(written: Array, read: Array, period: int) -> int:
    """The most words between the two ends of a stream, over frames without end."""
    frames, within = np.divmod(written - read[0], period)
    gone = frames * len(read) + np.searchsorted(read - read[0], within)
    return max(SHALLOWEST, int((np.arange(1, len(written) + 1) - gone).max()))
