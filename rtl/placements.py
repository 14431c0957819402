"""Where a memory can live. We tile it, so that the plan and the synthesis tool count alike."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from posefab.boards.board import Resources
from posefab.compile.memory import BRAM_SHAPES, URAM_SHAPE, Memory, Placement, ceil_div
from posefab.rtl import costs
from posefab.rtl.fifos import DEEPEST_IN_REGISTERS

_BANK = BRAM_SHAPES[0][0]
_DEEPEST_IN_LUTS = 2048
_LEAST_URAM_BITS = 4 << 20  # smaller RAMs stay in block RAM, which every part has


def placements(wanted: Memory) -> tuple[Placement, ...]:
    return _placements(replace(wanted, name=""))


@cache
def _placements(wanted: Memory) -> tuple[Placement, ...]:
    depth, width = wanted.depth, wanted.width
    if wanted.access == "fifo" and depth <= DEEPEST_IN_REGISTERS:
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
