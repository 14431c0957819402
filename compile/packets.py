"""The ports of an integer graph, and their packets."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from posefab.compile.graph import Graph, Terminal
from posefab.compile.ops.source import Input
from posefab.compile.ops.tree import Tree
from posefab.compile.preprocessing import Preprocessing
from posefab.runtime.stream import Array, Packet, Port


def input_packet(graph: Graph, preprocessing: Preprocessing | None = None) -> Packet:
    """Passes follow each other. The inputs of one advance together, a row at a time."""
    ports = tuple(_port(graph, terminal, preprocessing) for terminal in graph.inputs)
    times = [port.pass_index + np.arange(port.shape[0]) / port.shape[0] for port in ports]
    return Packet(ports, _order(times), counted=False)


def output_packet(graph: Graph, ready: Sequence[Array] | None = None) -> Packet:
    """Rows leave in the order in which they are `ready`: a time for each row of each output."""
    ports = tuple(_port(graph, terminal, None) for terminal in graph.outputs)
    return Packet(ports, _order(ready or [np.zeros(p.shape[0]) for p in ports]), counted=True)


def pixel_beats(packet: Packet) -> list[Array]:
    """For each port, the number of the last beat of each of its pixels."""
    order = np.array(packet.order)
    row_beats = np.array([port.shape[1] * packet.pixel_beats(port) for port in packet.ports])
    starts = np.cumsum(row_beats[order]) - row_beats[order]
    return [
        np.add.outer(
            starts[order == index], np.arange(1, port.shape[1] + 1) * packet.pixel_beats(port) - 1
        ).ravel()
        for index, port in enumerate(packet.ports)
    ]


def _order(times: Sequence[Array]) -> tuple[int, ...]:
    ports = np.repeat(np.arange(len(times)), [len(rows) for rows in times])
    return tuple(ports[np.argsort(np.concatenate(times), kind="stable")].tolist())


def _port(graph: Graph, terminal: Terminal, preprocessing: Preprocessing | None) -> Port:
    node = graph[terminal.node]
    format, (height, width, channels) = node.numbers, node.shape
    scale, offset = (format.step,) * channels, (0.0,) * channels
    if preprocessing and isinstance(node.op, Input) and node.op.pixels:
        scale, offset = preprocessing.coefficients(channels)
    shape = height, width, channels
    in_onnx = terminal.layout, terminal.sides, terminal.interleaved
    steps = node.op.cell_steps if isinstance(node.op, Tree) else 1
    index = next(n for n, part in enumerate(graph.passes) if terminal in part.inputs + part.outputs)
    numbers = format.bits, format.signed, scale, offset
    return Port(terminal.name, shape, *numbers, *in_onnx, steps, index)
