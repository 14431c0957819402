"""How tensors lie on the AXI streams into and out of the core."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from posefab.errors import Failed, Refused

Array = NDArray[Any]
Layout = Literal["CHW", "C", "poses"]

NARROWEST_BEAT = 32
WIDEST_BEAT = 1024
_WORD = NARROWEST_BEAT // 8  # in bytes


@dataclass(frozen=True)
class Port:
    """One tensor on a stream. Its real value is `scale[c] * integer + offset[c]`."""

    name: str
    shape: tuple[int, int, int]  # height, width, channels
    bits: int
    signed: bool
    scale: tuple[float, ...]
    offset: tuple[float, ...]
    layout: Layout
    # An output that the model reshapes at its end: the sides of a sample in ONNX, and how many
    # channels lie together for each pixel there.
    sides: tuple[int, ...] | None = None
    interleaved: int = 1
    cell_steps: int = 1  # in poses, the integer coordinate of one cell
    pass_index: int = 0  # parts of a model that share no layer are its passes

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= (32 if self.signed else 31):
            raise ValueError(f"port {self.name!r}: {self.bits} bits do not fit an int32")
        if not len(self.scale) == len(self.offset) == self.shape[2]:
            raise ValueError(f"port {self.name!r} needs one scale and one offset a channel")

    @property
    def container_bits(self) -> int:
        return next(width for width in (8, 16, 32) if width >= self.bits)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"<{'i' if self.signed else 'u'}{self.container_bits // 8}")

    @property
    def pixel_bits(self) -> int:
        return self.shape[2] * self.container_bits

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def highest(self) -> int:
        return (1 << (self.bits - self.signed)) - 1

    @property
    def onnx_shape(self) -> tuple[int, ...]:
        """The shape of one sample as ONNX holds it."""
        height, width, channels = self.shape
        flat = (channels * height * width,)
        shapes = {"CHW": (channels, height, width), "C": flat, "poses": (height, width)}
        return shapes[self.layout] if self.sides is None else self.sides

    def to_real(self, integers: Array) -> NDArray[np.float32]:
        """Turn one sample of integers [H, W, C] into real values in ONNX's layout."""
        if self.layout == "poses":
            return self._real_poses(integers[:, :, 0])
        real: Array = integers * np.array(self.scale) + np.array(self.offset)
        return self.arranged(real)

    def arranged(self, values: Array) -> NDArray[np.float32]:
        """One sample [H, W, C] in ONNX's layout."""
        groups = values.reshape(-1, self.shape[2] // self.interleaved, self.interleaved)
        return groups.swapaxes(0, 1).astype(np.float32, order="C").reshape(self.onnx_shape)

    def _real_poses(self, records: Array) -> NDArray[np.float32]:
        real = records.astype(np.float32) / np.float32(self.cell_steps)
        scores = records[:, 0]
        real[:, 0] = scores * float(self.scale[0]) + self.offset[0]
        real[scores == self.lowest, 0] = -np.inf
        return real

    def to_integers(self, real: Array) -> Array:
        """Round real values [..., C] to the nearest integers (halves up) that the port holds."""
        steps = (real - np.array(self.offset)) / np.array(self.scale)
        integers: Array = np.clip(np.floor(steps + 0.5), self.lowest, self.highest)
        return integers.astype(self.dtype)

    def check(self, values: Array) -> None:
        """Refuse an array that is not one sample of this port's integers."""
        if values.shape != self.shape or values.dtype.kind not in "iu":
            raise Refused(
                f"{self.name!r} was given {values.dtype} values of shape {values.shape}.",
                f"Pass integers of shape {self.shape}: height, width, channels.",
            )
        self.check_range(values)

    def check_range(self, values: Array) -> None:
        if not values.size or (values.dtype == self.dtype and self.bits == self.container_bits):
            return
        least, most = int(values.min()), int(values.max())
        if least < self.lowest or most > self.highest:
            raise Refused(
                f"{self.name!r} was given values from {least} to {most}.",
                f"Keep them within {self.lowest} to {self.highest}.",
            )


@dataclass(frozen=True)
class Packet:
    """One frame on one stream: rows of its ports, one pixel a beat, with TLAST on the last beat.

    `order` gives the port of each row. A `counted` packet ends in a beat with the frame counter.
    """

    ports: tuple[Port, ...]
    order: tuple[int, ...]
    counted: bool

    def __post_init__(self) -> None:
        rows = [index for index, port in enumerate(self.ports) for _ in range(port.shape[0])]
        if sorted(self.order) != rows:
            raise ValueError("a packet's order must name each port once for each of its rows")

    @property
    def passes(self) -> int:
        return 1 + max(port.pass_index for port in self.ports)

    @property
    def batched(self) -> bool:
        """Whether frames may share a transfer. An answer then has TLAST where its frame had."""
        return self.passes > 1

    def of_pass(self, index: int) -> list[Port]:
        return [port for port in self.ports if port.pass_index == index]

    @cached_property
    def beat_bits(self) -> int:
        widest = max(port.pixel_bits for port in self.ports)
        return min(WIDEST_BEAT, max(NARROWEST_BEAT, 1 << (widest - 1).bit_length()))

    @property
    def beat_bytes(self) -> int:
        return self.beat_bits // 8

    def pixel_beats(self, port: Port) -> int:
        return -(-port.pixel_bits // self.beat_bits)

    @cached_property
    def beats(self) -> int:
        data = sum(port.shape[0] * port.shape[1] * self.pixel_beats(port) for port in self.ports)
        return data + self.counted

    @property
    def nbytes(self) -> int:
        return self.beats * self.beat_bytes

    def pack(
        self, arrays: Sequence[Array], out: Array | None = None, *, counter: int = 0
    ) -> NDArray[np.uint8]:
        """Write one integer array [H, W, C] a port as `nbytes` bytes, into `out` if given."""
        self.check(arrays)
        packet = np.empty(self.nbytes, np.uint8) if out is None else self._bytes(out)
        self.pack_frames([values[None] for values in arrays], packet)
        if self.counted:
            tail = (counter % 2**32).to_bytes(self.beat_bytes, "little")
            packet[-self.beat_bytes :] = np.frombuffer(tail, np.uint8)
        return packet

    def pack_frames(self, batches: Sequence[Array | None], out: Array) -> None:
        """Write checked arrays [N, H, W, C] into N packets. A port with None keeps its bytes."""
        words = np.frombuffer(out, "<u4").reshape(-1, self.nbytes // _WORD)
        for run in self._runs:
            port, batch = self.ports[run.port], batches[run.port]
            if batch is not None:
                values = np.ascontiguousarray(batch[:, run.rows], port.dtype)
                pixels = values.view(np.uint8).reshape(len(words), -1, port.pixel_bits // 8)
                _spread(pixels, words[:, run.span.start // _WORD : run.span.stop // _WORD])

    def unpack(self, buffer: bytes | Array) -> list[NDArray[np.int32]]:
        """Copy one array [H, W, C] a port out of a packet."""
        return [batch[0] for batch in self.unpack_frames(self._bytes(buffer))]

    def unpack_frames(self, buffer: bytes | Array) -> list[NDArray[np.int32]]:
        """Copy one array [N, H, W, C] a port out of N packets."""
        packets = np.frombuffer(buffer, np.uint8).reshape(-1, self.nbytes)
        batches = [np.empty((len(packets), *port.shape), np.int32) for port in self.ports]
        for run in self._runs:
            port, rows = self.ports[run.port], batches[run.port][:, run.rows]
            padded = np.ascontiguousarray(packets[:, run.span]).view(port.dtype)
            rows[...] = padded.reshape(*rows.shape[:3], -1)[..., : port.shape[2]]
        return batches

    def counter(self, buffer: bytes | Array) -> int:
        """The frame counter of a counted packet."""
        return int.from_bytes(self._bytes(buffer)[-self.beat_bytes :][:4].tobytes(), "little")

    def check(self, arrays: Sequence[Array]) -> None:
        """Refuse arrays that are not one sample for each port."""
        if len(arrays) != len(self.ports):
            names = ", ".join(repr(port.name) for port in self.ports)
            raise Refused(f"{len(arrays)} arrays were given.", f"Pass one for each of {names}.")
        for port, values in zip(self.ports, arrays, strict=True):
            port.check(values)

    def _bytes(self, buffer: bytes | Array) -> NDArray[np.uint8]:
        packet = np.frombuffer(buffer, np.uint8)
        if packet.size != self.nbytes:
            raise Failed(f"A packet has {packet.size} bytes where {self.nbytes} were expected.")
        return packet

    @cached_property
    def _runs(self) -> list[_Run]:
        runs, next_row, start = [], [0] * len(self.ports), 0
        for index, group in groupby(self.order):
            port, count = self.ports[index], len(list(group))
            end = start + count * port.shape[1] * self.pixel_beats(port) * self.beat_bytes
            rows = slice(next_row[index], next_row[index] + count)
            runs.append(_Run(index, rows, slice(start, end)))
            next_row[index], start = rows.stop, end
        return runs


@dataclass(frozen=True)
class _Run:
    """Rows of one port that follow each other on the stream, and the bytes that hold them."""

    port: int
    rows: slice
    span: slice


def _spread(pixels: Array, words: Array) -> None:
    """Copy bytes [frame, pixel, byte] to equal slots of words [frame, word], padded with zeros."""
    frames, count, size = pixels.shape
    slots = words.reshape(frames, count, -1)
    if slots.shape[2] == 1 and size == 1:
        slots[...] = pixels
        return
    if slots.shape[2] == 1 and size == 3:
        # Camera frames. Overlapping words, masked, are many times faster than copying by threes.
        loose: Array = np.ndarray((frames, count - 1), "<u4", pixels, strides=(3 * count, 3))
        np.bitwise_and(loose, np.uint32(0xFFFFFF), out=words[:, :-1])
        pixels, slots = pixels[:, -1:], slots[:, -1:]
    for frame, target in zip(pixels, slots, strict=True):
        target.view(np.uint8)[:, :size] = frame
        target.view(np.uint8)[:, size:] = 0
