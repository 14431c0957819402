"""The virtual board as a `pynq.Device`: the extension point through which pynq reaches hardware."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pynq
from numpy.typing import DTypeLike
from pynq.buffer import PynqBuffer
from pynq.metadata.runtime_metadata_parser import RuntimeMetadataParser
from pynqmetadata.frontends import Metadata

from posefab.boards.board import Family
from posefab.boards.design import DMA_NAME
from posefab.boards.dma_model import DmaModel, Faults, Simulator
from posefab.boards.memory import Allocation, Memory
from posefab.errors import Failed, Refused

# Overlay imports its drivers late. Doing it here shows a broken installation at once.
importlib.import_module("pynq.lib")

_ARCHITECTURES = {"zynq7000": "armv7l", "zynqmp": "aarch64"}
# The clock registers that pynq uses, as booted; all others in these blocks read as zero.
_CLOCK_BLOCKS = {"zynq7000": (0xF800_0000,), "zynqmp": (0xFF5E_0000, 0xFD1A_0000)}
_CLOCK_BLOCK_BYTES = 0x200
_BOOT_VALUES = {
    # ARM, DDR and IO PLLs at 26, 21 and 20 times 50 MHz; the CPU at half the first.
    "zynq7000": {
        0xF800_0100: 26 << 12,
        0xF800_0104: 21 << 12,
        0xF800_0108: 20 << 12,
        0xF800_0120: 2 << 8,
    },
    # IOPLL and APLL at 90 and 72 times 33.333 MHz, halved; the CPU at the second.
    "zynqmp": {0xFF5E_0020: 1 << 16 | 90 << 8, 0xFD1A_0020: 1 << 16 | 72 << 8, 0xFD1A_0060: 1 << 8},
}
_ABSENT = object()


class _Buffer(PynqBuffer):  # type: ignore[misc]
    device: Any = None  # pynq sets this, and in NumPy 2 an array's own is read-only


class VirtualDevice(pynq.Device):  # type: ignore[misc]
    """Clock registers, memory and, once an overlay is loaded, a DMA with the core behind it."""

    def __init__(self, family: Family, core: Simulator, poll_limit: int, faults: Faults) -> None:
        if family == "zynq7000" and int(pynq.__version__.split(".")[0]) >= 4:
            raise Refused(
                f"pynq {pynq.__version__} no longer supports the Zynq-7000.",
                "Install it as on those boards: pip install 'pynq<4'",
            )
        super().__init__("posefab-virtual")
        self.name = self.tag
        self.arch = _ARCHITECTURES[family]
        self.timestamp = ""
        self.capabilities = {"REGISTER_RW": True}
        self._core = core
        self._poll_limit = poll_limit
        self._faults = faults
        self._memory = Memory()
        self._clock_registers = _booted_registers(family)
        self._dma = DmaModel(self._memory, core, poll_limit, faults)
        self._dma_addresses = range(0)

    def get_bitfile_metadata(self, bitfile_name: str) -> Any:
        return RuntimeMetadataParser(Metadata(input=str(Path(bitfile_name).with_suffix(".hwh"))))

    def download(self, bitstream: Any, parser: Any) -> None:
        dma = parser.ip_dict[DMA_NAME]
        self._core.reset()
        self._dma = DmaModel(self._memory, self._core, self._poll_limit, self._faults)
        self._dma_addresses = range(dma["phys_addr"], dma["phys_addr"] + dma["addr_range"])
        self.post_download(bitstream, parser)

    def close(self) -> None:
        """There is no handle to give back."""

    def read_registers(self, address: int, length: int) -> bytes:
        words = (self._read(at) for at in range(address, address + length, 4))
        return b"".join(word.to_bytes(4, "little") for word in words)

    def write_registers(self, address: int, data: bytes) -> None:
        for offset in range(0, len(data), 4):
            self._write(address + offset, int.from_bytes(data[offset : offset + 4], "little"))

    def allocate(self, shape: int | tuple[int, ...], dtype: DTypeLike, **_: object) -> Any:
        """A buffer that is always cached, the case that asks the most of a driver."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if self._faults.largest_buffer is not None and size > self._faults.largest_buffer:
            raise RuntimeError(f"The virtual board has no room for {size} bytes.")
        block = self._memory.allocate(size)
        return _Buffer(
            shape, dtype, buffer=block.cached, device=self, device_address=block.address, bo=block
        )

    def flush(self, block: Allocation, offset: int, _pointer: int, size: int) -> None:
        block.flush(offset, size)

    def invalidate(self, block: Allocation, offset: int, _pointer: int, size: int) -> None:
        block.invalidate(offset, size)

    def _read(self, address: int) -> int:
        if address in self._clock_registers:
            return self._clock_registers[address]
        return self._dma.read(self._dma_offset(address))

    def _write(self, address: int, value: int) -> None:
        if address in self._clock_registers:
            self._clock_registers[address] = value
        else:
            self._dma.write(self._dma_offset(address), value)

    def _dma_offset(self, address: int) -> int:
        if address not in self._dma_addresses:
            raise Failed(
                f"Nothing answers at address 0x{address:08X}; a real board would hang here.",
                "Load the overlay first, and take addresses from it.",
            )
        return address - self._dma_addresses.start


@contextmanager
def activated(device: VirtualDevice) -> Iterator[None]:
    """Make `device` pynq's active device, and put pynq's process-wide state back afterwards."""
    with ExitStack() as stack:
        stack.enter_context(_replaced(pynq.Device, "_active_device", device))
        # Clocks remembers its first device, and pynq 3.0 takes the architecture from the host.
        stack.enter_context(_replaced(pynq.Clocks, "_real_instance", _ABSENT))
        stack.enter_context(_replaced(pynq.Clocks, "device", device))
        stack.enter_context(_replaced(pynq.ps, "CPU_ARCH", device.arch))
        yield


def _booted_registers(family: Family) -> dict[int, int]:
    offsets = range(0, _CLOCK_BLOCK_BYTES, 4)
    zeros = {block + offset: 0 for block in _CLOCK_BLOCKS[family] for offset in offsets}
    return zeros | _BOOT_VALUES[family]


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = vars(owner).get(name, _ABSENT)
    _assign(owner, name, value)
    try:
        yield
    finally:
        _assign(owner, name, before)


def _assign(owner: object, name: str, value: object) -> None:
    if value is not _ABSENT:
        setattr(owner, name, value)
    elif name in vars(owner):
        delattr(owner, name)
