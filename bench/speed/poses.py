"""The integer pose-edge: on LSP beside MediaPipe, and on a video beside decoding alone."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from posefab.bench.speed.trial import Measurement, Trial, durations, expect, faster
from posefab.bench.targets import Figure
from posefab.compile.graph_file import load_graph
from posefab.compile.reference import Reference, plain_trace
from posefab.model_zoo import metrics
from posefab.model_zoo.datasets import public_data, read_dataset
from posefab.runtime.accelerator import Accelerator
from posefab.runtime.sources import open_source
from posefab.runtime.stream import Array

MODEL, VIDEO = "pose-edge", "pets09_s2l1/vtest.avi"
LIMB_JOINTS = [
    f"{side}_{joint}"
    for side in ("left", "right")
    for joint in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
]
BORDER = 40  # black pixels round a picture, with which MediaPipe finds more of the people
DECODE = """import sys, cv2
video, count = cv2.VideoCapture(sys.argv[1]), 0
while (frame := video.read()[1]) is not None:
    count += len(cv2.resize(frame, (240, 192), interpolation=cv2.INTER_AREA)) == 192
print(count)"""


class _Plain(Reference):
    """The operators' own arithmetic, with no tuned kernel of the reference's."""

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        names = [output.node for output in self.graph.outputs]
        found = plain_trace(self.graph, [x[None] for x in inputs], names)
        return [found[name][0] for name in names]


@dataclass(frozen=True)
class _People:
    pictures: Sequence[Array]
    truths: Array
    names: Sequence[str]

    def pck(self, guesses: Array) -> str:
        return f"{metrics.score(guesses, LIMB_JOINTS, self.truths, self.names).pck:.1f}%"


def time_pose(trial: Trial) -> Iterator[Measurement]:
    """The accuracies are of the very poses that were timed, on the joints that both have."""
    peer = trial.peer("mediapipe")
    dataset = read_dataset(public_data() / "lsp", "validation" if trial.small else "test")
    pictures, truths = zip(*dataset.views(), strict=True)
    people, bundle = _People(pictures, np.stack(truths), dataset.body.joints), trial.bundle(MODEL)
    with Accelerator(bundle, Reference(load_graph(bundle)), threshold=-math.inf) as model:
        model(pictures[0])
        ours, found = trial.once(lambda: [model(picture).poses[0] for picture in pictures])
    pck = people.pck(np.array([[pose.joints[name] for name in LIMB_JOINTS] for pose in found]))
    (theirs, plain), (_, framed) = (_mediapipe(trial, peer, people, b) for b in (0, BORDER))
    count = len(pictures)
    figure, detail = faster(
        "picture to poses", ours / count, {"MediaPipe": theirs / count}, least=3
    )
    accuracy = f"PCK@0.2 on {count} pictures {pck}, MediaPipe {plain} ({framed} with a border)"
    yield Measurement(figure, f"{detail}; {accuracy}")


def _mediapipe(
    trial: Trial, peer: Sequence[Path], people: _People, border: int
) -> tuple[float, str]:
    given, results = trial.folder / "pictures.npz", trial.folder / "mediapipe.npz"
    np.savez(given, *(np.pad(p, [(border, border)] * 2 + [(0, 0)]) for p in people.pictures))
    trial.process(*peer, given, results)
    with np.load(results) as found:
        joints = found["joints"][:, [found["names"].tolist().index(name) for name in LIMB_JOINTS]]
        seconds = float(found["processor" if trial.processor_time else "clock"])
    return seconds, people.pck(joints - border)


def time_video(trial: Trial) -> Iterator[Measurement]:
    video, bundle, out = public_data() / VIDEO, trial.bundle(MODEL), trial.folder / "video.jsonl"
    open_source(video)
    alone = trial.process(sys.executable, "-c", DECODE, video)
    run = trial.command("run", bundle, video, "-o", out, "--device=cpu", "--threshold=-inf")
    check_poses(bundle, video, out, int(alone.output))
    ratio = run.seconds / alone.seconds
    figure = Figure(f"run on {video.name}, times as long as decoding", ratio, "measured", most=5)
    yield Measurement(figure, durations({"posefab": run.seconds, "OpenCV": alone.seconds}))


def check_poses(bundle: Path, source: Path, out: Path, count: int) -> None:
    """Every frame has a line, and a few of them are computed again by the plain operators."""
    lines, step = out.read_text("utf-8").splitlines(), 1 + count // 8
    expect(len(lines) == count, f"{out} has {len(lines)} lines for {count} frames")
    with Accelerator(bundle, _Plain(load_graph(bundle)), threshold=-math.inf) as plain:
        for frame in islice(open_source(source), 0, None, step):
            wanted = json.loads(json.dumps([pose.record() for pose in plain(frame.data).poses]))
            got = json.loads(lines[frame.index])["poses"]
            expect(got == wanted, f"Frame {frame.index} of {source} has other poses")
