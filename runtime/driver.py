"""The core in the fabric, as a `Device`, through pynq."""

from __future__ import annotations

import logging
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posefab.boards.design import DMA_NAME
from posefab.errors import Failed, Refused
from posefab.runtime import host
from posefab.runtime.bundle import Bundle
from posefab.runtime.device import Answer, pass_of
from posefab.runtime.dma import CHECK_DESIGN, Dma, Fault
from posefab.runtime.manifest import Manifest
from posefab.runtime.parts import check_bitstream, check_board
from posefab.runtime.stream import Array
from posefab.runtime.vectors import Vectors

TIMEOUT_SECONDS, TIMEOUT_FRAMES = 2.0, 100  # a deadline is the longer of the two
RETRIES = 2
BATCH_FRAMES, BATCH_BYTES = 64, 2**22  # the most in one transfer, where frames may share it
OTHER_DEVICES = (
    "Off a board, choose --device virtual, cpu or cuda. On one, first run `source /etc/profile`."
)

log = logging.getLogger(__name__)


def open_board(
    bundle: Bundle, *, timeout: float | None = None, retries: int = RETRIES
) -> PynqDevice:
    """Load a built bundle into the fabric of this board, and check it on the test vectors."""
    host.check_root()
    board = _pynq().Device.active_device  # off a board, say that, not that the .bit is missing
    bitstream, vectors = bundle.bitstream(), Vectors(bundle)
    check_bitstream(bitstream, bundle.board)
    check_board(bundle.board, board.arch)
    timeout = timeout or max(TIMEOUT_SECONDS, TIMEOUT_FRAMES / bundle.plan()["fps"])
    with ExitStack() as undo:
        lock = undo.enter_context(ExitStack())
        lock.enter_context(host.sole_use_of_fabric())
        device = PynqDevice(bitstream, bundle.manifest, timeout=timeout, retries=retries, lock=lock)
        undo.callback(device.close)
        vectors.run(device, len(vectors))
        undo.pop_all()
    return device


@dataclass(eq=False)
class _Job:
    """One transfer, with its buffers in contiguous memory."""

    frames: int
    source: Any
    target: Any
    started: bool = False
    outputs: list[NDArray[np.int32]] | None = None  # [N, H, W, C]


class PynqDevice:
    """Loads a .bit on pynq's active device, real or virtual, and runs frames through its DMA.

    There are two pairs of buffers, so one frame is copied in while another is in the fabric.
    After a fault the overlay is loaded again, which is the only way to empty the core, and the
    frame is sent again, up to `retries` times. A frame gives its own result or raises `Failed`.
    Closing releases `lock`. It is for one thread at a time.
    """

    clock_mhz: float  # as read back
    faults = 0  # so far, cured or not
    _counter: int  # that the next answer must carry
    _in_step: bool  # whether every frame since the overlay was loaded has been answered

    def __init__(
        self,
        bitstream: Path,
        manifest: Manifest,
        *,
        timeout: float = TIMEOUT_SECONDS,
        retries: int = 0,
        lock: ExitStack | None = None,
    ) -> None:
        self._pynq = _pynq()
        self._bitstream, self._manifest = bitstream, manifest
        self._timeout, self._retries, self._lock = timeout, retries, lock
        self._jobs: deque[_Job] = deque()
        with self._loading():
            self._overlay = self._pynq.Overlay(str(bitstream.resolve()), download=False)
        if DMA_NAME not in self._overlay.ip_dict:
            raise Refused(
                f"{bitstream} has no DMA named {DMA_NAME!r}.",
                "Keep that name in the block design, and build again.",
            )
        self._load()
        self._sizes = manifest.inputs.nbytes, manifest.outputs.nbytes
        fitting = min(BATCH_FRAMES, max(1, BATCH_BYTES // max(self._sizes)))
        self._batch = fitting if manifest.inputs.batched else 1
        self._buffers = self._allocate([size * self._batch for size in self._sizes] * 2)
        self._turn = 0  # the first buffer of the pair that was filled last

    @property
    def fabric_seconds(self) -> float:
        """From the start of the last frame's transfer until its answer was seen to be in."""
        return self._dma.seconds

    def run(self, inputs: Sequence[Array]) -> list[NDArray[np.int32]]:
        return self.submit(inputs)()

    def submit(self, inputs: Sequence[Array]) -> Answer:
        self._manifest.inputs.check(inputs)
        job = self._send([values[None] for values in inputs], range(1))
        return lambda: [batch[0] for batch in self._outputs(job)]

    def run_pass(self, inputs: Mapping[str, Array]) -> dict[str, NDArray[np.int32]]:
        """The other passes work on whatever the buffer held, and their answers are dropped."""
        index, count = pass_of(self._manifest.inputs, inputs), len(next(iter(inputs.values())))
        given = [inputs.get(port.name) for port in self._manifest.inputs.ports]
        starts = range(0, count, self._batch)
        jobs = [self._send(given, range(at, min(at + self._batch, count))) for at in starts]
        ports = self._manifest.outputs.ports
        none = [np.empty((0, *port.shape), np.int32) for port in ports]
        return {
            port.name: np.concatenate(batches)
            for port, *batches in zip(ports, none, *map(self._outputs, jobs), strict=True)
            if port.pass_index == index
        }

    def close(self) -> None:
        if self._buffers and not self._in_step:
            self._stop()
        self._jobs.clear()
        while self._buffers:
            self._buffers.pop().freebuffer()
        if self._lock:
            self._lock.close()

    def _send(self, batches: Sequence[Array | None], samples: range) -> _Job:
        """Copy some samples in, as one transfer."""
        if not self._buffers:
            raise Refused("The device is closed.", "Open it again.")
        if len(self._jobs) == 2:
            self._advance()
        self._turn = 2 - self._turn if self._jobs else 0
        pair = zip(self._buffers[self._turn :], self._sizes, strict=False)
        job = _Job(len(samples), *(buffer[: len(samples) * size] for buffer, size in pair))
        taken = [None if x is None else x[samples.start : samples.stop] for x in batches]
        self._manifest.inputs.pack_frames(taken, job.source)
        self._jobs.append(job)
        self._start_next()
        return job

    def _outputs(self, job: _Job) -> list[NDArray[np.int32]]:
        while job.outputs is None:
            if job not in self._jobs:
                raise Failed("The device stopped before it answered this frame.", "Send it again.")
            self._advance()
        return job.outputs

    def _advance(self) -> None:
        """Finish the oldest frame, and set the fabric to work on the next before unpacking."""
        job = self._jobs[0]
        try:
            self._complete(job)
        finally:
            self._jobs.popleft()
        self._start_next()
        job.outputs = self._manifest.outputs.unpack_frames(job.target)

    def _complete(self, job: _Job) -> None:
        for attempt in range(self._retries + 1):
            try:
                self._try(job)
                return
            except Fault as fault:
                if attempt == self._retries:
                    self.faults += 1
                    tries = f" The frame was sent {attempt + 1} times." if attempt else ""
                    raise Failed(fault.cause + tries, fault.remedy) from None
                self._note(fault)

    def _try(self, job: _Job) -> None:
        if not job.started:
            if not self._in_step:
                self._stop()
                self._load()
            self._start(job)
        job.started = False  # whatever happens now, this transfer is over
        self._check_length(self._dma.finish(), len(job.target))
        for packet in np.frombuffer(job.target, np.uint8).reshape(job.frames, -1):
            self._check_counter(self._manifest.outputs.counter(packet))
            self._counter = (self._counter + 1) % 2**32
        self._in_step = True

    def _start_next(self) -> None:
        if self._jobs and self._in_step:
            try:
                self._start(self._jobs[0])
            except Fault as fault:
                self._note(fault)

    def _start(self, job: _Job) -> None:
        self._in_step = False
        self._dma.start(job.source, job.target)
        job.started = True

    def _note(self, fault: Fault) -> None:
        self.faults += 1
        log.warning("%s Loading the overlay and sending the frame again.", fault.cause)

    def _stop(self) -> None:
        # Cutting off a transfer can lock the bus or write to freed memory. A DMA that does not
        # even reset has been reported already.
        with suppress(Fault):
            self._dma.reset()

    def _load(self) -> None:
        with self._loading():
            self._overlay.download()
        self.clock_mhz = _set_clock(self._pynq.Clocks, self._manifest.clock_mhz)
        self._dma = Dma(self._overlay, DMA_NAME, self._timeout)
        self._counter, self._in_step = 0, True

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise Failed(
                f"pynq could not load {self._bitstream}: {str(error).rstrip('.')}.",
                "See what `dmesg` says of the FPGA manager.",
            ) from error

    def _allocate(self, sizes: Sequence[int]) -> list[Any]:
        if max(sizes) > self._dma.longest_packet:
            raise Refused(
                f"A packet has {max(sizes)} bytes, and the DMA moves {self._dma.longest_packet}.",
                "Compile for a smaller frame.",
            )
        try:
            # Cached, since the processor copies every frame in. pynq's DMA driver flushes.
            return [self._pynq.allocate((size,), np.uint8, cacheable=True) for size in sizes]
        except (OSError, RuntimeError, MemoryError) as error:
            raise Failed(
                f"There is too little contiguous memory for {sum(sizes):,} bytes of buffers "
                f"({host.contiguous_memory()}).",
                "Stop other programs that use it, or raise cma= on the kernel's command line.",
            ) from error

    def _check_length(self, received: int, expected: int) -> None:
        if received != expected:
            raise Fault(
                f"The core sent a short packet: {received} of {expected} bytes.", CHECK_DESIGN
            )

    def _check_counter(self, counter: int) -> None:
        if counter != self._counter:
            raise Fault(
                f"The core's frame counter is {counter} where {self._counter} was due, "
                "so the result may belong to another frame.",
                CHECK_DESIGN,
            )


def _pynq() -> Any:
    """The pynq package, provided that it has a device."""
    try:
        import pynq
    except ImportError as error:
        raise Refused(f"The pynq package cannot be imported ({error}).", OTHER_DEVICES) from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it warns of what it then raises
            _ = pynq.Device.active_device
    except RuntimeError:
        raise Refused("pynq finds no board on this machine.", OTHER_DEVICES) from None
    return pynq


def _set_clock(clocks: Any, wanted_mhz: float) -> float:
    """Set the fastest fabric clock that is not above the design's, and return what it reads.

    pynq 3 copies the design's divisors onto whatever PLL the board booted with, and its setter
    rounds to the nearest frequency, which may be one that the design was not timed for.
    """
    for percent in range(100, 50, -2):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of that rounding
            clocks.fclk0_mhz = wanted_mhz * percent / 100
        if wanted_mhz / 2 < (actual := float(clocks.fclk0_mhz)) <= wanted_mhz * 1.001:
            return actual
    raise Failed(
        f"The fabric clock reads {actual:g} MHz and cannot be set to {wanted_mhz:g} MHz.",
        "Compile for a clock that this board's PLL can give.",
    )
