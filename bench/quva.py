"""Stroke rates on real cyclic clips of QUVA Repetition, against the data set's own annotation.

python -m posefab.bench.quva [--model swimmer]

It fails unless three rates are right within 5%, and none is wrong.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np

from posefab.bench.rhythms import outcome
from posefab.flow.networks import open_pose_model
from posefab.flow.strokes import MODEL, watch
from posefab.flow.summaries import table
from posefab.model_zoo.datasets import public_data
from posefab.runtime.kinematics.cycles import find_rhythm
from posefab.runtime.video import open_video

LEAST_RIGHT = 3


def annotated_rate(clip: Path) -> float:
    """Cycles a minute, from the end of the first cycle to the end of the last."""
    ends = np.load(clip.with_suffix(".npy"))
    return 60 * open_video(clip).fps * (len(ends) - 1) / float(ends[-1] - ends[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    rows = [("clip", "annotated", "found", "", "")]
    with open_pose_model(parser.parse_args().model, "cpu") as model:
        for clip in sorted((public_data() / "quva").glob("*.mp4")):
            rhythm, truth = (
                find_rhythm(watch(open_video(clip), model.network)),
                annotated_rate(clip),
            )
            found = rhythm.per_minute
            shown = (f"{found:.1f}", f"{found / truth - 1:+.1%}") if found else ("", rhythm.reason)
            rows.append((clip.stem, f"{truth:.1f}", shown[0], outcome(found, truth), str(shown[1])))
    print(table(rows, right=(1, 2)))
    outcomes = [row[3] for row in rows]
    return int(outcomes.count("right") < LEAST_RIGHT or "wrong" in outcomes)


if __name__ == "__main__":
    sys.exit(main())
