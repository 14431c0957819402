"""The Verilog, as it is on disk, running cycle by cycle in Verilator."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from posefab.compile.backend import Profile, Trace
from posefab.compile.child import Child
from posefab.errors import Failed
from posefab.rtl.executable import compile_simulator
from posefab.rtl.index import IndexedLink, read_index
from posefab.runtime.bundle import Bundle
from posefab.runtime.stream import Array

_STALL_SEED = 1
_LONGEST_STALL = 20_000  # cycles, with a wide margin over main.cpp's spells
_SLOWDOWN = 20  # a frame that takes this many times its planned cycles has hung
_PATIENCE_S, _SECONDS_A_CYCLE = 60, 1e-4
_BLOCKED, _OFFERED = 1, 2  # a link's writer waits for room; its reader has a pixel


@dataclass(frozen=True)
class _Answer:
    packets: list[bytes]
    times: list[int]  # of the first beat in, and of each TLAST
    busy: Array  # each layer's working cycles up to each TLAST
    states: list[int]  # of each link at the end
    unsteady: bool
    words: list[bytes]  # that each link carried


class RtlSimulation:
    def __init__(self, bundle: Bundle) -> None:
        project, plan = bundle.path / "project", bundle.plan()
        self._index, self._ends = read_index(project), bundle.manifest
        self._cycles, self._latency = int(plan["cycles"]), int(plan["latency"])
        executable = compile_simulator(project, self._ends, self._index, self._cycles)
        command = executable, str(len(self._index.links))
        self._child = Child(f"The Verilog simulation of {project}", command, project)

    def exchange(self, packet: bytes) -> bytes | None:
        answer = self._run([packet], 1)
        if not answer.packets and any(state & _BLOCKED for state in answer.states):
            raise Failed(self._stuck(answer))
        return answer.packets[0] if answer.packets else None

    def trace(self, packets: Sequence[bytes]) -> Trace:
        """Both streams stall at random, and a reset has just cut a frame short."""
        self.reset()
        answer = self._run(packets, len(packets), checking=True)
        links = zip(self._index.links, answer.words, strict=True)
        layers = {link.source: _values(link, words) for link, words in links}
        fault = self._stuck(answer) if len(answer.packets) < len(packets) else None
        if answer.unsteady:
            fault = "A beat of out_stream changed or vanished before it was taken."
        return Trace(answer.packets, layers, fault)

    def profile(self, packets: Sequence[bytes], frames: int) -> Profile:
        """The input never runs out and the output never waits. The last frame is timed."""
        self.reset()
        answer = self._run(packets, frames, endless=True)
        self.reset()
        if len(answer.packets) < frames:
            raise Failed(self._stuck(answer))
        cycles, latency = answer.times[-1] - answer.times[-2], answer.times[1] - answer.times[0] + 1
        shares = (answer.busy[-1] - answer.busy[-2]) / cycles
        busy = dict(zip(self._index.layers.values(), shares.tolist(), strict=True))
        return Profile(answer.packets, cycles, latency, busy)

    def reset(self) -> None:
        self._child.stop()

    def close(self) -> None:
        self._child.close()

    def _run(
        self, packets: Sequence[bytes], frames: int, checking: bool = False, endless: bool = False
    ) -> _Answer:
        data = self._ends.video.beats(packets) if self._ends.video else b"".join(packets)
        patience = self._cycles + _LONGEST_STALL
        inside = frames * self._ends.frames_in(packets[0])
        limit = _SLOWDOWN * (inside * self._cycles + self._latency) + inside * patience
        reset_at = checking * (self._latency * 3 // 4 + 1)  # by then most layers are at work
        modes = frames, endless, checking, checking * _STALL_SEED, reset_at, patience, limit
        sizes = len(packets[0]), len(data), (inside + 1) * self._ends.outputs.nbytes
        request = struct.pack("<10Q", *modes, *sizes) + data
        with self._child.asked(request, _PATIENCE_S + limit * _SECONDS_A_CYCLE):
            return self._answer()

    def _answer(self) -> _Answer:
        child, layers, links = self._child, len(self._index.layers), len(self._index.links)
        received, ends, times = child.blob(), child.numbers(), child.numbers()
        reports, (unsteady,) = np.reshape(child.numbers(), (-1, layers + links)), child.numbers()
        packets = [received[start:end] for start, end in pairwise([0, *ends])]
        busy, states = reports[: len(ends), :layers], reports[-1, layers:].tolist()
        words = [child.blob() for _ in range(links)]
        return _Answer(packets, times, busy, states, bool(unsteady), words)

    def _stuck(self, answer: _Answer) -> str:
        """Other full FIFOs only queue behind one whose reader waits for a different input."""
        links = list(enumerate(zip(self._index.links, answer.states, strict=True)))
        starved = {link.reader for _, (link, state) in links if not state & _OFFERED}
        causes = [
            f"{link.fifo} (link_{number}, depth {link.depth})"
            for number, (link, state) in links
            if state & _BLOCKED and link.reader in starved
        ]
        frame = len(answer.packets)
        if not causes:
            return f"The core gave no TLAST for frame {frame}, although no FIFO blocks it."
        return (
            f"Deadlock in frame {frame}. This FIFO is full while its reader waits for another "
            f"input, so it is too shallow: {'; '.join(causes)}."
        )


def _values(link: IndexedLink, words: bytes) -> Array:
    """Each pixel came as whole 32-bit words."""
    width = link.channels * link.bits
    pixels = np.frombuffer(words, np.uint8).reshape(-1, (width + 31) // 32 * 4)
    bits = np.unpackbits(pixels, axis=1, count=width, bitorder="little").reshape(-1, link.bits)
    values = np.zeros(len(bits), np.int32)
    for place in range(link.bits):
        sign = -1 if link.signed and place == link.bits - 1 else 1
        values += bits[:, place].astype(np.int32) * (sign << place)
    return values
