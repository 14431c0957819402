"""`posefab key-poses`: classifiers for a user's own key poses, from videos and a CSV."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from posefab.errors import Refused
from posefab.flow.arguments import as_paths, check_new_file
from posefab.flow.networks import open_pose_model
from posefab.flow.strokes import MODEL, check_numbers, open_video, watch
from posefab.flow.summaries import table
from posefab.model_zoo.key_frame_list import LAYOUT, KeyFrame, read_key_frames
from posefab.model_zoo.key_pose_training import Labelled, fit_key_poses
from posefab.runtime.bundle import Bundle
from posefab.runtime.frames import Source
from posefab.runtime.kinematics.figures import analyse
from posefab.runtime.kinematics.key_poses import KeyPoses, save_key_poses
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.live import Live
from posefab.runtime.writers import check_not_folder

NEAR = 2.5  # frames between a listed key frame and one that counts as the same
POOR = (
    "\nMost were not found again, so do not rely on these classifiers. Check that the frames are "
    "those of these videos, and that `posefab strokes` finds a rate in each."
)


@dataclass(frozen=True)
class Learned:
    """For each key pose, the frames that were listed, and how many of them are found again."""

    output: str
    listed: dict[str, int]
    found: dict[str, int]

    def __str__(self) -> str:
        rows = [(name, count, self.found[name]) for name, count in self.listed.items()]
        is_poor = 2 * sum(self.found.values()) < sum(self.listed.values())
        return (
            f"{table([('key pose', 'listed', 'found again'), *rows], right=(1, 2))}\n"
            f"Found again: within two frames, in the training videos. Wrote {self.output}."
            f"{POOR * is_poor}"
        )


def key_poses(
    key_frames: str | Path,
    videos: Sequence[str | Path] = (),
    *,
    output: str | Path,
    model: str | Path | Bundle = MODEL,
    device: str | None = None,
    fps: float | None = None,
    water_line: float | None = None,
    seed: int = 0,
    force: bool = False,
) -> Learned:
    """Train a classifier for each key pose that a CSV names, on a pose model's integer output.

    Args:
        key_frames: A CSV with the columns video, frame (from 0) and key_pose. For a single
            video, the first can be left out.
        videos: By default those that the CSV names, relative to its folder.
        output: The .npz to write, for `strokes` and `compile_model` to take as `key_poses`.
        model: As for `strokes`, and so are `device`, `fps` and `water_line`.
        seed: For the first weights and the choice of examples.
        force: Replace `output` if it exists.
    """
    _check_output(Path(output), force)
    check_numbers(fps, water_line)
    if not 0 <= seed < 2**32:
        raise Refused(f"The seed cannot be {seed}.", "Give one from 0 to 2^32 - 1.")
    listed = _by_video(Path(key_frames), list(dict.fromkeys(as_paths(videos))))
    sources = {path: _recorded(path, fps) for path in listed}
    with open_pose_model(model, device) as opened:
        motions = {path: watch(source, opened.network, fps) for path, source in sources.items()}
    labelled = [
        Labelled(motion, _by_name(listed[path], motion, path), water_line)
        for path, motion in motions.items()
    ]
    trained = fit_key_poses(labelled, seed)
    save_key_poses(trained, output)
    return _learned(trained, labelled, str(output))


def _check_output(path: Path, force: bool) -> None:
    if path.suffix.lower() != ".npz":
        raise Refused(f"{path} cannot hold key poses.", "Name a file that ends in .npz.")
    check_not_folder(path)
    check_new_file(path, force)


def _recorded(path: Path, fps: float | None) -> Source:
    source = open_video(path, fps)
    if isinstance(source, Live):
        raise Refused(f"{path} is live, so its frames cannot be listed.", "Record it first.")
    return source


def _by_video(path: Path, videos: list[Path]) -> dict[Path, list[KeyFrame]]:
    rows = read_key_frames(path)
    names = {row.video: row.line for row in reversed(rows)}
    if "" in names and len(videos) != 1:
        raise Refused(f"{path} names no videos, and {len(videos)} were given.", LAYOUT)
    files = {name: _video_named(name, videos, path, line) for name, line in names.items()}
    if unlisted := [video for video in videos if video not in files.values()]:
        raise Refused(f"{path} lists no frame of {unlisted[0]}.", "List some, or leave it out.")
    listed: dict[Path, list[KeyFrame]] = {}
    for row in rows:
        listed.setdefault(files[row.video], []).append(row)
    return dict(sorted(listed.items()))


def _video_named(name: str, videos: list[Path], path: Path, line: int) -> Path:
    """The file at that path from the CSV, or else the one of that name, in any case or ending."""
    if not name:
        return videos[0]
    named = PureWindowsPath(name)
    exact = path.parent / named.as_posix()
    if not videos and exact.exists():
        return exact
    known = videos or [file for file in path.parent.iterdir() if file != path]
    alike = [v for v in known if named.name.casefold() in (v.name.casefold(), v.stem.casefold())]
    matches = [video for video in known if video.resolve() == exact.resolve()] or alike
    if len(matches) != 1:
        raise Refused(
            f"Line {line} of {path} names the video {name!r}, and {len(matches)} files match.",
            "Give each video after the CSV, or write its path from the CSV's folder.",
        )
    return matches[0]


def _by_name(rows: list[KeyFrame], motion: Motion, video: Path) -> dict[str, list[int]]:
    frames: dict[str, set[int]] = {}
    last = motion.frames[-1]
    for row in rows:
        if row.frame > last:
            raise Refused(
                f"Line {row.line} lists frame {row.frame}, but {video} ends at {last}.",
                "Count frames from 0, and check the video's name.",
            )
        frames.setdefault(row.name, set()).add(row.frame)
    return {name: sorted(own) for name, own in frames.items()}


def _learned(trained: KeyPoses, videos: list[Labelled], output: str) -> Learned:
    listed, found = dict.fromkeys(trained.names, 0), dict.fromkeys(trained.names, 0)
    for video in videos:
        seen = analyse(video.motion, trained, water_line=video.water_line).key_frames
        for name, frames in video.key_frames.items():
            listed[name] += len(frames)
            found[name] += sum(any(abs(f - s) <= NEAR for s in seen.get(name, ())) for f in frames)
    return Learned(output, listed, found)
