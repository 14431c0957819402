"""`make demo`: compile pose-edge, verify it, and run a clip on the CPU and the virtual board."""

from __future__ import annotations

import shlex
import sys
from itertools import islice
from pathlib import Path

import cv2

from posefab.errors import Failed, PosefabError
from posefab.flow import cli
from posefab.model_zoo.swimmers import Clip, write_video
from posefab.runtime.sources import open_source

FOLDER = Path("demo")
VIRTUAL_FRAMES = 8  # C simulation takes a second or so for each


def demo(source: str | None) -> None:
    """Run the commands that a user would type, on `source` or on a rendered figure."""
    FOLDER.mkdir(exist_ok=True)
    clip = source or _render_clip(FOLDER / "figure.mp4")
    start, bundle = _first_frames(clip, FOLDER / "start"), FOLDER / "bundle"
    _posefab("compile", "pose-edge", "--board", "pynq-z2", "--frame", "720x576", "-o", bundle)
    _posefab("verify", bundle)
    results = [FOLDER / f"start-{device}.jsonl" for device in ("cpu", "virtual")]
    for device, result in zip(("cpu", "virtual"), results, strict=True):
        _posefab("run", bundle, start, "--device", device, "--threshold=-inf", "-o", result)
    if results[0].read_bytes() != results[1].read_bytes():
        raise Failed(f"{results[0]} and {results[1]} differ.")
    print("The CPU and the virtual board give the same poses.")
    drawn = FOLDER / "poses.mp4"
    _posefab(
        "run", bundle, clip, "--device", "cpu", "-o", FOLDER / "poses.jsonl", "--render", drawn
    )
    print(f"\nWatch {drawn}, and open {bundle / 'report.html'}.")


def _posefab(*arguments: object) -> None:
    words = list(map(str, arguments))
    print(f"\n$ posefab {shlex.join(words)}", flush=True)
    if status := cli.main(words):
        sys.exit(status)


def _render_clip(path: Path) -> str:
    write_video(Clip(0, 1), path)
    return str(path)


def _first_frames(source: str, folder: Path) -> Path | str:
    frames = list(islice(open_source(source), VIRTUAL_FRAMES))
    if not frames[0].is_picture:
        return source
    folder.mkdir(exist_ok=True)
    for index in range(VIRTUAL_FRAMES):
        (folder / f"frame{index}.png").unlink(missing_ok=True)
    for index, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"frame{index}.png"), frame.data[..., ::-1])
    return folder


if __name__ == "__main__":
    try:
        demo(sys.argv[1] if len(sys.argv) > 1 and sys.argv[1] else None)
    except PosefabError as error:
        print(f"posefab: {error}", file=sys.stderr)
        sys.exit(error.status)
