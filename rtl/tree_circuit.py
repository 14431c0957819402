"""A pose tree's data path. Nothing in it waits, so every value has a fixed time after its cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from amaranth.hdl import Cat, Const, Mux, Signal, signed

from posefab.rtl.circuit import (
    Bits,
    Circuit,
    Stream,
    chunks,
    counter,
    in_range,
    larger,
    select,
    split,
    tree_levels,
)
from posefab.rtl.kernel import Placements
from posefab.rtl.memories import READ_CYCLES, Write, in_luts, line, ram
from posefab.rtl.tree_control import Place, Scan, Settings
from posefab.rtl.tree_layout import LOOKUP_CYCLES, TreeLayout


class TreeCircuit:
    """A stored score's most negative value stands for minus infinity. For arithmetic, that becomes
    a value twice as low, which no sum of finite terms brings back among the scores.
    """

    def __init__(self, c: Circuit, layout: TreeLayout, places: Placements) -> None:
        self.c, self.layout, self.places = c, layout, places
        self.bits, self.time = layout.op.score_bits, layout.term_time
        self.none, self.wide = -(1 << self.bits - 1), signed(self.bits + 2)
        self.start, self.done, self.next_candidate = Signal(), Signal(), Signal()
        self.candidate, self.last_candidate = counter(c, layout.op.candidates, self.next_candidate)
        sizes = [max(1, tree_levels(side)) for side in (layout.shape.width, layout.shape.height)]
        self.pose = Place(*(Signal(n, reset_less=True) for n in (*sizes, layout.cell_bits)))
        self.settings = Settings(c, layout, places["heads"], self.start, self.done)
        self.scan = Scan(c, layout, self.settings, self.pose, self.last_candidate)
        self.now = self.settings.now
        c.drive(self.done, self.scan.done)

    def build(self, source: Stream, sink: Stream) -> Bits:
        c, time = self.c, self.time
        busy, finished = Signal(), c.wire(self.done & self.settings.last)
        features, loaded = self._features(source, finished)
        c.drive(self.start, loaded & ~busy)
        settings = zip(self._sums(features), self.settings.roundings, strict=True)
        terms = [self.layout.rounding.build(c, total, own) for total, own in settings]

        gathered = Write(Signal(range(self._score_cells)), Signal(signed(self.bits)), Signal())
        address = c.hold(self.now.base + self.scan.late(self.scan.cell, time - READ_CYCLES - 2))
        stored = ram(c, self.places["scores"], self._score_cells, gathered, address)
        score = c.hold(Mux(self.now.fresh, 0, self._widened(stored)), shape=self.wide)
        values = [self._finite_if(self.scan.inside_at(time), score + term) for term in terms[::2]]

        offers = list(map(self._offer, range(len(values)), values, terms[1::2]))
        self._gather(values[0], offers, gathered)
        root, traced = self._ranked(stored), self._trace(values[0], terms[1])
        emitted = self._emit(root, traced, Cat(terms[:2]), finished, sink)
        c.set(busy, (busy | self.start) & ~emitted)
        return busy

    @property
    def _score_cells(self) -> int:
        return self.layout.op.joints * self.layout.shape.pixels

    def _widened(self, score: Bits) -> Bits:
        return Cat(score[:-1], score[-1] & score[:-1].any(), score[-1], score[-1]).as_signed()

    def _stored(self, value: Bits) -> Bits:
        lost = value[-1] & ~value[self.bits - 1 : -1].all()
        return self.c.hold(Mux(lost, self.none, value), shape=signed(self.bits))

    def _finite_if(self, finite: Bits, value: Bits) -> Bits:
        return self.c.hold(Mux(finite, value, 2 * self.none), shape=self.wide)

    def _features(self, source: Stream, finished: Bits) -> tuple[list[Bits], Bits]:
        """The scanned cell's features, and whether a whole frame of them is there."""
        c, cells, buffers = self.c, self.layout.shape.pixels, self.layout.buffers
        frames, writing = Signal(range(buffers + 1)), c.wire(source.valid & source.ready)
        c.drive(source.ready, frames != buffers)
        c.set(frames, frames + (writing & counter(c, cells, writing)[1]) - finished)
        write = Write(counter(c, buffers * cells, writing)[0], source.data, writing)
        address = c.hold(Mux(counter(c, buffers, finished)[0], cells, 0) + self.scan.cell)
        word = ram(c, self.places["features"], buffers * cells, write, address)
        return split(word, self.layout.shape.channels), frames.any()

    def _sums(self, features: Sequence[Bits]) -> list[Bits]:
        """Each term before its bias and rounding."""
        c, layout, weights = self.c, self.layout, self.settings.weights
        if not layout.op.selects:
            return layout.dots.build(c, features, weights)
        picked = [
            self._picked(pick, [features[row] for row in rows])
            for pick, rows in zip(self.now.picks, layout.choices, strict=True)
        ]
        gains = zip(picked, split(weights, len(picked)), strict=True)
        return [layout.dots.build(c, [value], gain)[0] for value, gain in gains]

    def _picked(self, index: Bits, options: Sequence[Bits]) -> Bits:
        """`options[index]`, `PICK_CYCLES` later. The index stays for a whole pass."""
        low = tree_levels(len(options)) // 2
        groups = [self.c.hold(select(index, group)) for group in chunks(options, 1 << low)]
        return self.c.hold(select(index[low:], groups))

    def _sweep(self, candidates: Sequence[Bits], later: Callable[[Bits], Bits]) -> Bits:
        """The best of the last candidate, the one before it a step earlier, and so on.

        It comes two cycles after the last.
        """
        c = self.c
        priced = [c.hold(candidate, shape=self.wide) for candidate in candidates]
        best = [Signal(self.wide, reset_less=True) for _ in priced]
        c.set(best[0], priced[0])
        if best[1:]:
            earlier = split(later(c.wire(Cat(best[:-1]))), len(priced) - 1, signed=True)
            for own, old, new in zip(best[1:], earlier, priced[1:], strict=True):
                c.set(own, larger(old, new))
        return best[-1]

    def _costs(self, engine: int) -> list[Sequence[Bits]]:
        """The rows of an engine's table, or the two halves of its parabola."""
        return chunks(self.settings.types[engine].costs, self.layout.border + 1)

    def _spread(self, engine: int, value: Bits) -> Bits:
        """The max-convolution, six cycles after `value`. The scan's border flushes it."""
        costs, length = self._costs(engine), self.layout.shape.width + self.layout.border
        value = self._finite_if(self.now.spreads, value)

        def across(row: Sequence[Bits]) -> Bits:
            return self._sweep([value - cost for cost in row], lambda x: x)

        if self.layout.op.tables:
            rows = list(map(across, costs))
        else:
            shared = across(costs[0])
            rows = [shared - cost for cost in costs[1]]
        down = self._sweep(rows, lambda x: line(self.c, self.places["lines"], x, length - 1))
        return self._stored(down)

    def _offer(self, engine: int, value: Bits, term: Bits) -> Bits:
        """Queue this pass's type, and give the last pass's type's score for the parent's cell."""
        c, depth = self.c, self.layout.shape.pixels + 2
        push, pop = self._queueing(engine)
        write = Write(counter(c, depth, push)[0], self._spread(engine, value), push)
        queued = ram(c, self.places["queues"], depth, write, counter(c, depth, pop)[0])
        absent = Mux(self.now.dequeues, 2 * self.none, 0)
        spread = Mux(c.delay(pop, READ_CYCLES), self._widened(queued), absent)
        return c.hold(c.hold(spread, shape=self.wide) + term, shape=self.wide)

    def _queueing(self, engine: int) -> tuple[Bits, Bits]:
        """When to push and to pop: for just those parents whose patch touches the child's map."""
        c, scan, border = self.c, self.scan, self.layout.border
        (height, width, _), early = self.layout.shape, self.time - READ_CYCLES - 3
        x, y, _ = scan.place_at(early)
        dx, dy = self.settings.types[engine].far
        has_parent = in_range(c.hold(x - dx), width) & in_range(c.hold(y - dy), height)
        dx, dy = self.settings.queued_far[engine]
        has_child = in_range(c.hold(x + dx), width + border) & in_range(
            c.hold(y + dy), height + border
        )
        push = scan.late(scan.active, early + 1) & self.now.spreads & has_parent
        pop = scan.inside_at(early + 1) & self.now.dequeues & has_child
        return c.delay(push, self.time + 6 - early), c.delay(pop, 1)

    def _gather(self, value: Bits, offers: Sequence[Bits], scores: Write) -> None:
        c, scan, now, levels = self.c, self.scan, self.now, tree_levels(len(offers) + 1)
        time, kept = self.time + 1 + levels, Signal(signed(self.bits))
        write = Write(scan.late(scan.cell, time + 1), kept, scan.inside_at(time + 1))
        address = scan.late(scan.cell, self.time - READ_CYCLES)
        old = ram(c, self.places["message"], self.layout.shape.pixels, write, address)
        best = c.reduced([*offers, self._finite_if(~now.first, self._widened(old))], larger)
        c.drive(kept, self._stored(best))
        total = c.hold(c.delay(value, levels) + Mux(now.combines, best, 0))
        c.drive(scores.data, self._stored(total))
        c.drive(scores.address, c.hold(now.base + write.address))
        c.drive(scores.when, c.delay(write.when & now.gathers, 1))

    def _ranked(self, stored: Bits) -> Bits:
        """The score and place of the present candidate's root. Ties go to the first found."""
        c, scan, length = self.c, self.scan, self.layout.shape.width + 1
        wanted = self.now.ranks & scan.inside_at(self.time - 1)
        rows = [c.hold(Mux(wanted, stored, self.none), shape=stored.shape())]
        for _ in range(2):
            rows.insert(0, line(c, in_luts(length), rows[0], length))
        near = [c.delay(row, age) for row in rows for age in (2, 1, 0)]
        wins = [near[4] > other for other in near[:4]] + [near[4] >= other for other in near[5:]]
        score = c.hold(Mux(c.hold(Cat(wins)).all(), near[3], self.none), shape=stored.shape())
        centre = zip(scan.place_at(self.time + 1), (1, 1, length), self.pose, strict=True)
        found = c.wire(Cat(score, *(c.hold(at - by, shape=len(like)) for at, by, like in centre)))

        roots = [Signal(len(found), reset_less=True) for _ in range(self.layout.op.candidates)]
        beats = [c.wire(score > root[: self.bits].as_signed()) for root in roots]
        for rank, root in enumerate(roots):
            c.set(
                root, Mux(beats[rank - 1], roots[rank - 1], found) if rank else found, beats[rank]
            )
            c.set(root, self.none % (1 << self.bits), self.settings.ready & self.now.ranks)
        return c.hold(select(self.candidate, roots))

    def _step(self) -> Bits:
        """What the traced cell's step costs, two cycles later."""
        c, scan, costs = self.c, self.scan, self._costs(0)
        if self.layout.op.tables:
            rows = [c.hold(select(scan.column, row)) for row in costs]
            return c.hold(select(scan.late(scan.row, 1), rows))
        return c.hold(c.hold(select(scan.column, costs[0])) + c.hold(select(scan.row, costs[1])))

    @property
    def _seeks(self) -> Bits:
        return self.now.traces & ~self.now.refines if self.layout.op.refines else self.now.traces

    def _trace(self, value: Bits, parent_term: Bits) -> Write:
        """Redo each candidate's maximum at its parent's cell, and note each better child."""
        c, scan, now, time = self.c, self.scan, self.now, self.time
        count = self.layout.op.candidates
        rest = c.hold(parent_term, scan.late(scan.probe, time)) - c.delay(self._step(), time - 2)
        total = c.hold(value + c.hold(rest), shape=self.wide)

        best, candidate = (
            Signal(signed(self.bits), reset_less=True),
            scan.late(self.candidate, time + 3),
        )
        note = Write(candidate, best, scan.late(scan.active, time + 3) & now.traces)
        noted = ram(c, in_luts(count), count, note, scan.late(self.candidate, time))
        better = c.wire(scan.inside_at(time + 2) & self._seeks & (total > best))
        c.set(best, total, better)
        c.set(best, Mux(now.first, self.none, noted), scan.late(scan.probe, time + 2))
        place = Cat(
            at[: len(like)] for at, like in zip(scan.place_at(time + 3), self.pose, strict=True)
        )
        return Write(self._pose_address(candidate, now.joint), place, c.delay(better, 1))

    def _pose_address(self, candidate: Bits, joint: Bits) -> Bits:
        return Cat(self.c.wire(joint, tree_levels(self.layout.op.joints)), candidate)

    def _noted(self, shifts: Bits) -> Write:
        """A joint's shifts are the terms at the cell that its pass probes."""
        scan, time = self.scan, self.time
        address = self._pose_address(scan.late(self.candidate, time), self.now.joint)
        return Write(address, shifts, scan.late(scan.probe, time) & self.now.refines)

    def _emit(self, root: Bits, traced: Write, shifts: Bits, finished: Bits, sink: Stream) -> Bits:
        """Look joints up for tracing, and in the end send them. Says when the last has left."""
        c, op = self.c, self.layout.op
        taken, emitting = c.wire(sink.valid & sink.ready), Signal()
        word, last_word = counter(c, 1 + 2 * op.joints, taken)
        c.drive(self.next_candidate, self.scan.end & self.now.traces | taken & last_word)
        emitted = c.wire(taken & last_word & self.last_candidate)
        c.set(emitting, (emitting | finished) & ~emitted)

        joint = c.wire(Mux(emitting, (word - 1)[1:], self.now.parent), tree_levels(op.joints))
        depth, address = op.candidates << len(joint), self._pose_address(self.candidate, joint)
        place = ram(c, in_luts(depth), depth, traced, address)
        c.set(Cat(self.pose), Mux(c.hold(joint == op.skeleton.root), root[self.bits :], place))
        position = Mux(word[0], self.pose.x, self.pose.y)
        if op.refines:
            moves = c.hold(ram(c, in_luts(depth), depth, self._noted(shifts), address))
            dx, dy = split(moves, 2, signed=True)
            position = position.shift_left(tree_levels(op.cell_steps)) + Mux(word[0], dx, dy)

        score = root[: self.bits].as_signed()
        coordinate = Mux(score == Const(self.none), 0, position)
        fetched = c.delay(finished | taken & ~emitted, 1 + LOOKUP_CYCLES)
        c.drive(sink.data, c.hold(Mux(word == 0, score, coordinate), fetched))
        c.set(sink.valid, sink.valid & ~sink.ready | fetched)
        return emitted
