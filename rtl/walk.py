"""The sliding window: pixels enter a ring while loops read the ones that came before them.

The ring holds enough that pixels can arrive and leave at an even pace, also under a stride and
from one frame into the next. So the loops never wait, and the FIFOs beside them stay shallow.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Const, Mux, Signal, signed

from posefab.boards.board import Resources
from posefab.compile.backend import Timetable
from posefab.compile.fixed import Format
from posefab.compile.graph import Shape
from posefab.compile.memory import Memory, Placement
from posefab.compile.offers import divisors
from posefab.compile.window import Pair, Window
from posefab.rtl import costs
from posefab.rtl.circuit import (
    Bits,
    Circuit,
    Odometer,
    Stream,
    counter,
    in_range,
    select,
    shape_of,
    split,
    tree_levels,
)
from posefab.rtl.kernel import RtlKernel
from posefab.rtl.memories import READ_CYCLES, Write, constants, ram
from posefab.runtime.stream import Array

_ADDRESS_CYCLES = 2
TAP_CYCLES = _ADDRESS_CYCLES + READ_CYCLES + 1  # from a step of the loops to its values
_MOST_READERS = 9


class Loop(NamedTuple):
    """How far each turn moves the place that is read, in pixels and in words of a pixel."""

    turns: int
    down: int = 0
    across: int = 0
    words: int = 0
    marks: Array | None = None  # for uneven turns, how many such moves come before each

    @property
    def places(self) -> Array:
        return np.arange(self.turns) if self.marks is None else self.marks

    @property
    def last(self) -> int:
        return self.turns - 1 if self.marks is None else int(self.marks[-1])


@dataclass(frozen=True, eq=False)
class Walk:
    """The `pixels` loops visit each result, and the `steps` loops take a cycle for each turn."""

    source: Shape
    numbers: Format
    lanes: int  # channels in a word of the ring
    corner: Pair  # where the first step reads
    pixels: tuple[Loop, ...]
    steps: tuple[Loop, ...]
    readers: tuple[Pair, ...] = ((0, 0),)  # taps read at once, each from its own copy of the ring
    rest: int = 0  # the shortest pause between steps, if they pause at all

    @property
    def words(self) -> int:
        return self.source.channels // self.lanes

    @cached_property
    def pixel_cycles(self) -> int:
        return math.prod(loop.turns for loop in self.steps)

    @cached_property
    def cycles(self) -> int:
        results = math.prod(loop.turns for loop in self.pixels)
        return max(self.source.pixels * self.words, results * self.pixel_cycles)

    def raster(self, down: int, across: int) -> int:
        return down * self.source.width + across

    @cached_property
    def span(self) -> int:
        """The pixels from the first that a result reads to the last."""
        walked = sum(loop.last * self.raster(loop.down, loop.across) for loop in self.steps)
        return walked + max(self.raster(*reader) for reader in self.readers) + 1

    def reach(self, axis: int) -> Pair:
        """The least and the greatest coordinate that is read."""
        walked = sum(p.last * (p.across if axis else p.down) for p in self.pixels + self.steps)
        return self.corner[axis], self.corner[axis] + walked + max(r[axis] for r in self.readers)

    def leaves_map(self, axis: int) -> bool:
        low, high = self.reach(axis)
        return low < 0 or high >= self.source[axis]

    def origins(self) -> Array:
        """The first pixel that each result reads, in raster order."""
        moves = [p.places * self.raster(p.down, p.across) for p in self.pixels]
        return np.asarray(reduce(np.add.outer, moves).ravel() + self.raster(*self.corner))

    def times(self, cycles: int) -> tuple[Array, Array]:
        """When each pixel starts to load, and each result is done, in a frame of `cycles`."""
        count, origins = self.source.pixels, self.origins()
        loads = np.arange(count) * cycles // count
        starts = np.arange(len(origins)) * cycles // len(origins)
        needed = loads[np.clip(origins + self.span, 1, count) - 1] + self.words
        return loads, starts + (needed - starts).max() + self.rest + self.pixel_cycles

    @cached_property
    def kept(self) -> int:
        """How far a later result may start before the present one."""
        origins = np.concatenate([self.origins(), self.origins() + self.source.pixels])
        return int((origins - np.minimum.accumulate(origins[::-1])[::-1]).max())

    @cached_property
    def capacity(self) -> int:
        """The ring's size in pixels."""
        _, done = self.times(self.cycles)
        begun = (done + _ADDRESS_CYCLES + 2) * self.source.pixels // self.cycles + 1
        return max(self.span, int((begun - self.origins()).max())) + self.kept

    def ring(self, name: str = "ring") -> Memory:
        width = self.lanes * self.numbers.bits
        return Memory(name, self.capacity * self.words, width, "ram", len(self.readers))

    def logic(self) -> Resources:
        loops = [loop.turns for loop in self.pixels + self.steps]
        width, readers = self.lanes * self.numbers.bits, len(self.readers)
        level, address = self.span.bit_length() + 2, (self.span * self.words).bit_length()
        places = sum(self.source[a].bit_length() + 1 for a in (0, 1) if self.leaves_map(a))
        return (
            costs.counters(*loops, self.words, self.source.pixels, 2**address)
            + costs.logic(
                5 * level + 3 * address * readers + 3 * places, 3 * (level + address + places)
            )
            + costs.logic(costs.mux(self.words, width), (width + address) * readers + 30)
        )


@dataclass(frozen=True, eq=False)
class WalkKernel(RtlKernel):
    """A kernel that keeps the pace of one walk."""

    @cached_property
    @abstractmethod
    def walk(self) -> Walk: ...

    @property
    def cycles(self) -> int:
        return self.walk.cycles

    def timetable(self) -> Timetable:
        loads, done = self.walk.times(self.cycles)
        return Timetable((loads,), done)

    def memories(self) -> tuple[Memory, ...]:
        return (self.walk.ring(),)

    def outlet_logic(self) -> Resources:
        return costs.counters(self.walk.words) + costs.logic(5, self.node.word_bits)


def window_walk(
    source: Shape,
    numbers: Format,
    window: Window,
    lanes: int,
    together: Pair,
    outer: Sequence[Loop],
    inner: Sequence[Loop] = (),
) -> Walk:
    """For each turn of `outer`, all taps of a window, `together` at a time, round `inner`."""
    height, width, _ = window.shape(source, 1)
    (down, across), (rows, columns) = window.dilation, together
    taps = (
        Loop(window.kernel[0] // rows, down=rows * down),
        Loop(window.kernel[1] // columns, across=columns * across),
    )
    return Walk(
        source,
        numbers,
        lanes,
        (-window.before[0], -window.before[1]),
        (Loop(height, down=window.stride[0]), Loop(width, across=window.stride[1])),
        (*outer, *taps, *inner),
        tuple((y * down, x * across) for y in range(rows) for x in range(columns)),
    )


def tap_groups(window: Window) -> list[Pair]:
    """The blocks of taps that can be read at once: one shape for each size."""
    pairs = [(y, x) for y in divisors(window.kernel[0]) for x in divisors(window.kernel[1])]
    return list({y * x: (y, x) for y, x in pairs if y * x <= _MOST_READERS}.values())


@dataclass(frozen=True, eq=False)
class Taps:
    """`values` come `TAP_CYCLES` after the step that `valid` and `ends` describe."""

    valid: Bits
    digits: Sequence[Bits]  # of all loops
    ends: Sequence[Bits]  # whether the step ends each of the `steps` loops
    values: Sequence[Sequence[Bits]]  # [reader][lane]
    inside: Sequence[Bits]  # whether each reader's values lie on the map, and not in its padding


def slide(c: Circuit, walk: Walk, source: Stream, place: Placement, padding: int = 0) -> Taps:
    """The loops run on the circuit's enable. Loading does not wait for it."""
    valid = Signal()
    loops = Odometer(c, [loop.turns for loop in walk.pixels + walk.steps], valid)
    write = _pace(c, walk, source, loops, valid)
    values, insides = [], _insides(c, walk, loops, valid)
    for address, inside in zip(_addresses(c, walk, loops, valid), insides, strict=True):
        word = ram(c, place, walk.capacity * walk.words, write, address)
        lanes = split(word, walk.lanes, walk.numbers.signed)
        values.append(
            [c.hold(Mux(inside, x, padding), shape=shape_of(walk.numbers)) for x in lanes]
        )
    ends = loops.ends[len(walk.pixels) :]
    return Taps(valid, loops.digits, ends, values, [c.delay(x, 1) for x in insides])


def _pace(c: Circuit, walk: Walk, source: Stream, loops: Odometer, valid: Bits) -> Write:
    """Load while there is room, and step while the present result's pixels are all there."""
    free, count, first = c.gated(Const(1)), walk.source.pixels, walk.raster(*walk.corner)
    origins = walk.origins()
    leap = int(np.abs(np.diff(origins, append=first + count)).max())
    bound = walk.capacity + walk.span + abs(first) + leap + max(0, int(origins.max()) - count)
    room = Signal(range(-bound - 1, bound), init=walk.capacity - walk.kept - 1 + first)
    spare = Signal(range(-bound - 1, bound), init=-first - walk.span)
    frames = Signal(range(-2 - bound // count, 2 + bound // count), init=-1)  # loaded whole, less 1

    writing = c.wire(source.valid & ~room[-1])
    word, last_word = counter(free, walk.words, writing)
    c.drive(source.ready, ~room[-1] & last_word)
    loaded = c.wire(writing & last_word)
    _, last_pixel = counter(free, count, loaded)

    jumps = _moves(c, loops, walk.pixels, lambda p: walk.raster(p.down, p.across), count)
    jump = c.wire(Mux(valid, loops.change(jumps + [0] * len(walk.steps)), 0), room.shape())
    free.set(spare, spare - Mux(c.enable, jump, 0) + loaded)
    # A pixel stays until the last read of it has reached the ring.
    free.set(room, room + Mux(c.enable, _cleared(c, jump, _ADDRESS_CYCLES), 0) - loaded)
    free.set(frames, frames + (loaded & last_pixel) - (c.enable & valid & loops.ends[0]))
    c.drive(valid, _rested(c, walk.rest, ~spare[-1] | ~frames[-1]))

    address, _ = counter(free, walk.capacity * walk.words, writing)
    return Write(address, select(word, split(source.data, walk.words)), writing)


def _cleared(c: Circuit, value: Bits, cycles: int) -> Bits:
    for _ in range(cycles):
        late = Signal(value.shape())
        c.set(late, value)
        value = late
    return value


def _rested(c: Circuit, rest: int, wanted: Bits) -> Bits:
    """`wanted`, but low for at least `rest` cycles each time that it falls."""
    if rest < 2:
        return wanted
    left, resting = Signal(range(rest)), Signal()
    valid = c.wire(wanted & ~resting)
    pausing = c.wire(~valid & (left != 0))
    c.set(left, left - 1, pausing)
    c.set(left, rest - 1, valid)
    c.set(resting, pausing)
    return valid


def _moves(
    c: Circuit,
    odometer: Odometer,
    loops: Sequence[Loop],
    stride: Callable[[Loop], int],
    total: int = 0,
    modulus: int = 0,
) -> list[Bits]:
    """For `Odometer.change`: how a sum of places times strides moves, by `total` in a round."""
    reach = [loop.last * stride(loop) for loop in loops]
    moves = [np.array([total - sum(reach)])]
    moves += [np.diff(p.places) * stride(p) - sum(reach[i + 1 :]) for i, p in enumerate(loops)]
    return [
        constants(c, (move % modulus if modulus else move).tolist() or [0], digit)
        for move, digit in zip(moves, [0, *odometer.digits], strict=False)
    ]


def _addresses(c: Circuit, walk: Walk, loops: Odometer, valid: Bits) -> list[Bits]:
    words, depth = walk.words, walk.capacity * walk.words

    def stride(loop: Loop) -> int:
        return walk.raster(loop.down, loop.across) * words + loop.words

    moves = _moves(c, loops, walk.pixels + walk.steps, stride, walk.source.pixels * words, depth)
    address = Signal(range(depth), init=walk.raster(*walk.corner) * words % depth)
    move = c.hold(loops.change(moves))
    c.set(address, _wrapped(c.wire(address + move), depth), c.delay(valid, 1))
    offsets = [walk.raster(*reader) * words for reader in walk.readers]
    return [c.hold(_wrapped(c.wire(address + by), depth) if by else address) for by in offsets]


def _wrapped(value: Bits, depth: int) -> Bits:
    """A value below twice `depth`, modulo `depth`."""
    if depth.bit_count() == 1:
        return value[: tree_levels(depth)]
    over = value - depth
    return Mux(over[-1], value, over)[: tree_levels(depth)]


def _insides(c: Circuit, walk: Walk, loops: Odometer, valid: Bits) -> list[Bits]:
    """Whether each reader is on the map, in the cycle in which its word leaves the ring."""
    insides = [Const(1)] * len(walk.readers)
    for axis in filter(walk.leaves_map, (0, 1)):
        bits = max(map(abs, walk.reach(axis))).bit_length() + 1
        place = Signal(signed(bits), init=walk.corner[axis])
        moves = _moves(c, loops, walk.pixels + walk.steps, attrgetter(("down", "across")[axis]))
        c.set(place, place + c.hold(loops.change(moves), shape=bits), c.delay(valid, 1))
        on_map = {
            offset: c.hold(in_range(c.wire(place + offset, place.shape()), walk.source[axis]))
            for offset in sorted({reader[axis] for reader in walk.readers})
        }
        insides = [
            x & on_map[reader[axis]] for x, reader in zip(insides, walk.readers, strict=True)
        ]
    return [
        c.delay(inside, READ_CYCLES) if any(map(walk.leaves_map, (0, 1))) else inside
        for inside in insides
    ]
