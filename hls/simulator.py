"""The generated C++, running as concurrent processes over FIFOs of the planned depths."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from posefab.compile.backend import Trace
from posefab.compile.child import Child
from posefab.errors import Failed
from posefab.hls.executable import compile_simulator
from posefab.runtime.bundle import Bundle
from posefab.runtime.stream import Array

STREAMS_FILE = "streams.json"
# A frame may take a minute, and this long for each cycle of each layer, before it counts as hung.
_PATIENCE_S, _SECONDS_A_CYCLE = 60, 1e-4


@dataclass(frozen=True)
class _Fifo:
    variable: str
    depth: int
    full: bool  # its writer waits for room
    starved: bool  # its reader waits on an empty FIFO
    written: Array


class CSimulation:
    def __init__(self, bundle: Bundle) -> None:
        self._project = bundle.path / "project"
        executable = compile_simulator(self._project)
        self._ends = bundle.manifest
        work = sum(layer["cycles"] + layer["stall"] for layer in bundle.plan()["layers"])
        self._deadline = _PATIENCE_S + work * _SECONDS_A_CYCLE
        self._streams = json.loads((self._project / STREAMS_FILE).read_bytes())
        weights = self._project / "firmware" / "weights"
        self._child = Child(f"The C simulation of {self._project}", [executable], weights)
        self._unfinished = b""

    def exchange(self, packet: bytes) -> bytes | None:
        packets, fifos = self._run([packet], trace=False)
        if not packets and any(fifo.full for fifo in fifos):
            raise Failed(self._deadlock(fifos, 0))
        return packets[0] if packets else None

    def trace(self, packets: Sequence[bytes]) -> Trace:
        self.reset()
        outputs, fifos = self._run(packets, trace=True)
        known = [fifo for fifo in fifos if fifo.variable in self._streams]
        layers = {self._streams[fifo.variable]["layer"]: fifo.written for fifo in known}
        stuck = len(outputs) < len(packets)
        return Trace(outputs, layers, self._deadlock(fifos, len(outputs)) if stuck else None)

    def reset(self) -> None:
        self._child.stop()
        self._unfinished = b""

    def close(self) -> None:
        self._child.close()

    def _run(self, packets: Sequence[bytes], trace: bool) -> tuple[list[bytes], list[_Fifo]]:
        data = self._ends.video.beats(packets) if self._ends.video else b"".join(packets)
        frames = len(packets) * self._ends.frames_in(packets[0])
        room = (frames + 1) * self._ends.outputs.nbytes
        request = struct.pack("<4Q", trace, room, len(packets[0]), len(data)) + data
        with self._child.asked(request, self._deadline * frames):
            return self._packets(), [self._fifo() for _ in range(self._child.numbers()[0])]

    def _packets(self) -> list[bytes]:
        earlier = len(self._unfinished)
        # If the child stops here, nothing of this packet is kept.
        received, self._unfinished = self._unfinished, b""
        received += self._child.blob()
        ends = [0, *(earlier + end for end in self._child.numbers())]
        self._unfinished = received[ends[-1] :]
        return [received[start:end] for start, end in pairwise(ends)]

    def _fifo(self) -> _Fifo:
        name, (depth, full, starved) = self._child.blob().decode(), self._child.numbers()
        return _Fifo(
            name, depth, bool(full), bool(starved), np.frombuffer(self._child.blob(), "<i4")
        )

    def _deadlock(self, fifos: Sequence[_Fifo], frames: int) -> str:
        # Other full FIFOs only queue behind one whose reader waits for a different input.
        causes = [fifo for fifo in fifos if fifo.full and fifo.starved]
        if not causes:
            return f"The core gave no TLAST for frame {frames}, although no FIFO blocks it."
        names = "; ".join(
            f"{self._streams.get(fifo.variable, {}).get('fifo', 'added by hand')} "
            f"({fifo.variable}, depth {fifo.depth})"
            for fifo in causes
        )
        return (
            f"Deadlock in frame {frames}. This FIFO is full while its reader waits for another "
            f"input, so it is too shallow: {names}."
        )
