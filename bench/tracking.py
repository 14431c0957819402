"""The tracker on public footage: its accuracy on TUD and PETS, and its speed on a match.

    python -m posefab.bench.tracking [tud] [pets] [pets-development] [speed] [--model MODEL]

It reads POSEFAB_DATA, and fails if a target is missed.
"""

from __future__ import annotations

import argparse
import csv
import math
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
import torch

from posefab.flow.networks import open_running
from posefab.runtime.decoding import Result
from posefab.runtime.label_grid import FILL, WINDOW
from posefab.runtime.legs import DeviceLegs, Legs, check_tracks
from posefab.runtime.pictures import read_picture
from posefab.runtime.sources import open_source
from posefab.runtime.stream import Array
from posefab.runtime.tracker import Tracker
from posefab.runtime.tracker.boxes import Box
from posefab.runtime.tracker.players import Player, team_record
from posefab.runtime.tracker.tally import Tally
from posefab.runtime.video import USUAL_FPS
from posefab.runtime.writers import JsonlWriter, writing

Row = dict[str, str]
Labels = list[dict[str, Box]]  # each frame's people

DATA = Path(os.environ.get("POSEFAB_DATA", "../shared/data"))
PAPER_JOINTS, PAPER_PELVIS = 14.7, 5.9  # window pixels
RUN, NEAR, KEPT = 40, 0.2, 0.85  # frames; a share of the height; a share of the frames
DEVELOPMENT = 200  # settings were chosen on the PETS frames before this one
PETS_SIZE = 768, 576
TEAM, RATE = 22, 29

# The people in the first frame of the match, model-labelled.
SOCCER = (
    (1240, 858, 24, 60),
    (1713, 966, 51, 95),
    (1762, 1008, 70, 102),
    (2059, 838, 28, 62),
    (2074, 869, 30, 89),
    (2158, 1125, 60, 158),
    (2207, 776, 24, 60),
    (2352, 785, 38, 65),
    (2426, 783, 32, 70),
    (2587, 740, 19, 47),
    (2606, 808, 42, 74),
    (2736, 814, 26, 80),
    (2532, 935, 42, 97),
    (2810, 949, 51, 95),
    (2747, 1004, 68, 129),
    (2990, 781, 23, 70),
    (3023, 743, 21, 55),
    (2452, 1302, 101, 184),
    (171, 1274, 38, 120),
)
LEAVING = range(12, 16)  # these run out of the picture
COPIED_ROWS = 700  # the next so many rows are copied into the sky, for a whole team of players


def tud(legs: Legs) -> bool:
    """Each walk from its first box. A window pixel is 1 / (0.85 x 128) of the labelled height.

    Two walks of one scene have some of each other's frames, with their labels: those pictures are
    cut round the other person. So the walks are scored as they are filed, and then put in order.
    """
    with (DATA / "tud_walking" / "labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    walks = [list(walk) for _, walk in groupby(rows, lambda row: row["sequence"])]
    mended = [list(_same_person(walk, rows)) for walk in walks]
    moved = sum(row is not other for row, other in zip(rows, chain(*mended), strict=True))
    _score_walks("as filed", legs, walks)
    return _score_walks(f"with {moved} put back in their walks", legs, mended)


def _followed(legs: Legs, walk: Sequence[Row]) -> Iterator[Player | None]:
    tracker = Tracker(legs, [_tud_box(walk[0])])
    for index, row in enumerate(walk):
        picture = read_picture(DATA / "tud_walking" / row["sequence"] / f"{row['frame']:0>5}.jpg")
        yield next(iter(tracker(picture, index / USUAL_FPS)), None)


def _same_person(walk: Sequence[Row], rows: Sequence[Row]) -> Iterator[Row]:
    """Of all the rows of each frame, the one whose box is nearest to the last. No tracker helps."""
    last = walk[0]
    for row in walk:
        rivals = [other for other in rows if _moment(other) == _moment(row)]
        last = rivals[int(np.argmin([math.dist(_tud_box(r), _tud_box(last)) for r in rivals]))]
        yield last


def _moment(row: Row) -> tuple[str, str]:
    return row["sequence"].rpartition("-")[0], row["frame"]


def _score_walks(title: str, legs: Legs, walks: Sequence[Sequence[Row]]) -> bool:
    found = [player for walk in walks for player in _followed(legs, walk)]
    errors = np.array([_errors(p, row) for p, row in zip(found, chain(*walks), strict=True) if p])
    joints, pelvis, lost = errors[:, :4].mean(), errors[:, 4].mean(), len(found) - len(errors)
    print(
        f"TUD, {len(found)} frames {title}, {lost} lost: joints {joints:.1f} (knees "
        f"{errors[:, :2].mean():.1f}, feet {errors[:, 2:4].mean():.1f}; the paper {PAPER_JOINTS}), "
        f"pelvis {pelvis:.1f} (the paper {PAPER_PELVIS}), in window pixels"
    )
    return bool(joints < PAPER_JOINTS and pelvis < PAPER_PELVIS and not lost)


def _errors(player: Player, row: Row) -> Array:
    """Of the knees, the feet and the pelvis. Points 4 and 8 are knees, 3 and 7 ankles."""
    point = {n: (float(row[f"p{n}_x"]), float(row[f"p{n}_y"])) for n in (3, 4, 7, 8, 9)}
    true = np.array([*sorted([point[4], point[8]]), *sorted([point[3], point[7]]), point[9]])
    misses = np.linalg.norm(true - [*player.joints.values(), player.pelvis], axis=1)
    return np.asarray(misses * FILL * WINDOW[1] / _tud_box(row).height)


def _tud_box(row: Row) -> Box:
    x1, y1, x2, y2 = (float(row[f"box_{name}"]) for name in ("x1", "y1", "x2", "y2"))
    return Box(min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1))


class _Run(NamedTuple):
    """`boxed` are tracked through `frames`, and the first `scored` of them are counted."""

    frames: range
    boxed: list[str]
    scored: int


def pets(legs: Legs, first: int = DEVELOPMENT, last: int | None = None) -> bool:
    """Short and long runs, with everybody in view boxed and with one person at a time."""
    labels, kept = pets_boxes()[:last], []
    for length, together in (("short", _short_runs), ("long", _long_runs)):
        runs = list(together(labels, first))
        alone = [
            _Run(run.frames, [person], 1) for run in runs for person in run.boxed[: run.scored]
        ]
        for mode, chosen in (("together", runs), ("alone", alone)):
            counts = _outcomes(legs, labels, chosen)
            shares = {name: count / counts.total() for name, count in sorted(counts.items())}
            near = sum(share for name, share in shares.items() if name.startswith("near"))
            parts = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
            title = f"PETS from frame {first}, {len(alone)} {length} runs, {mode}"
            wanted = f", of {KEPT:.0%} wanted" * (length == "short")
            print(f"{title}: {near:.1%} near{wanted} ({parts})")
            kept += [near] * (length == "short")
    return min(kept) >= KEPT


def _short_runs(labels: Labels, first: int) -> Iterator[_Run]:
    """40 frames end to end, of everybody who is in all 40, hidden at the start or not."""
    for start in range(first, len(labels) - RUN + 1, RUN):
        frames = range(start, start + RUN)
        people = [person for person in labels[start] if all(person in labels[n] for n in frames)]
        yield _Run(frames, people, len(people))


def _long_runs(labels: Labels, first: int) -> Iterator[_Run]:
    """Each person's whole time in view, beside whoever else is in view when it begins."""
    in_view = [[person for person, box in boxes.items() if _is_whole(box)] for boxes in labels]
    for person in dict.fromkeys(chain(*in_view[first:])):
        start, *_, end = (n for n in range(first, len(labels)) if person in in_view[n])
        others = [other for other in in_view[start] if other != person]
        yield _Run(range(start, end + 1), [person, *others], 1)


def _is_whole(box: Box) -> bool:
    width, height = PETS_SIZE
    return 0 < box.x < width - box.width and 0 < box.y < height - box.height


def _outcomes(legs: Legs, labels: Labels, runs: Sequence[_Run]) -> Counter[str]:
    trackers = [Tracker(legs, [labels[run.frames[0]][p] for p in run.boxed]) for run in runs]
    counts: Counter[str] = Counter()
    for boxes, frame in zip(labels, open_source(DATA / "pets09_s2l1" / "vtest.avi"), strict=False):
        for run, tracker in zip(runs, trackers, strict=True):
            if frame.index in run.frames:
                found = {player.id: player for player in tracker(frame.data, frame.time or 0.0)}
                scored = enumerate(run.boxed[: run.scored])
                counts.update(outcome(found.get(n), boxes[person]) for n, person in scored)
    return counts


def pets_boxes() -> Labels:
    root = ElementTree.parse(DATA / "pets09_s2l1" / "PETS2009-S2L1.xml").getroot()
    return [{o.attrib["id"]: _pets_box(o[0].attrib) for o in f.iter("object")} for f in root]


def _pets_box(label: dict[str, str]) -> Box:
    x, y, width, height = (float(label[key]) for key in ("xc", "yc", "w", "h"))
    return Box(x - width / 2, y - height / 2, width, height)


def outcome(player: Player | None, box: Box) -> str:
    if player is None:
        return "lost"
    x, y, height = box.place
    near = np.hypot(player.pelvis[0] - x, player.pelvis[1] - y) <= NEAR * height
    return f"{'near' if near else 'far'} and {player.state}"


class _Timed:
    """Adds up the processor time that the model's passes take."""

    def __init__(self, legs: Legs) -> None:
        self.seconds = 0.0
        self.detect, self.joints = self._timed(legs.detect), self._timed(legs.joints)

    def _timed(self, call: Callable[[Array], Array]) -> Callable[[Array], Array]:
        def timed(pictures: Array) -> Array:
            began = time.process_time()
            result = call(pictures)
            self.seconds += time.process_time() - began
            return result

        return timed


def frame_times(legs: Legs) -> Array:
    """Decoding, model and host, in ms of all threads, for each frame with all 22 players."""
    boxes = [Box(*box) for n, box in enumerate(SOCCER) if n not in LEAVING]
    boxes += [box._replace(y=box.y - COPIED_ROWS) for box in boxes[: TEAM - len(boxes)]]
    timed, tally, rows = _Timed(legs), Tally(TEAM), []
    tracker = Tracker(timed, boxes)
    lines = partial(JsonlWriter, record=partial(team_record, TEAM))
    with tempfile.TemporaryDirectory() as folder, writing(Path(folder, "t.jsonl"), lines) as write:
        began = time.process_time()
        for frame in open_source(DATA / "soccer_fixed" / "left_camera.mp4"):
            decoding, timed.seconds = time.process_time() - began, 0.0
            frame.data[:COPIED_ROWS] = frame.data[COPIED_ROWS : 2 * COPIED_ROWS]
            began = time.process_time()
            players = tracker(frame.data, frame.index / USUAL_FPS)
            tally.add(frame.index, frame.index / USUAL_FPS, players)
            write(Result(frame, {}, list(players)))
            if frame.index and len(players) == TEAM:  # the first frame also compiles kernels
                rows.append((decoding, timed.seconds, time.process_time() - began - timed.seconds))
            began = time.process_time()
    return np.asarray(1000 * np.array(rows))


def speed(legs: Legs) -> bool:
    rows = frame_times(legs)
    decoding, model, host = rows.mean(axis=0)
    print(
        f"Soccer, {TEAM} players in {len(rows)} frames, in ms a frame: model {model:.1f}, host "
        f"{host:.1f}, decoding {decoding:.1f}. {1000 / (model + host):.0f} frames a second, and "
        f"{1000 / (model + host + decoding):.0f} with decoding, of {RATE} wanted"
    )
    return bool(1000 / (model + host + decoding) >= RATE)


PARTS: dict[str, Callable[[Legs], bool]] = {
    "tud": tud,
    "pets": pets,
    "pets-development": partial(pets, first=0, last=DEVELOPMENT),
    "speed": speed,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--model", default="label-grid")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part named {unknown.pop()}")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with open_running(options.model, "cpu", check_tracks) as running:
        legs = DeviceLegs(running.bundle.manifest, running.device)
        reached = [PARTS[name](legs) for name in options.parts or PARTS]
    return 0 if all(reached) else 1


if __name__ == "__main__":
    sys.exit(main())
