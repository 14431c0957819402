"""Results to .jsonl and .npz, a frame at a time."""

from __future__ import annotations

import json
import math
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Protocol

from posefab.errors import Failed, Refused
from posefab.runtime.decoding import Result
from posefab.runtime.manifest import Manifest
from posefab.runtime.npz import NPY, open_member
from posefab.runtime.scratch import scratch_beside
from posefab.runtime.stream import Port


class Writer(Protocol):
    def write(self, result: Result) -> None: ...

    def close(self, keep: bool) -> None:
        """Leave a valid output with the frames so far, or else leave what was there before."""
        ...


# Takes the output's path, and an empty folder on the same disk.
WriterFactory = Callable[[Path, Path], Writer]


def result_writer(path: Path, manifest: Manifest) -> WriterFactory:
    """The writer for the ending of `path`."""
    ending = path.suffix.lower()
    if ending == ".npz":
        return partial(NpzWriter, manifest.outputs.ports)
    if ending != ".jsonl":
        raise Refused(f"{path} has no known ending.", "Use .jsonl for poses or .npz for arrays.")
    if manifest.pose is None:
        raise Refused(f"{path} would hold poses, but the model finds none.", "Write to an .npz.")
    return JsonlWriter


@contextmanager
def writing(path: Path, factory: WriterFactory) -> Iterator[Callable[[Result], None]]:
    """Yield a function that writes one result.

    A refusal leaves `path` as it was. Any other stop, Ctrl-C included, keeps the frames so far.
    """
    target = path.resolve()
    with scratch_beside(target) as scratch:
        writer, keep = factory(target, scratch), True
        try:
            yield _explained(path)(writer.write)
        except Refused:
            keep = False
            raise
        finally:
            with _explained(path):
                writer.close(keep)


def check_distinct(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input or another output, under whatever name."""
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise Refused(f"{outputs[0]} is named for two outputs.", "Give each its own name.")
    existing = [path for path in outputs if path.exists()]
    for source in inputs:
        for path in existing:
            if source.exists() and path.samefile(source):
                raise Refused(f"{path} is an input of this run.", "Write to another place.")


def check_not_folder(path: Path) -> None:
    if path.is_dir():
        raise Refused(f"{path} is a folder.", "Give the name of a file.")


class JsonlWriter:
    """Writes each line in place as it comes, so that another program can follow the file."""

    def __init__(
        self, path: Path, scratch: Path, record: Callable[[Result], object] | None = None
    ) -> None:
        check_not_folder(path)
        self._path, self._earlier = path, scratch / "earlier"
        self._record = record or frame_record
        self._file: IO[bytes] | None = None

    def write(self, result: Result) -> None:
        line = f"{json.dumps(self._record(result))}\n".encode()
        if self._file is None:
            if self._path.is_file():
                self._path.rename(self._earlier)
            self._file = self._path.open("wb", buffering=0)
        written = 0
        try:
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError:
            if written and self._file.seekable():  # a full disk must not leave half a line
                self._file.truncate(self._file.tell() - written)
            raise

    def close(self, keep: bool) -> None:
        if self._file is not None:
            self._file.close()
            if not keep:
                self._path.unlink()
        if self._earlier.exists() and not self._path.exists():
            self._earlier.rename(self._path)


class NpzWriter:
    """Spools each output to disk, since an array's length goes in front of its values."""

    def __init__(self, ports: Sequence[Port], path: Path, scratch: Path) -> None:
        check_not_folder(path)
        self._path, self._staged = path, scratch / "staged"
        self._spools = {port: (scratch / str(i)).open("w+b") for i, port in enumerate(ports)}
        self._frames = 0

    def write(self, result: Result) -> None:
        for port, spool in self._spools.items():
            spool.write(result.outputs[port.name].astype("<f4").tobytes())
        self._frames += 1

    def close(self, keep: bool) -> None:
        if keep and self._frames:
            with zipfile.ZipFile(self._staged, "w") as archive:
                for port, spool in self._spools.items():
                    with open_member(archive, port.name, zipfile.ZIP_STORED) as member:
                        _write_npy(member, spool, (self._frames, *port.onnx_shape))
            self._staged.replace(self._path)
        for spool in self._spools.values():
            spool.close()


def _write_npy(member: IO[bytes], spool: IO[bytes], shape: tuple[int, ...]) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    NPY.write_array_header_1_0(member, header)
    spool.truncate(4 * math.prod(shape))  # Ctrl-C may have come between two outputs of a frame
    spool.seek(0)
    shutil.copyfileobj(spool, member)


def frame_record(result: Result) -> dict[str, object]:
    frame, poses = result.frame, [pose.record() for pose in result.poses]
    time = {} if frame.time is None else {"time": round(frame.time, 6)}
    return {"frame": frame.index, **time, "source": frame.source, "poses": poses}


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failed(f"{path} cannot be written: {error.strerror}.", "Check the disk.") from None
