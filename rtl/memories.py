"""RAMs, ROMs and delay lines, in the banks that their placements give."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from types import SimpleNamespace

import numpy as np
from amaranth.hdl import Cat, ClockSignal, Instance, Shape, Signal
from amaranth.lib import memory

from posefab.boards.board import Resources
from posefab.compile.fixed import signed_bits
from posefab.compile.memory import URAM_SHAPE, Memory, Placement
from posefab.rtl.circuit import Bits, Circuit, chunks, counter, select, split, tree_levels
from posefab.runtime.stream import Array

READ_CYCLES = 2  # from an address to its word: one for the memory, one to choose among banks


@dataclass(frozen=True, eq=False)
class Write:
    address: Bits
    data: Bits
    when: Bits


def in_luts(depth: int) -> Placement:
    return Placement("lut", 1, depth, Resources())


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
                "posefab_ram",
                p_STYLE="block" if place.place == "bram" else "distributed",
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
