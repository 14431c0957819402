"""`run`, with a toy as the device."""

import json
import resource
import signal
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image

from posefab.errors import Failed, Refused
from posefab.flow.run import run
from posefab.runtime.drawing import LEFT, RIGHT
from posefab.runtime.render import VideoWriter
from posefab.runtime.sources import open_source

SIZES = {"a2.png": (301, 401), "a10 ü.png": (640, 360), "b.png": (128, 96)}


@pytest.fixture
def stills(tmp_path, dotted):
    (tmp_path / "stills").mkdir()
    for name, size in SIZES.items():
        Image.fromarray(dotted(*size)[0]).save(tmp_path / "stills" / name)
    return tmp_path / "stills"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def colour_near(picture, point):
    x, y = np.round(point).astype(int)
    window = picture[y - 3 : y + 4, x - 3 : x + 4].reshape(-1, 3).astype(int)
    return {c for c in (LEFT, RIGHT) if np.abs(window - c).max(axis=1).min() < 70}


def test_joints_are_in_each_pictures_own_pixels(on, dots, stills, dotted, tmp_path):
    summary = run(on(dots), stills, "new/out.JSONL")
    assert (summary.frames, summary.poses) == (3, 3)
    records = lines(tmp_path / "new/out.JSONL")
    assert [(r["frame"], r["source"]) for r in records] == list(enumerate(SIZES))
    for record, (width, height) in zip(records, SIZES.values(), strict=True):
        (pose,) = record["poses"]
        assert (list(record), list(pose)) == (["frame", "source", "poses"], ["score", "joints"])
        found = [pose["joints"][name] for name in ("neck", "left_hand", "right_hand")]
        half_a_cell = 2.01 * max(width / 128, height / 96)
        assert found == pytest.approx(dotted(width, height)[1], abs=half_a_cell)


def test_arrays_come_by_output_name_in_onnx_layout(on, doubler):
    samples = np.random.default_rng(0).integers(-20, 20, (4, 2, 3, 5)).astype(np.float32) / 2
    np.save("in.npy", samples)
    assert run(on(doubler), "in.npy", "out.npz").poses is None
    with np.load("out.npz") as out:
        assert out.files == ["file", "/head/süm:0 ../"]
        assert out["file"].dtype == np.float32
        assert np.array_equal(out["file"], 2 * samples)
        assert np.array_equal(out["/head/süm:0 ../"], samples.sum(axis=(2, 3)))


def test_memory_does_not_grow_with_the_frames(on, doubler):
    np.save("in.npy", np.zeros((1200, 2, 3, 5), np.float32))
    used = []
    bundle = on(
        doubler,
        lambda n: used.append(tracemalloc.get_traced_memory()[0]) if n % 500 == 100 else None,
    )
    tracemalloc.start()
    try:
        run(bundle, "in.npy", "out.npz")
    finally:
        tracemalloc.stop()
    assert used[2] - used[1] < 500 * 32  # a frame's outputs are 128 bytes


def test_a_video_renders_at_its_own_size_and_rate(on, dots, dotted, write_video, tmp_path):
    pictures, centres = zip(*(dotted(800, 600, i / 50) for i in range(5)), strict=True)
    run(on(dots), write_video(tmp_path / "in.mp4", pictures, fps=12), "o.jsonl", render="o.mp4")
    rendered = open_source("o.mp4")
    assert (rendered.count, rendered.fps) == (5, 12)
    for frame, record in zip(rendered, lines(tmp_path / "o.jsonl"), strict=True):
        neck, left, right = np.array(list(record["poses"][0]["joints"].values()))
        assert left == pytest.approx(centres[frame.index][1], abs=15)
        assert record["time"] == pytest.approx(record["frame"] / 12, abs=1e-5)
        assert frame.data.shape == (600, 800, 3)
        assert colour_near(frame.data, (neck + left) / 2) == {LEFT}
        assert colour_near(frame.data, (neck + right) / 2) == {RIGHT}


def test_stills_of_any_size_render_to_video_folder_or_picture(on, dots, stills, tmp_path):
    bundle = on(dots)
    run(bundle, stills, "o.npz", render="o.mp4")
    assert [frame.data.shape for frame in open_source("o.mp4")] == [(96, 128, 3)] * 3
    for _ in range(2):
        run(bundle, stills, "o.npz", render="drawn")
    assert [frame.data.shape[1::-1] for frame in open_source("drawn")] == list(SIZES.values())
    run(bundle, stills / "a2.png", "o.jsonl", render="one.PNG")
    hand = lines(tmp_path / "o.jsonl")[0]["poses"][0]["joints"]["left_hand"]
    assert colour_near(cv2.imread("one.PNG")[:, :, ::-1], hand) == {LEFT}


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), Failed("The DMA stalled.")])
@pytest.mark.parametrize("out", ["o.jsonl", "o.npz"])
def test_a_stop_leaves_valid_files_with_the_frames_so_far(on, dots, stills, tmp_path, stop, out):
    def stop_at_the_third(number):
        if number == 2:
            assert out == "o.npz" or len(lines(tmp_path / out)) == 2  # written as they come
            raise stop

    with pytest.raises(type(stop)):
        run(on(dots, stop_at_the_third), stills, out, render="o.mp4")
    assert len(np.load(out)["poses"] if out == "o.npz" else lines(tmp_path / out)) == 2
    assert len(list(open_source("o.mp4"))) == 2
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_wait_for_a_frame_to_be_written_and_for_the_files_to_close(
    on, dots, stills, tmp_path, monkeypatch, number
):
    def signalling(method):
        return lambda *arguments: signal.raise_signal(number) or method(*arguments)

    monkeypatch.setattr(VideoWriter, "write", signalling(VideoWriter.write))
    monkeypatch.setattr(VideoWriter, "close", signalling(VideoWriter.close))
    before = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt):
        run(on(dots), stills, "o.jsonl", render="o.mp4")
    assert len(lines(tmp_path / "o.jsonl")) == len(list(open_source("o.mp4"))) == 1
    assert signal.getsignal(number) == before


def test_a_full_disk_leaves_only_whole_lines(on, dots, stills, tmp_path):
    bundle, limits = on(dots), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (250, limits[1]))
    try:
        with pytest.raises(Failed, match=r"o\.jsonl cannot be written"):
            run(bundle, stills, "o.jsonl")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(lines(tmp_path / "o.jsonl")) == 1


@pytest.mark.parametrize(("out", "render"), [("o.jsonl", "o.mp4"), ("o.npz", "drawn")])
@pytest.mark.parametrize("existing", [True, False])
def test_a_late_refusal_changes_nothing(on, dots, stills, tmp_path, out, render, existing):
    bundle = on(dots)
    if existing:
        run(bundle, stills / "b.png", out, render=render)
    (stills / "z.jpg").write_text("not a picture")
    before = snapshot(tmp_path)
    with pytest.raises(Refused, match=r"z\.jpg"):
        run(bundle, stills, out, render=render)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("stills", {"out": "o.csv"}, "no known ending"),
        ("stills", {"out": "bundle/vectors.npz"}, "is an input"),
        ("stills", {"out": "stills/b.png/o.npz"}, "cannot be written"),
        ("stills", {"out": "folder.npz"}, "is a folder"),
        ("stills", {"render": "stills"}, "is an input"),
        ("stills/b.png", {"render": "stills/../stills/b.png"}, "is an input"),
        ("stills/b.png", {"render": "link.png"}, "is an input"),
        ("stills", {"render": "o.png"}, "cannot be rendered"),
        ("stills", {"render": "o.avi"}, "cannot be rendered"),
        ("stills", {"threshold": float("nan")}, "NaN"),
        ("in.npy", {"render": "o.mp4"}, "no pictures to draw on"),
        ("in.npz", {"render": "o.mp4"}, "no pictures to draw on"),
        ("in.npy", {}, r"shape \(3, 9, 9\).*\(N, 3, 56, 64\)"),
    ],
)
def test_bad_arguments_are_refused_before_the_device_opens(
    on, dots, stills, tmp_path, source, options, words
):
    bundle = on(dots)
    np.save("in.npy", np.zeros((1, 3, 9, 9)))
    np.savez("in.npz", np.zeros((1, 3, 56, 64)))
    (tmp_path / "link.png").symlink_to(stills / "b.png")
    (tmp_path / "folder.npz").mkdir()
    before = snapshot(tmp_path)
    with pytest.raises(Refused, match=words):
        run(bundle, source, **{"out": "o.jsonl", **options})
    assert snapshot(tmp_path) == before
    assert not dots.closed


@pytest.mark.parametrize("options", [{"out": "o.jsonl"}, {"render": "o.mp4"}, {"threshold": 0}])
def test_pose_options_need_a_pose_model(on, doubler, options):
    np.save("in.npy", np.zeros((1, 2, 3, 5)))
    with pytest.raises(Refused, match="model finds no"):
        run(on(doubler), "in.npy", **{"out": "o.npz", **options})
