"""Arguments that several commands take alike."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from posefab.errors import Refused
from posefab.model_zoo.names import ZOO
from posefab.runtime.bundle import Bundle
from posefab.runtime.manifest import has_manifest
from posefab.runtime.scratch import check_writable


def as_paths(given: Sequence[str | Path] | Path) -> list[Path]:
    """A lone path may stand for a list of one."""
    return [Path(given)] if isinstance(given, str | Path) else list(map(Path, given))


def is_bundle(model: str | Path | Bundle) -> bool:
    """Any folder is taken for one, unless it merely has a zoo model's name, as footage may."""
    if isinstance(model, Bundle):
        return True
    return has_manifest(Path(model)) if str(model) in ZOO else Path(model).is_dir()


def name_of(model: str | Path | Bundle) -> str:
    return str(model.path if isinstance(model, Bundle) else model)


def check_fps(fps: float | None) -> None:
    if fps is not None and not 1 <= fps <= 2000:
        raise Refused(f"A video cannot have {fps:g} frames a second.", "Give 1 to 2000.")


def check_new_file(path: Path, force: bool) -> None:
    """Refuse, before any training, a file that is taken or cannot be written."""
    if path.exists() and not force:
        raise Refused(f"{path} exists.", "Choose another name, or pass --force to replace it.")
    check_writable(path)
