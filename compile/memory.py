"""Where a memory can live on a Zynq, and what each place costs in whole blocks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Literal

from posefab.boards.board import Resources

# "rom" is only read, "ram" has one reader and one writer, and "dual" has two readers.
Access = Literal["rom", "ram", "dual", "fifo"]
Place = Literal["lut", "bram", "uram"]

# Depth and width of one 18 Kb block. The first shape takes both of the block's data ports.
BRAM_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
URAM_SHAPE = (4096, 72)
_DEEPEST_IN_LUTS = 4096


@dataclass(frozen=True)
class Memory:
    name: str
    depth: int
    width: int
    access: Access
    copies: int = 1  # alike, and all in one place


@dataclass(frozen=True)
class Placement:
    """A memory in one place, split into `banks` of `bank_depth` words."""

    place: Place
    banks: int
    bank_depth: int
    resources: Resources


def ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)


def next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def mux_luts(ways: int, width: int) -> int:
    """A LUT selects one of four, so each one removes three candidates."""
    return width * ceil_div(ways - 1, 3)


def placements(memory: Memory) -> tuple[Placement, ...]:
    return _placements(memory.depth, memory.width, memory.access)


@cache
def _placements(depth: int, width: int, access: Access) -> tuple[Placement, ...]:
    found = [in_bram(depth, width, access)]
    if depth <= _DEEPEST_IN_LUTS:
        found.append(Placement("lut", 1, depth, in_luts(depth, width, access)))
    # UltraRAM on these parts starts as zeros, so it cannot hold weights.
    if access != "rom" and depth > 64:
        found.append(_in_blocks("uram", URAM_SHAPE, depth, width, access))
    return tuple(found)


def in_bram(depth: int, width: int, access: Access) -> Placement:
    shapes = BRAM_SHAPES[1:] if access == "dual" else BRAM_SHAPES
    tilings = [_in_blocks("bram", shape, depth, width, access) for shape in shapes]
    return min(tilings, key=lambda tiling: (tiling.resources.bram18, tiling.resources.lut))


def _in_blocks(
    place: Place, shape: tuple[int, int], depth: int, width: int, access: Access
) -> Placement:
    # A FIFO cannot be split into banks by hand, and the tools may round its depth up.
    banks = ceil_div(next_power_of_two(depth) if access == "fifo" else depth, shape[0])
    blocks = banks * ceil_div(width, shape[1])
    cost = Resources(lut=mux_luts(banks, width) * (2 if access == "dual" else 1))
    cost += Resources(bram18=blocks) if place == "bram" else Resources(uram=blocks)
    if access == "fifo":
        cost += Resources(lut=width + 50, ff=2 * width + 40)  # the bypass and output registers
    return Placement(place, banks, shape[0] if banks > 1 else depth, cost)


def in_luts(depth: int, width: int, access: Access) -> Resources:
    if access == "rom":
        # A slice joins four LUTs of 64 bits with no further logic.
        luts = width * ceil_div(depth, 64) + mux_luts(ceil_div(depth, 256), width)
        return Resources(lut=luts, ff=width)
    if access == "fifo":
        return _shift_register_fifo(depth, width)
    # Four LUTs hold 32 words of 6 bits or 64 words of 3, for one reader.
    rows, readers = ceil_div(depth, 64), 2 if access == "dual" else 1
    lutram = 4 * ceil_div(width, 6 if depth <= 32 else 3) * rows
    return Resources(lut=lutram + mux_luts(rows, width), lutram=lutram, ff=width) * readers


def _shift_register_fifo(depth: int, width: int) -> Resources:
    if depth <= 2:
        return Resources(lut=ceil_div(width, 2) + 10, ff=2 * width + 4)
    lutram = width * ceil_div(depth, 32)
    luts = lutram + mux_luts(ceil_div(depth, 128), width) + 20
    return Resources(lut=luts, lutram=lutram, ff=12)
