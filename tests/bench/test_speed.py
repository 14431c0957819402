"""The benchmark's rows run, notice a wrong result and name a missing peer. No time is judged."""

import json
import subprocess
import sys
from functools import partial

import pytest
from needs import ROOT

from posefab.bench.__main__ import modules
from posefab.bench.speed import edges, gpu, poses, run_rows, trial
from posefab.bench.speed.trial import Trial
from posefab.compile import maxsum
from posefab.errors import Failed


@pytest.fixture
def quick(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "MOST_REPEATS", 1)
    return Trial(tmp_path, tmp_path / "peers", small=True)


def test_the_edge_agrees_with_every_peer(quick):
    report = run_rows(["edge", "dense"], quick)
    assert not report.wrong and not report.not_run
    assert len(report.measurements) == len(edges.RADII) + 1
    assert "DIPlib" in str(report) and json.dumps(report.record())


def test_a_wrong_result_is_not_timed(quick, monkeypatch):
    right = maxsum.message
    monkeypatch.setattr(maxsum, "message", lambda *terms: right(*terms).roll(1, -1))
    report = run_rows(["edge", "dense"], quick)
    assert set(report.wrong) == {"edge", "dense"} and not report.measurements and report.status == 1


def test_missing_peers_are_named(quick, monkeypatch):
    monkeypatch.setitem(sys.modules, "diplib", None)
    report = run_rows(["edge", "pose", "project"], quick)
    assert report.status == 2
    assert all(name in str(report) for name in ("diplib is missing", "mediapipe", "qonnx"))


def test_the_gpus_rows_on_the_cpu_and_the_check_of_a_run(quick):
    assert len(list(gpu.compare(quick, "cpu"))) == 3
    bundle, out = quick.bundle(poses.MODEL), quick.folder / "out.jsonl"
    picture = ROOT / "docs" / "demo.jpg"
    quick.call("run", bundle, picture, "-o", out, "--device=cpu", "--threshold=-inf")
    check = partial(poses.check_poses, bundle, picture, out, 1)
    check()
    line = json.loads(out.read_text())
    line["poses"][0]["score"] += 1
    out.write_text(json.dumps(line))
    with pytest.raises(Failed, match="other poses"):
        check()


def test_the_command_times_a_process_and_reaches_the_other_modules():
    bench = [sys.executable, "-m", "posefab.bench"]
    done = subprocess.run([*bench, "help", "--json"], capture_output=True)
    assert json.loads(done.stdout)["measurements"][0]["value"] > 0
    assert {"planner", "runtime_cost", "tracking"} <= set(modules()) and "targets" not in modules()
    assert b"--faults" in subprocess.check_output([*bench, "runtime_soak", "--help"])
