"""`posefab strokes` and `posefab key-poses`, from pixels to the report."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import nullcontext

import cv2
import needs
import numpy as np
import onnxruntime
import pytest
from commands import posefab

from posefab.bench.quva import annotated_rate
from posefab.errors import Failed, Refused
from posefab.flow import strokes as command
from posefab.flow.arguments import is_bundle
from posefab.flow.stroke_files import check_outputs
from posefab.model_zoo.names import CHECKPOINTS
from posefab.model_zoo.swimmers import Clip, write_video
from posefab.runtime.frames import Frame
from posefab.runtime.kinematics.key_poses import FORMAT_KEY, load_key_poses
from posefab.runtime.live import Live
from posefab.runtime.npz import read_npz, write_npz
from posefab.runtime.video import open_video

CLIP = Clip(1_000_001, 6)
SHIPPED = CHECKPOINTS / "swimmer.npz"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "Lane 1.mp4"
    write_video(CLIP, path)
    return path


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("swimmer") / "B"
    posefab("compile", "swimmer", "--board", "pynq-z2", "-o", path)
    return path


@pytest.fixture(scope="module")
def on_cpu(bundle):
    return "--model", bundle, "--device", "cpu"


def test_a_video_alone_gives_every_figure_in_every_form(video, tmp_path):
    outputs = [word for name in ("r.html", "r.csv", "r.json") for word in ("-o", tmp_path / name)]
    found = posefab("strokes", video, "--flow-speed", 1.2, *outputs, "--json").json
    assert found["cycles_per_minute"] == pytest.approx(CLIP.cycles_per_minute, rel=0.01)
    assert found["kicks_per_minute"] == pytest.approx(CLIP.kicks_per_minute, rel=0.03)
    assert found["stroke_length_m"] == pytest.approx(72 / CLIP.cycles_per_minute, rel=0.01)
    assert (found["model"], found["device"], len(found["intervals"])) == ("swimmer", "cpu", 8)
    truth = CLIP.key_frames
    misses = [np.abs(np.subtract(found["key_frames"][n], f)).min() for n in truth for f in truth[n]]
    assert np.mean(np.array(misses) <= 2) > 0.8
    assert json.loads((tmp_path / "r.json").read_text()) == found
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    seconds = [cycle["seconds"] for cycle in found["cycles"]]
    assert [float(row["seconds"]) for row in rows] == pytest.approx(seconds, abs=1e-3) != []
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 8 and page.count("<svg") == 5
    assert all(address == "data:" for address in re.findall(r'(?:src|href)="(.{5})', page))
    check_outputs(outputs[1::2], [])  # a second run may replace them


def test_a_bundle_needs_only_what_a_board_has_and_carries_the_key_poses(bundle):
    assert (bundle / "key-poses.npz").read_bytes() == SHIPPED.read_bytes()
    code = "import sys, posefab.flow.cli, posefab.flow.strokes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy", "onnx", "numba", "matplotlib"} & set(loaded)


@pytest.mark.parametrize(("name", "speed"), [("033_hometrainer", 1), ("000_rope_beach", 0.5)])
def test_a_real_clip_gives_its_annotated_rate_and_no_key_poses(on_cpu, name, speed):
    clip = needs.data(f"quva/{name}.mp4")
    found = posefab("strokes", clip, *on_cpu, "--fps", 29 * speed, "--json").json
    assert found["cycles_per_minute"] == pytest.approx(speed * annotated_rate(clip), rel=0.05)
    assert (found["key_frames"], found["kicks_per_minute"], found["symmetry"]) == ({}, None, None)


def test_a_still_picture_gives_null_and_says_why(on_cpu, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), CLIP.frame(0)[..., ::-1])
    done = posefab("strokes", tmp_path / "a.png", *on_cpu, "-o", tmp_path / "r.html")
    assert "No reliable cycle. The athlete is not in view for long enough" in done.out
    assert "integer reference on the CPU" in done.out
    assert "No reliable cycle" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("end", ["Ctrl-C", "lost"])
def test_a_camera_gives_running_figures_and_then_its_report(
    video, bundle, tmp_path, monkeypatch, end
):
    class Camera(Live):
        def feed(self):
            yield from (
                Frame(f.index, "", f.data, f.time) for f in open_video(video) if f.index % 2
            )
            if end == "lost":
                raise Failed("No frame has come.")
            os.kill(os.getpid(), signal.SIGINT)
            signal.pause()

    monkeypatch.setattr(command, "open_source", lambda _: Camera("camera 0", None, 50))
    updates, outputs = [], [tmp_path / "r.json", tmp_path / "r.html"]

    with pytest.raises(Failed) if end == "lost" else nullcontext():
        command.strokes(0, bundle, device="cpu", outputs=outputs, on_update=updates.append)
    rate = json.loads(outputs[0].read_text())["cycles_per_minute"]
    assert rate == pytest.approx(CLIP.cycles_per_minute, rel=0.02)
    assert updates[0].cycles_per_minute is None and outputs[1].read_text().count("<img") == 8


def test_own_key_poses_are_learned_and_their_names_stay_text(video, on_cpu, tmp_path):
    names = {"left_pull": "=1+<b>", "right_recovery": "high elbow"}
    rows = [f"lane 1;{round(f)};{own}" for n, own in names.items() for f in CLIP.key_frames[n]]
    (tmp_path / "keys.csv").write_text("\n".join(["Video;Frame;Key pose", *rows]))
    own = tmp_path / "own.npz"
    learned = posefab("key-poses", tmp_path / "keys.csv", video, *on_cpu, "-o", own, "--json").json
    assert learned["found"] == learned["listed"] and list(learned["found"]) == [*names.values()]
    outputs = "-o", tmp_path / "r.html", "-o", tmp_path / "r.csv"
    assert "high elbow" in posefab("strokes", video, *on_cpu, "--key-poses", own, *outputs).out
    assert "=1+&lt;b&gt;" in (tmp_path / "r.html").read_text()
    assert ",=" not in (tmp_path / "r.csv").read_text()
    again = posefab("key-poses", tmp_path / "keys.csv", video, "-o", own, status=2)
    assert "--force" in again.err


def test_the_classifiers_export_compile_and_verify(tmp_path):
    classifiers = load_key_poses(SHIPPED)
    truth = classifiers.logits(classifiers.examples)
    posefab("compile", SHIPPED, "--board", "pynq-z2", "-o", tmp_path / "B")
    session = onnxruntime.InferenceSession(tmp_path / "B" / "model.onnx")
    exported = session.run(None, {"pose": classifiers.examples[:1]})[0]
    assert exported == pytest.approx(truth[:1], abs=1e-3)
    posefab("verify", tmp_path / "B")
    np.save(tmp_path / "poses.npy", classifiers.examples)
    posefab(
        "run", tmp_path / "B", tmp_path / "poses.npy", "--device", "cpu", "-o", tmp_path / "o.npz"
    )
    assert np.mean((read_npz(tmp_path / "o.npz")["key_poses"] > 0) == (truth > 0)) > 0.99


def test_a_damaged_or_newer_file_of_key_poses_is_refused(tmp_path):
    arrays, path = read_npz(SHIPPED), tmp_path / "k.npz"
    changes = {"has format 2": {FORMAT_KEY: np.array(2)}, "damaged": {"output": np.zeros((8, 3))}}
    for words, change in changes.items():
        write_npz(path, arrays | change)
        with pytest.raises(Refused, match=words):
            load_key_poses(path)
    path.write_bytes(SHIPPED.read_bytes()[:5000])
    with pytest.raises(Refused, match="damaged"):
        load_key_poses(path)


def test_bad_arguments_are_refused_before_any_work(video, bundle, tmp_path):
    cv2.imwrite(str(tmp_path / "1.png"), CLIP.frame(0))
    cv2.imwrite(str(tmp_path / "2.png"), CLIP.frame(1))
    (tmp_path / "keys.csv").write_text("frame,key_pose\n")
    cases = [
        ((video, "-o", tmp_path / "keys.csv"), "did not write it"),
        ((video, "--device", "pynq"), "not a bundle"),
        ((video, "--model", bundle), "cpu"),
        ((video, "-o", tmp_path / "r.txt"), "no known ending"),
        ((video, "--flow-speed", 0), "flow speed"),
        ((video, "--fps", "nan"), "frames a second"),
        ((tmp_path,), "--fps"),
    ]
    for arguments, words in cases:
        assert words in posefab("strokes", *arguments, status=2).err


@pytest.mark.parametrize(
    ("output", "seed", "words"), [("keys.csv/k.npz", 0, "cannot be written"), ("k.npz", -1, "seed")]
)
def test_key_poses_refuses_before_it_reads_anything(tmp_path, output, seed, words):
    (tmp_path / "keys.csv").touch()
    given = tmp_path / "keys.csv", "-o", tmp_path / output, f"--seed={seed}"
    assert words in posefab("key-poses", *given, status=2).err.replace(str(tmp_path), "")


def test_a_folder_of_footage_may_have_the_name_of_the_model(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "swimmer").mkdir()
    cv2.imwrite("swimmer/0.png", CLIP.frame(0)[..., ::-1])
    assert posefab("strokes", "swimmer", "--json").json["frames"] == 1
    assert "is not a bundle" in posefab("strokes", "swimmer", "--model", "./swimmer", status=2).err
    (tmp_path / "pose-edge").symlink_to(bundle)
    assert is_bundle("pose-edge")
