"""The guide from a user's labels to a bundle and a report, as a reader would follow it."""

import json

import guides
import pytest

from posefab.bench.swimmers import deviations
from posefab.model_zoo.swimmers import FPS, Clip
from posefab.runtime.bundle import open_bundle


def test_own_pool(tmp_path):
    guides.follow("own-pool.md", tmp_path)
    joints = open_bundle(tmp_path / "bundle").manifest.pose.joints
    assert len(joints) == 11 and joints[0] == "Cap"

    today, report = Clip(1_000_009, 6), json.loads((tmp_path / "report.json").read_text())
    assert report["cycles_per_minute"] == pytest.approx(today.cycles_per_minute, rel=0.02)
    assert report["kicks_per_minute"] == pytest.approx(today.kicks_per_minute, rel=0.04)
    assert len(report["key_frames"]) == 4
    for name, found in report["key_frames"].items():
        true = today.key_frames[name.lower().replace(" ", "_")]
        errors, false = deviations(true, found, 60 * FPS / today.cycles_per_minute)
        assert false == 0 and (errors < 0.1).mean() >= 0.75, name
    assert "Left catch" in (tmp_path / "report.html").read_text()
