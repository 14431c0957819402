"""`posefab run`: a source through a bundle, to a file of results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from posefab.errors import Refused
from posefab.flow.devices import open_device
from posefab.runtime.accelerator import Accelerator, Result, check_usable
from posefab.runtime.bundle import Bundle, as_bundle
from posefab.runtime.inputs import NamedSamples, encode_all
from posefab.runtime.interrupts import Interrupts, caught_interrupts
from posefab.runtime.legs import tracks
from posefab.runtime.live import Live
from posefab.runtime.manifest import MANIFEST
from posefab.runtime.pictures import is_picture_name
from posefab.runtime.render import render_writer
from posefab.runtime.sources import Source, open_source
from posefab.runtime.writers import check_distinct, result_writer, writing

Write = Callable[[Result], None]


@dataclass(frozen=True)
class RunSummary:
    """What a run did. `poses` is None for a model that finds none.

    `dropped` counts the frames of a live source that were passed over for newer ones, and
    `clipped` the samples with values clearly outside the input's range.
    """

    device: str
    frames: int
    poses: int | None
    out: str
    render: str | None
    dropped: int
    clipped: int

    def __str__(self) -> str:
        poses = "" if self.poses is None else f", {self.poses} pose(s)"
        written = " and ".join(filter(None, (self.out, self.render)))
        dropped = f" Dropped {self.dropped} frame(s) to keep up." if self.dropped else ""
        clipped = f" Clipped values in {self.clipped} sample(s)." if self.clipped else ""
        ran = f"Ran {self.frames} frame(s) on {self.device}{poses}."
        return f"{ran}{dropped}{clipped} Wrote {written}."


def run(
    bundle: Bundle | str | Path,
    source: str | Path | int,
    out: str | Path,
    device: str = "pynq",
    render: str | Path | None = None,
    threshold: float | None = None,
) -> RunSummary:
    """Run every frame of `source` through a bundle, and write the results to `out`.

    Args:
        bundle: The folder that `compile` wrote.
        source: A video, a picture, a folder of pictures, an .npy of samples, a camera's number,
            a URL or a GStreamer pipeline.
        out: A .jsonl for a line of poses a frame, or an .npz for float32 arrays by output name.
        device: "pynq", "virtual", "cpu" or "cuda". All give the same results.
        render: An .mp4, a folder or (for one picture) a .png or .jpg, to draw the poses into.
        threshold: The least score of a pose, by default the model's own. With -inf, every frame
            has a pose.

    Raises:
        Refused: An argument or a frame cannot be used. Existing outputs are as they were.
        Failed: The device or the source broke down. The outputs hold the frames up to then, as
            they do after Ctrl-C or SIGTERM, which are the normal end of a live source's run.
    """
    bundle = as_bundle(bundle)
    check_usable(bundle.manifest, threshold)
    opened = open_source(source)
    if tracks(bundle.manifest) and not isinstance(opened, NamedSamples):
        raise Refused(
            f"{bundle.path} takes crops around players, not whole frames.",
            f"Follow players with: posefab track {source} --model {bundle.path} --box X,Y,W,H",
        )
    with caught_interrupts() as interrupts, ExitStack() as stack:
        writers = _open_writers(stack, bundle, opened, Path(out), Path(render) if render else None)
        # A device can take a minute to open, so a source that does not suit is refused first.
        with closing(iter(opened)) as frames:
            encode_all(next(frames), bundle.manifest)
        accelerator = Accelerator(
            bundle, stack.enter_context(open_device(bundle, device)), threshold=threshold
        )
        results = stack.enter_context(closing(accelerator.stream(opened)))
        count, poses = write_all(results, writers, opened, interrupts, opened.count)
    found, drawn = poses if bundle.manifest.pose else None, str(render) if render else None
    return RunSummary(
        device, count, found, str(out), drawn, accelerator.dropped, accelerator.clipped
    )


def _open_writers(
    stack: ExitStack, bundle: Bundle, source: Source, out: Path, render: Path | None
) -> list[Write]:
    outputs = [(out, result_writer(out, bundle.manifest))]
    if render:
        outputs.append((render, render_writer(render, bundle.manifest, source)))
    check_distinct([path for path, _ in outputs], files_read(bundle, source))
    return [stack.enter_context(writing(path, factory)) for path, factory in outputs]


def files_read(bundle: Bundle, source: Source) -> list[Path]:
    own = [bundle.path / name for name in (MANIFEST, *bundle.manifest.files)]
    # Renders among the pictures would be read as pictures the next time.
    folders = {path.parent for path in source.files if is_picture_name(path)}
    return [*own, *source.files, *folders]


def write_all(
    results: Iterable[Result],
    writers: Sequence[Write],
    source: Source,
    interrupts: Interrupts,
    total: int | None,
) -> tuple[int, int]:
    """Write each result, and count the frames and the poses."""
    frames = poses = 0
    try:
        with tqdm(results, total=total, unit="frame", leave=False, disable=None) as progress:
            for result in progress:
                interrupts.hold()
                for write in writers:
                    write(result)
                frames, poses = frames + 1, poses + len(result.poses)
                interrupts.release()
    except KeyboardInterrupt:
        if not isinstance(source, Live):
            raise
    finally:
        interrupts.hold()  # until the outputs are complete
    return frames, poses
