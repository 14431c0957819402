"""RAMs, ROMs and FIFOs, tiled by us so that the plan and the synthesis tool count alike."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from types import SimpleNamespace

import numpy as np
from amaranth.hdl import Cat, ClockSignal, Instance, Mux, Shape, Signal
from amaranth.lib import memory

from posefab.boards.board import Resources
from posefab.compile.fixed import signed_bits
from posefab.compile.memory import BRAM_SHAPES, URAM_SHAPE, Memory, Placement, ceil_div
from posefab.rtl import costs
from posefab.rtl.circuit import Bits, Circuit, Stream, chunks, counter, select, split, tree_levels
from posefab.runtime.stream import Array

READ_CYCLES = 2  # from an address to its word: one for the memory, one to choose among banks
FIFO_CYCLES = 3  # at most, from a write until the reader sees the word
_BANK = BRAM_SHAPES[0][0]
_DEEPEST_IN_REGISTERS, _DEEPEST_IN_LUTS = FIFO_CYCLES, 2048
_LEAST_URAM_BITS = 4 << 20  # smaller RAMs stay in block RAM, which every part has


@dataclass(frozen=True, eq=False)
class Write:
    address: Bits
    data: Bits
    when: Bits


def placements(wanted: Memory) -> tuple[Placement, ...]:
    return _placements(replace(wanted, name=""))


@cache
def _placements(wanted: Memory) -> tuple[Placement, ...]:
    depth, width = wanted.depth, wanted.width
    if wanted.access == "fifo" and depth <= _DEEPEST_IN_REGISTERS:
        return (Placement("lut", 1, depth, Resources(lut=2 * depth, ff=(width + 1) * depth)),)
    tilings = [_in_blocks(wanted, *shape) for shape in BRAM_SHAPES]
    found = [min(tilings, key=lambda p: 100 * p.resources.bram18 + p.resources.lut)]
    if wanted.access == "rom" and depth > _BANK and 0 < depth % _BANK <= _BANK // 2:
        found.append(_with_tail(wanted))
    if wanted.access == "ram" and depth * width >= _LEAST_URAM_BITS:
        blocks = _in_blocks(wanted, *URAM_SHAPE)
        ultra = replace(blocks.resources, bram18=0, uram=blocks.resources.bram18)
        found.append(replace(blocks, place="uram", resources=ultra))
    if depth <= _DEEPEST_IN_LUTS:
        cost = costs.lut_rom if wanted.access == "rom" else costs.lut_ram
        found.append(Placement("lut", 1, depth, cost(depth, width)))
    control = costs.counters(*[depth] * 4) if wanted.access == "fifo" else Resources()
    return tuple(replace(p, resources=p.resources * wanted.copies + control) for p in found)


def _with_tail(wanted: Memory) -> Placement:
    """Whole banks in block RAM, and the few words that are left over in LUTs."""
    tail = wanted.depth % _BANK
    blocks = _in_blocks(replace(wanted, depth=wanted.depth - tail), *BRAM_SHAPES[0])
    choosing = costs.mux(blocks.banks + 1, wanted.width) - costs.mux(blocks.banks, wanted.width)
    cost = blocks.resources + costs.lut_rom(tail, wanted.width) + Resources(lut=choosing)
    return replace(blocks, resources=cost)


def _in_blocks(wanted: Memory, depth: int, width: int) -> Placement:
    banks = ceil_div(wanted.depth, depth)
    # A ROM's banks lie side by side in one word, and so share their odd bits' blocks.
    shared = wanted.access == "rom"
    blocks = (
        ceil_div(banks * wanted.width, width) if shared else banks * ceil_div(wanted.width, width)
    )
    cost = Resources(lut=costs.mux(banks, wanted.width) + 2 * (banks - 1), ff=wanted.width)
    return Placement("bram", banks, min(depth, wanted.depth), cost + Resources(bram18=blocks))


def ram(c: Circuit, place: Placement, depth: int, write: Write, address: Bits) -> Bits:
    """The word at `address`, `READ_CYCLES` later. Only reading waits for the circuit's enable."""
    bits, words = max(1, tree_levels(place.bank_depth)), []
    write_address, address = (
        c.wire(a, bits + tree_levels(place.banks)) for a in (write.address, address)
    )
    data = c.wire(write.data)
    for bank in range(place.banks):
        word = Signal(len(data))
        ports = {
            "i_clk": ClockSignal(),
            "i_write": write.when & (write_address[bits:] == bank),
            "i_write_address": write_address[:bits],
            "i_read": c.enable,
            "i_read_address": address[:bits],
        }
        if place.place == "uram":
            _ultra_bank(c, ports, data, word)
        else:
            c.module.submodules += Instance(
                "posefab_bram" if place.place == "bram" else "posefab_lutram",
                p_DEPTH=max(2, place.bank_depth if place.banks > 1 else depth),
                p_WIDTH=len(data),
                p_ADDRESS_BITS=bits,
                i_write_data=data,
                o_read_data=word,
                **ports,
            )
        words.append(word)
    return c.hold(select(c.hold(address[bits:]), words), shape=data.shape())


def _ultra_bank(c: Circuit, ports: dict[str, Bits], data: Bits, word: Bits) -> None:
    """Whole UltraRAMs side by side."""
    depth, width = URAM_SHAPE
    for name in ("i_write_address", "i_read_address"):
        ports = ports | {name: c.wire(ports[name], tree_levels(depth))}
    results = []
    for part in chunks(data, width):
        results.append(Signal(width))
        ends = {"i_write_data": c.wire(part, width), "o_read_data": results[-1]}
        c.module.submodules += Instance("posefab_uram", **ends, **ports)
    c.drive(word, Cat(results))


def packed(rows: Array, widths: int | list[int]) -> list[int]:
    """Each row of integers as one word, its first column lowest."""
    sizes = np.broadcast_to(widths, rows.shape[1])
    column = np.repeat(np.arange(len(sizes)), sizes)
    bit = np.arange(len(column)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    words = np.packbits((rows[:, column] >> bit & 1).astype(np.uint8), axis=1, bitorder="little")
    return [int.from_bytes(word.tobytes(), "little") for word in words]


def rom(c: Circuit, place: Placement | None, words: list[int], width: int, address: Bits) -> Bits:
    """The word at `address`, `READ_CYCLES` later. With no placement, the ROM is in LUTs."""
    if place is None or place.place == "lut":
        return c.hold(lookup(c, words, width, c.hold(address)))
    depth, bits = place.bank_depth, tree_levels(place.bank_depth)
    words, tail = words[: place.banks * depth], words[place.banks * depth :]
    rows = [sum(w << width * i for i, w in enumerate(words[row::depth])) for row in range(depth)]
    table = memory.Memory(
        shape=width * place.banks, depth=depth, init=rows, attrs={"rom_style": "block"}
    )
    c.module.submodules += table
    port = table.read_port()
    c.drive(port.addr, address)
    c.drive(port.en, c.enable)
    banks = split(port.data, place.banks)
    if tail:
        banks.append(c.hold(lookup(c, tail, width, address[: tree_levels(len(tail))])))
    return c.hold(select(c.hold(address[bits:]), banks))


def lookup(c: Circuit, words: list[int], width: int, address: Bits) -> Bits:
    """A constant word, in the same cycle."""
    if len(set(words)) == 1:
        return c.wire(words[0], width)
    # The first attribute asks Yosys for LUTs, and the second asks Vivado.
    attributes = {"rom_block": "logic", "rom_style": "distributed"}
    table = memory.Memory(shape=width, depth=len(words), init=words, attrs=attributes)
    c.module.submodules += table
    port = table.read_port(domain="comb")
    c.drive(port.addr, address)
    return port.data


def constants(c: Circuit, values: list[int], index: Bits) -> Bits:
    """`values[index]`, in the same cycle."""
    if len(set(values)) == 1:
        return values[0]
    shape = Shape.cast(range(min(values), max(values) + 1))
    return c.wire(lookup(c, [v % (1 << shape.width) for v in values], shape.width, index), shape)


def table_bits(values: Array) -> int:
    return signed_bits(int(values.min()), int(values.max()))


class Records:
    """A ROM of named columns, each as narrow as it can be. A column of lists reads as a list."""

    def __init__(self, **columns: Array) -> None:
        self._columns = columns
        self._shapes = {
            name: Shape.cast(range(min(0, int(values.min())), max(2, int(values.max()) + 1)))
            for name, values in columns.items()
        }
        self._widths = [
            self._shapes[name].width for name, values in columns.items() for _ in values[:1].flat
        ]
        self.width = sum(self._widths)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def read(self, c: Circuit, place: Placement | None, address: Bits) -> SimpleNamespace:
        """A row, `READ_CYCLES` later."""
        words = packed(np.column_stack(list(self._columns.values())), self._widths)
        bits, row = iter(rom(c, place, words, self.width, address)), {}
        for name, values in self._columns.items():
            fields = [Signal(self._shapes[name], name=name) for _ in values[:1].flat]
            for field in fields:
                c.drive(field, Cat(islice(bits, len(field))))
            row[name] = fields if values.ndim > 1 else fields[0]
        return SimpleNamespace(**row)


def in_luts(depth: int) -> Placement:
    return Placement("lut", 1, depth, Resources())


def line_memory(name: str, cycles: int, width: int, copies: int = 1) -> Memory:
    """What a `line` of this length needs."""
    return Memory(name, max(1, cycles - READ_CYCLES), width, "ram", copies)


def line(c: Circuit, place: Placement, value: Bits, cycles: int) -> Bits:
    """A value, many cycles later."""
    if cycles < READ_CYCLES + 2:
        return c.delay(value, cycles)
    depth = cycles - READ_CYCLES
    address, _ = counter(c, depth, 1)
    return ram(c, place, depth, Write(address, value, c.enable), address)


def fifo(c: Circuit, place: Placement, depth: int, source: Stream, sink: Stream) -> None:
    if depth <= _DEEPEST_IN_REGISTERS:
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


def wrapped(value: Bits, depth: int) -> Bits:
    """A value below twice `depth`, modulo `depth`."""
    if depth.bit_count() == 1:
        return value[: tree_levels(depth)]
    over = value - depth
    return Mux(over[-1], value, over)[: tree_levels(depth)]
