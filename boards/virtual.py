"""A board with no hardware: the real pynq package over a model of the DMA and a simulated core."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from posefab.boards.design import BlockDesign
from posefab.boards.dma_model import Fault, Faults, Simulator
from posefab.boards.handoff import write_placeholder
from posefab.errors import Refused

__all__ = ["Fault", "Faults", "Simulator", "virtual_board", "why_unavailable"]


def why_unavailable() -> Refused | None:
    """pynq can be installed and still not import, as with pycparser 3."""
    remedy = "Run: pip install 'posefab[virtual]'"
    try:
        importlib.import_module("posefab.boards.pynq_device")
    except ImportError as error:
        return Refused(
            f"The virtual board needs the pynq package, which does not import: {error}.", remedy
        )
    return None


@contextmanager
def virtual_board(
    design: BlockDesign,
    simulator: Simulator,
    poll_limit: int = 50_000,
    faults: Faults | None = None,
) -> Iterator[Path]:
    """Make a virtual board pynq's active device, and yield the .bit to give to `pynq.Overlay`.

    Where a real board would hang, the register read raises `Failed` after `poll_limit` polls.
    Whatever the simulator raises comes out of the pynq call that ran it. pynq has one active
    device for the whole process, so boards must be closed in the reverse order of opening.
    """
    if refusal := why_unavailable():
        raise refusal
    from posefab.boards.pynq_device import VirtualDevice, activated

    device = VirtualDevice(design.board.family, simulator, poll_limit, faults or Faults())
    with TemporaryDirectory(prefix="posefab-virtual-") as folder, activated(device):
        yield write_placeholder(design, Path(folder))
