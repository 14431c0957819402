"""Room to prepare a file or a folder, so that one rename puts it in place."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from posefab.errors import Refused


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden temporary folder in the folder of `path`, which is made if need be."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".posefab-", dir=path.parent)
    except OSError as error:
        raise Refused(
            f"{path} cannot be written: {error.strerror}.", "Choose a folder that you can write to."
        ) from None
    with scratch as name:
        yield Path(name)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` unless the block fails."""
    with scratch_beside(path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


def check_writable(path: Path) -> None:
    """Refuse a folder that cannot be written to. Call this before long work."""
    with scratch_beside(path):
        pass
