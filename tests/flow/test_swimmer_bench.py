"""The swimmer benchmark has to notice what is wrong."""

import numpy as np
import pytest

from posefab.bench.swimmers import Trial, deviations, figures
from posefab.model_zoo.people import LSP_BODY
from posefab.model_zoo.swimmers import FPS, Clip
from posefab.runtime.kinematics.figures import Figures
from posefab.runtime.kinematics.motion import Motion


def test_missed_key_frames_are_wrong_and_extra_ones_false():
    errors, false = deviations([10, 110, 210], [12, 13, 160, 209], period=100)
    assert (errors.tolist(), false) == (pytest.approx([0.02, 0.5, 0.01]), 2)
    errors, false = deviations([10], [], period=100)
    assert (errors.tolist(), false) == ([np.inf], 0)


@pytest.mark.parametrize(
    ("late", "faster", "kicks", "missed"),
    [
        (0, 1, 1, []),
        (0.025, 1, 1, ["PCKF@0.02"]),
        (-0.035, 1, 1, ["PCKF@0.03", "PCKF@0.02"]),
        (0, 0.985, 1.02, ["cycles_per_minute: worst error"]),
        (0, 1, None, ["kicks_per_minute: worst error"]),
    ],
)
def test_each_planted_fault_misses_its_target(late, faster, kicks, missed):
    clip = Clip(0)
    shift = late * 60 * FPS / clip.cycles_per_minute
    found = Figures(
        cycles_per_minute=faster * clip.cycles_per_minute,
        kicks_per_minute=kicks and kicks * clip.kicks_per_minute,
        key_frames={name: np.add(frames, shift) for name, frames in clip.key_frames.items()},
    )
    motion = Motion.of(LSP_BODY.joints, clip.joints(np.arange(len(clip))), FPS)
    results = figures([Trial(clip, motion, found)])
    assert [f.name.removesuffix(", %") for f in results if not f.met] == missed
