"""Between the two AXI streams and the pixels of the model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Mux, Signal

from posefab.boards.board import Resources
from posefab.compile.schedule import FRAMES_INSIDE
from posefab.rtl import costs
from posefab.rtl.circuit import Bits, Circuit, Odometer, Stream, counter, select, split, tree_levels
from posefab.rtl.fifos import fifo
from posefab.rtl.memories import in_luts, lookup
from posefab.runtime.stream import Packet, Port

_COUNTER_BITS = 32


class _Turns:
    """Whose beat is next in a packet, which of its pixel that is, and whether it is the last."""

    def __init__(self, c: Circuit, packet: Packet, moves: Bits) -> None:
        row_end, port = Signal(), Signal(range(len(packet.ports)), init=packet.order[0])
        row, last_row = counter(c, len(packet.order), moves & row_end)
        following = [*packet.order[1:], packet.order[0]]
        c.set(port, lookup(c, following, tree_levels(len(packet.ports)), row), moves & row_end)
        self.port, self.chosen = port, [port == index for index in range(len(packet.ports))]
        self.rows = [
            Odometer(c, [own.shape[1], packet.pixel_beats(own)], moves & chosen)
            for own, chosen in zip(packet.ports, self.chosen, strict=True)
        ]
        c.drive(row_end, select(port, [loops.ends[0] for loops in self.rows]))
        self.last = row_end & last_row


def unpack(
    c: Circuit, packet: Packet, beats: Stream, last: Bits, pixels: Sequence[Stream], ends: Stream
) -> None:
    """`ends` says of each frame whether its answer is to end a transfer."""
    moves = c.wire(beats.valid & beats.ready)
    turns = _Turns(c, packet, moves)
    room = _note_end(c, packet, moves & turns.last, last, ends)
    c.drive(beats.ready, room & select(turns.port, [stream.ready for stream in pixels]))
    for port, stream, chosen, row in zip(
        packet.ports, pixels, turns.chosen, turns.rows, strict=True
    ):
        earlier = packet.pixel_beats(port) - 1
        whole = Cat(c.shifted_in(beats.data, earlier, moves) if earlier else [], beats.data)
        values = split(whole[: port.pixel_bits], port.shape[2])
        c.drive(stream.data, Cat(value[: port.bits] for value in values))
        c.drive(stream.valid, room & beats.valid & chosen & row.ends[1])


def _note_end(c: Circuit, packet: Packet, ending: Bits, last: Bits, ends: Stream) -> Bits:
    """Returns whether there is room for the note."""
    if not packet.batched:
        c.drive(Cat(ends.data, ends.valid), 0b11)
        return 1
    note = Stream(last, c.wire(ending), Signal())
    fifo(c, in_luts(FRAMES_INSIDE), FRAMES_INSIDE, note, ends)
    return note.ready


def pack(
    c: Circuit, packet: Packet, pixels: Sequence[Stream], ends: Stream, beats: Stream, last: Bits
) -> None:
    """After each frame's pixels comes a beat with its number, and with `last` as `ends` says."""
    c = c.gated(c.wire(~beats.valid | beats.ready))
    counting, moves = Signal(), Signal()
    turns = _Turns(c, packet, moves)
    c.drive(moves, ~counting & select(turns.port, [stream.valid for stream in pixels]))
    options = []
    for port, stream, chosen, row in zip(
        packet.ports, pixels, turns.chosen, turns.rows, strict=True
    ):
        c.drive(stream.ready, c.enable & ~counting & chosen & row.ends[1])
        count = packet.pixel_beats(port)
        whole = c.wire(_contained(port, stream.data), count * packet.beat_bits)
        options.append(select(row.digits[1], split(whole, count)))
    frame = Signal(_COUNTER_BITS)
    counted = c.wire(counting & ends.valid)
    c.drive(ends.ready, c.enable & counting)
    c.set(frame, frame + 1, counted)
    c.set(counting, moves & turns.last | counting & ~counted)
    c.drive(beats.data, c.hold(Mux(counting, frame, select(turns.port, options))))
    c.set(beats.valid, moves | counted)
    c.set(last, counted & ends.data)


def _contained(port: Port, pixel: Bits) -> Bits:
    spare = port.container_bits - port.bits
    values = split(pixel, port.shape[2])
    return Cat(Cat(x, (x[-1] if port.signed else Const(0)).replicate(spare)) for x in values)


def wrapper_cost(inputs: Packet, outputs: Packet) -> Resources:
    total = costs.logic(2 * _COUNTER_BITS + 10, _COUNTER_BITS + outputs.beat_bits)
    if inputs.batched:
        total += costs.lut_ram(FRAMES_INSIDE, 1) + costs.counters(*[FRAMES_INSIDE] * 4)
    for packet in (inputs, outputs):
        rows = len(packet.order)
        if packet.counted or len(packet.ports) > 1:
            total += costs.counters(rows, *(port.shape[1] for port in packet.ports))
            total += costs.lut_rom(rows, tree_levels(len(packet.ports)))
    total += costs.logic(0, sum(inputs.pixel_beats(p) - 1 for p in inputs.ports) * inputs.beat_bits)
    bits = sorted(port.shape[2] * port.bits for port in outputs.ports)
    ways = sum(map(outputs.pixel_beats, outputs.ports))
    return total + costs.logic(costs.mux(ways, min(outputs.beat_bits, sum(bits) // ways)))
