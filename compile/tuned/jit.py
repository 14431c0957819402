"""Compiling a kernel with numba on its first call and keeping it on disk, and its arrays."""

from __future__ import annotations

import math
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from posefab.runtime.stream import Array

# numba notices a change only in a kernel's own file, so this one's digest joins each name.
_LANES = zlib.crc32(Path(__file__).with_name("lanes.py").read_bytes())
_NJIT: Any = numba.njit  # its types lack the option _nrt


class _Notice(event.Listener):
    """Explains the pause, once, to someone who is watching."""

    given = False

    def on_start(self, _: object) -> None:
        if not self.given and sys.stderr and sys.stderr.isatty():
            print("Compiling kernels for this processor, and keeping them.", file=sys.stderr)
        self.given = True

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Notice())  # type: ignore[no-untyped-call]


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel. It may call `lanes` and the kernels of its own file, and makes no arrays.

    It runs without the GIL and without reference counts.
    The cache lies beside the source, or else in the user's cache folder or NUMBA_CACHE_DIR.
    """
    function.__qualname__ += f"_{_LANES:08x}"
    kernel: Any = _NJIT(function, nogil=True, error_model="numpy", _nrt=False)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles anew
        kernel.enable_caching()
    return kernel  # type: ignore[no-any-return]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a kernel's inner loop, which costs no call."""
    return _NJIT(function, error_model="numpy", forceinline=True, _nrt=False)  # type: ignore[no-any-return]


def aligned(shape: tuple[int, ...], kind: Any) -> Array:
    """An empty array of 32-bit numbers that starts a cache line, which halves a vector's cost."""
    size = math.prod(shape)
    room = np.empty(size + 16, kind)
    skipped = -room.__array_interface__["data"][0] % 64 // 4
    return room[skipped : skipped + size].reshape(shape)


def read_only(array: Array) -> Array:
    """numba compiles anew for a read-only array. A kernel that may meet one is given no other."""
    view = array.view()
    view.flags.writeable = False
    return view
