"""`posefab strokes`: from a video or a camera to stroke rate, kicks and key poses."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from tqdm import tqdm

from posefab.errors import Failed, Refused
from posefab.flow.arguments import as_paths, check_fps, name_of
from posefab.flow.networks import open_pose_model
from posefab.flow.stroke_files import Strokes, check_outputs, headline, write_outputs
from posefab.flow.stroke_pictures import Album, RecentPictures, VideoPictures
from posefab.runtime.bundle import Bundle
from posefab.runtime.frames import Source
from posefab.runtime.interrupts import caught_interrupts
from posefab.runtime.kinematics.figures import Figures, analyse
from posefab.runtime.kinematics.follower import Network
from posefab.runtime.kinematics.key_poses import load_key_poses
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.kinematics.recording import MOST_FRAMES, Recording, Seen
from posefab.runtime.kinematics.running import RunningFigures
from posefab.runtime.live import Live
from posefab.runtime.pictures import Pictures
from posefab.runtime.sources import open_source
from posefab.runtime.video import USUAL_FPS, Video

__all__ = ["Strokes", "strokes", "watch"]

MODEL = "swimmer"


def strokes(
    source: str | Path | int,
    model: str | Path | Bundle = MODEL,
    *,
    device: str | None = None,
    outputs: Sequence[str | Path] = (),
    key_poses: str | Path | None = None,
    flow_speed: float | None = None,
    water_line: float | None = None,
    fps: float | None = None,
    on_update: Callable[[Figures], None] | None = None,
) -> Strokes:
    """Follow one athlete, and count their cycles. Without a reliable cycle, the rate is None.

    Args:
        source: A video, a folder of its frames, a camera's number, a URL or a GStreamer pipeline.
        model: A zoo name, a checkpoint or an exported .onnx, or else a bundle.
        device: For a bundle, as in `run`: by default "pynq". Other models have no bitstream, and
            run in integers on "cpu" or "cuda".
        outputs: Files to write: .html, .csv (a row a cycle) or .json.
        key_poses: Classifiers from `key_poses`. By default, those that go with the model.
        flow_speed: The water's, in metres a second, for the stroke length.
        water_line: Its y in the video's pixels. By default, just above the swimmer's trunk.
        fps: Frames a second as filmed, if the source states none or a wrong one.
        on_update: For a live source, called every few seconds with the latest figures, in another
            thread. By default they are printed to standard error.

    Raises:
        Refused: An argument cannot be used. Nothing was written.
        Failed: The device or the source broke down. A live run's outputs are written first, as
            they are after Ctrl-C or SIGTERM, which are its normal end.
    """
    check_numbers(fps, water_line, flow_speed)
    video = open_video(source, fps)
    paths = as_paths(outputs)
    check_outputs(paths, video.files)
    given = None if key_poses is None else load_key_poses(key_poses)
    with caught_interrupts() as interrupts, open_pose_model(model, device) as opened:
        network, classifiers = opened.network, given or opened.key_poses
        if classifiers:
            classifiers.places(network.joints)

        def figures(motion: Motion) -> Figures:
            return analyse(motion, classifiers, water_line=water_line, flow_speed=flow_speed)

        album: Album
        if isinstance(video, Live):
            album = RecentPictures()
            with RunningFigures(figures, on_update or _announce) as running:
                motion, failure = _watch_live(Recording(video, network, fps), album, running)
        else:
            album, motion, failure = VideoPictures(video), watch(video, network, fps), None
        interrupts.hold()  # until the outputs are complete
        result = Strokes(
            **vars(figures(motion)),
            source=_name(video),
            model=name_of(model),
            device=opened.device,
            frames=len(motion.frames),
            found=int(motion.present.sum()),
            outputs=tuple(map(str, paths)),
        )
        write_outputs(result, motion, network, album)
    if failure:
        raise failure
    return result


def watch(video: Source, network: Network, fps: float | None = None) -> Motion:
    """The athlete's joints in each frame of a recording."""
    recording = Recording(video, network, fps or (None if video.fps else USUAL_FPS))
    with _progress(recording, video.count) as frames:
        for _ in frames:
            _check_length(recording.count)
    return recording.motion()


def open_video(source: str | Path | int, fps: float | None) -> Source:
    video = open_source(source)
    if video.fps is None and not isinstance(video, Pictures):
        raise Refused(f"{source} holds samples, not pictures.", "Give a video or a camera.")
    if video.fps is None and fps is None and video.count != 1:
        raise Refused(f"The pictures in {source} have no frame rate.", "Give it with --fps.")
    _check_length(video.count or 0)
    return video


def check_numbers(
    fps: float | None, water_line: float | None, flow_speed: float | None = None
) -> None:
    check_fps(fps)
    if water_line is not None and not math.isfinite(water_line):
        raise Refused(f"The water line cannot be {water_line}.", "Give its y in pixels.")
    if flow_speed is not None and not 0 < flow_speed <= 20:
        raise Refused(f"The flow speed cannot be {flow_speed:g}.", "Give metres a second, to 20.")


def _check_length(frames: int) -> None:
    if frames > MOST_FRAMES:
        raise Refused(f"The video has over {MOST_FRAMES:,} frames.", "Cut it into shorter ones.")


def _name(video: Source) -> str:
    if isinstance(video, Live):
        return video.name
    if isinstance(video, Video) and not video.files:
        return video.where
    return (video.files[0].parent if len(video.files) > 1 else video.files[0]).name


def _watch_live(
    recording: Recording, album: RecentPictures, running: RunningFigures
) -> tuple[Motion, Failed | None]:
    try:
        with _progress(recording, None) as frames:
            for frame, is_found in frames:
                if is_found:
                    album.add(frame)
                running.offer(recording)
    except Failed as failure:
        return recording.motion(), failure
    except KeyboardInterrupt:
        pass
    return recording.motion(), None


@contextmanager
def _progress(recording: Recording, total: int | None) -> Iterator[Iterator[Seen]]:
    with (
        closing(iter(recording)) as frames,
        tqdm(frames, total=total, unit="frame", leave=False, disable=None) as progress,
    ):
        yield iter(progress)


def _announce(figures: Figures) -> None:
    tqdm.write(headline(figures), file=sys.stderr)
