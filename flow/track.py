"""`posefab track`: from a video and each player's first box to legs, steps and cadence."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import astuple, dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from posefab.errors import Refused
from posefab.flow.arguments import check_fps, name_of
from posefab.flow.networks import open_running
from posefab.flow.run import files_read, write_all
from posefab.flow.summaries import table
from posefab.runtime.bundle import Bundle
from posefab.runtime.decoding import Result
from posefab.runtime.frames import Frame, Source
from posefab.runtime.interrupts import caught_interrupts
from posefab.runtime.legs import DeviceLegs, check_tracks
from posefab.runtime.live import Live, feed_of
from posefab.runtime.render import drawing_writer
from posefab.runtime.sources import open_source
from posefab.runtime.tracker import Tracker
from posefab.runtime.tracker.boxes import as_boxes, check_inside
from posefab.runtime.tracker.players import draw_players, team_record
from posefab.runtime.tracker.tally import PlayerSummary, Tally
from posefab.runtime.video import USUAL_FPS
from posefab.runtime.writers import JsonlWriter, WriterFactory, check_distinct, writing

MODEL = "label-grid"
_COLUMNS = "id", "frames seen", "hidden", "lost at", "stepping", "steps", "cadence (a minute)"


@dataclass(frozen=True)
class TrackSummary:
    """What `track` did. `fps` is None for pictures without a frame rate, and then no cadence is."""

    model: str
    device: str
    frames: int
    fps: float | None
    players: list[PlayerSummary]
    out: str
    render: str | None

    def __str__(self) -> str:
        rows: list[Sequence[object]] = [_COLUMNS]
        rows += [["-" if cell is None else cell for cell in astuple(p)] for p in self.players]
        device = self.device + " (the integer reference)" * (self.device in ("cpu", "cuda"))
        rate = "" if self.fps else " The pictures have no frame rate: give --fps for a cadence."
        ran = f"Tracked {len(self.players)} player(s) through {self.frames} frame(s)"
        return (
            f"{table(rows, right=range(len(_COLUMNS)))}\n\n{ran} with {self.model} on "
            f"{device}.{rate} Wrote {' and '.join(filter(None, (self.out, self.render)))}."
        )


def track(
    source: str | Path | int,
    boxes: Sequence[Sequence[float]],
    out: str | Path,
    *,
    start: int = 0,
    frames: int | None = None,
    model: str | Path | Bundle = MODEL,
    device: str | None = None,
    render: str | Path | None = None,
    fps: float | None = None,
) -> TrackSummary:
    """Follow each player from their first box, write their legs, and count their steps.

    Args:
        source: A video, a folder of its frames, a camera's number, a URL or a GStreamer pipeline.
        boxes: Each player's (x, y, width, height) in frame `start`: the top-left corner and the
            size, from head to foot, in the source's pixels. Ids count the boxes from 0.
        out: The .jsonl, which gets a line a frame.
        start: The first frame, counted from 0.
        frames: How many to track. By default, all the rest.
        model: A zoo name, a checkpoint or an exported .onnx, or else a bundle.
        device: For a bundle, as in `run`: by default "pynq". Other models have no bitstream, and
            run in integers on "cpu" or "cuda".
        render: An .mp4, a folder or (for one frame) a .png or .jpg, to draw the players into.
        fps: Frames a second as filmed, if the source states none or a wrong one.

    Raises:
        Refused: An argument or a frame cannot be used. Existing outputs are as they were.
        Failed: The device or the source broke down. The outputs hold the frames up to then, as
            they do after Ctrl-C or SIGTERM, which are the normal end of a live source's run.
    """
    team, video = as_boxes(boxes), open_source(source)
    check_fps(fps)
    count, rate = _count(video, start, frames), fps or video.fps
    # A device can take a minute to open, so whatever does not suit is refused first.
    width, height = _frame_size(video)
    for box in team:
        check_inside(box, width, height)
    outputs = [(Path(out), _lines(Path(out), len(team)))]
    if render:
        drawing = drawing_writer(Path(render), draw_players, count, rate or USUAL_FPS)
        outputs.append((Path(render), drawing))
    tally = Tally(len(team))
    with caught_interrupts() as interrupts, ExitStack() as stack:
        running = stack.enter_context(open_running(model, device, check_tracks))
        check_distinct([path for path, _ in outputs], files_read(running.bundle, video))
        writers = [stack.enter_context(writing(path, factory)) for path, factory in outputs]
        tracker = Tracker(DeviceLegs(running.bundle.manifest, running.device), team)
        if isinstance(video, Live):
            tracker.warm_up()
        feed = feed_of(video)
        wanted = islice(_from(stack.enter_context(closing(feed)), start), frames)
        done, _ = write_all(
            _results(wanted, tracker, tally, fps), writers, video, interrupts, count
        )
    players, drawn = tally.summaries(timed=rate is not None), str(render) if render else None
    return TrackSummary(name_of(model), running.device_name, done, rate, players, str(out), drawn)


def _count(video: Source, start: int, frames: int | None) -> int | None:
    """About how many frames will be tracked."""
    if start < 0:
        raise Refused(f"There is no frame {start}.", "Frames count from 0.")
    if frames is not None and frames < 1:
        raise Refused(f"{frames} frames cannot be tracked.", "Give --frames 1 or more.")
    if video.count is None:
        return frames
    if start >= (2 * video.count if video.fps else video.count):  # a video's count may be off
        raise _too_late(start, video.count)
    return max(1, min(video.count - start, frames or video.count))


def _too_late(start: int, count: int) -> Refused:
    return Refused(
        f"There is no frame {start}: the source has {count} frame(s).",
        f"Give a --start from 0 to {count - 1}.",
    )


def _frame_size(video: Source) -> tuple[int, int]:
    with closing(iter(video)) as frames:
        first = next(frames)
    if not first.is_picture:
        raise Refused(f"{first.source} holds samples, not pictures.", "Give a video or a camera.")
    return first.data.shape[1], first.data.shape[0]


def _lines(out: Path, players: int) -> WriterFactory:
    if out.suffix.lower() != ".jsonl":
        raise Refused(f"{out} does not end in .jsonl.", "Tracks are written as JSON lines.")
    return partial(JsonlWriter, record=partial(team_record, players))


def _from(frames: Iterable[Frame], start: int) -> Iterator[Frame]:
    count = 0
    for frame in frames:
        count = frame.index + 1
        if frame.index >= start:
            yield frame
    if count <= start:
        raise _too_late(start, count)


def _results(
    frames: Iterable[Frame], tracker: Tracker, tally: Tally, fps: float | None
) -> Iterator[Result]:
    for frame in frames:
        time = frame.index / (fps or USUAL_FPS) if fps or frame.time is None else frame.time
        players = tracker(frame.data, time)
        tally.add(frame.index, time, players)
        yield Result(frame, {}, list(players))
