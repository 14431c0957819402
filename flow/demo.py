"""`make demo`: compile a pose network, verify it, and run a clip on the CPU and virtual board."""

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
BUNDLE = FOLDER / "bundle"
VIRTUAL_FRAMES = 4  # C simulation takes a second or so for each
SEED = 1_000_000  # of a swimmer that the model was not trained on


def demo(source: str | None) -> None:
    """Run the commands that a user would type, on `source` or on a rendered swimmer."""
    FOLDER.mkdir(exist_ok=True)
    if source:
        _poses("pose-edge", source)
        print(f"\nWatch {FOLDER / 'poses.mp4'}, and open {BUNDLE / 'report.html'}.")
    else:
        _swimmer(Clip(SEED), FOLDER / "swimmer.mp4", FOLDER / "strokes.html")


def _swimmer(clip: Clip, video: Path, report: Path) -> None:
    print(f"Rendering {video}.", flush=True)
    write_video(clip, video)
    _poses("swimmer", str(video))
    flow = f"--flow-speed={clip.flow_speed:.2f}"
    _posefab("strokes", video, "--model", BUNDLE, "--device", "cpu", flow, "-o", report)
    print(
        f"\nThe clip was rendered at {clip.cycles_per_minute:.1f} cycles and "
        f"{clip.kicks_per_minute:.0f} kicks a minute.\n"
        f"Watch {FOLDER / 'poses.mp4'}, and open {report} and {BUNDLE / 'report.html'}."
    )


def _poses(model: str, source: str) -> None:
    start = _first_frames(source, FOLDER / "start")
    _posefab("compile", model, "--board", "pynq-z2", "--frame", "720x576", "-o", BUNDLE)
    _posefab("verify", BUNDLE)
    results = [FOLDER / f"start-{device}.jsonl" for device in ("cpu", "virtual")]
    for device, result in zip(("cpu", "virtual"), results, strict=True):
        _posefab("run", BUNDLE, start, "--device", device, "--threshold=-inf", "-o", result)
    if results[0].read_bytes() != results[1].read_bytes():
        raise Failed(f"{results[0]} and {results[1]} differ.")
    print("The CPU and the virtual board give the same poses.")
    outputs = "-o", FOLDER / "poses.jsonl", "--render", FOLDER / "poses.mp4"
    _posefab("run", BUNDLE, source, "--device", "cpu", *outputs)


def _posefab(*arguments: object) -> None:
    words = list(map(str, arguments))
    print(f"\n$ posefab {shlex.join(words)}", flush=True)
    if status := cli.main(words):
        sys.exit(status)


def _first_frames(source: str, folder: Path) -> Path | str:
    frames = list(islice(open_source(source), VIRTUAL_FRAMES))
    if not frames[0].is_picture:
        return source
    folder.mkdir(exist_ok=True)
    for earlier in folder.glob("frame?.png"):
        earlier.unlink()
    for index, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"frame{index}.png"), frame.data[..., ::-1])
    return folder


if __name__ == "__main__":
    try:
        demo(sys.argv[1] if len(sys.argv) > 1 and sys.argv[1] else None)
    except PosefabError as error:
        print(f"posefab: {error}", file=sys.stderr)
        sys.exit(error.status)
