"""FIFOs: a chain of registers, or a RAM between two counters."""

from __future__ import annotations

from amaranth.hdl import Cat, Signal

from posefab.compile.memory import Placement
from posefab.rtl.circuit import Circuit, Stream, counter
from posefab.rtl.memories import READ_CYCLES, Write, ram

FIFO_CYCLES = 3  # at most, from a write until the reader sees the word
DEEPEST_IN_REGISTERS = FIFO_CYCLES


def fifo(c: Circuit, place: Placement, depth: int, source: Stream, sink: Stream) -> None:
    if depth <= DEEPEST_IN_REGISTERS:
        return _register_fifo(c, depth, source, sink)
    # One less than the words held, and than the free places, so that a sign bit tells of none.
    held, free = (Signal(range(-1, depth), init=init) for init in (-1, depth - 1))
    reader = c.gated(c.wire(~sink.valid | sink.ready))
    push, pop = c.wire(source.valid & source.ready), c.wire(~held[-1] & reader.enable)
    c.set(held, held + Cat(1, pop).as_signed(), push ^ pop)
    c.set(free, free + Cat(1, push).as_signed(), push ^ pop)
    c.drive(source.ready, ~free[-1])
    write = Write(counter(c, depth, push)[0], source.data, push)
    c.drive(sink.data, ram(reader, place, depth, write, counter(c, depth, pop)[0]))
    c.drive(sink.valid, reader.delay(~held[-1], READ_CYCLES))
    return None


def _register_fifo(c: Circuit, depth: int, source: Stream, sink: Stream) -> None:
    """A chain of registers. Its `ready` does not look at the reader, which keeps paths short."""
    full = Signal(depth)
    c.drive(source.ready, ~full.all())
    data, valid = source.data, source.valid & source.ready
    for stage in range(depth):
        moves = c.wire(~full[stage:].all() | sink.ready)
        c.set(full[stage], valid, moves)
        data, valid = c.hold(data, moves & valid), full[stage]
    c.drive(sink.data, data)
    c.drive(sink.valid, valid)
