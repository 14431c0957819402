"""The rendered swimmers: the labels have to be true of the pixels, and of each other."""

import csv

import cv2
import guides
import numpy as np
import pytest

from posefab.errors import Refused
from posefab.model_zoo.datasets import read_dataset
from posefab.model_zoo.models import load_model
from posefab.model_zoo.people import LSP_BODY, resized
from posefab.model_zoo.predict import best_pose
from posefab.model_zoo.swimmers import (
    FPS,
    KEY_ANGLES,
    Clip,
    still,
    write_coco,
    write_key_frames,
    write_video,
)

JOINT = LSP_BODY.joints.index


def track(clip):
    return clip.joints(np.arange(len(clip)))


def test_a_frame_depends_on_its_seed_and_number_alone():
    clip = Clip(1)
    first = clip.frame(7)
    assert first.shape == (576, 720, 3) and first.dtype == np.uint8
    assert not np.array_equal(first, clip.frame(8))
    assert not np.array_equal(first, Clip(2).frame(7))
    assert np.array_equal(first, clip.frame(7))
    assert np.array_equal(first, Clip(1, seconds=2).frame(7))


def test_a_small_drawing_looks_like_a_shrunk_frame():
    for seed in range(4):
        clip = Clip(seed)
        small, shrunk = clip.frame(5, 3).astype(float), resized(clip.frame(5), 240, 192)
        assert np.abs(small - shrunk).mean() < 4


def test_the_labels_of_a_still_lie_on_the_body():
    def contrast(shift):
        seen = []
        for seed in range(40):
            (picture, joints), (pool, _) = still(seed), still(seed, empty=True)
            x, y = np.rint(joints[[1, 2, 3, 4]] + shift).astype(int).T
            seen.append(np.abs(picture.astype(float) - pool).max(-1)[y, x])
        return np.mean(np.array(seen) > 12)

    assert contrast((0, 0)) > 0.9 and contrast((0, 20)) < 0.3


def test_swimmers_vary_and_stay_in_the_frame():
    clips = [Clip(seed) for seed in range(40)]
    assert {clip.heading for clip in clips} == {-1, 1}
    assert {clip.beats for clip in clips} == {2, 4, 6}
    for clip in clips:
        joints = track(clip)
        assert (joints > 0).all() and (joints < (719, 575)).all()
        assert np.abs(np.diff(joints, axis=0)).max() < 45  # nothing jumps
        ahead = joints[:, JOINT("head_top"), 0] - joints[:, JOINT("left_ankle"), 0]
        assert (clip.heading * ahead > 250).all()


@pytest.mark.parametrize("seed", range(8))
def test_the_side_that_faces_the_camera_looks_larger(seed):
    """Seen from the side, someone who swims to the right, face down, shows their right side."""
    clip = Clip(seed, 30)
    reach = {s: np.ptp(track(clip)[:, JOINT(f"{s}_wrist"), 0]) for s in ("left", "right")}
    assert (reach["right"] > reach["left"]) == (clip.heading > 0)


@pytest.mark.parametrize("seed", range(8))
def test_key_frames_and_rates_agree_with_the_joints(seed):
    clip = Clip(seed, 30)
    assert len(clip.key_frames) == 8
    for name, frames in clip.key_frames.items():
        side, pose = name.split("_")
        joints = clip.joints(np.array(frames))
        x, y = (joints[:, JOINT(f"{side}_elbow")] - joints[:, JOINT(f"{side}_shoulder")]).T
        angles = np.degrees(np.arctan2(y, clip.heading * x)) % 360
        assert angles == pytest.approx(KEY_ANGLES[pose], abs=0.1)
        assert 60 * FPS / np.diff(frames).mean() == pytest.approx(clip.cycles_per_minute, rel=0.005)
    assert 60 * FPS / np.diff(clip.kicks).mean() == pytest.approx(clip.kicks_per_minute, rel=0.01)
    depth = track(clip)[:, JOINT("left_ankle"), 1] - track(clip)[:, JOINT("left_hip"), 1]
    downbeats = np.sum(np.diff((depth > depth.mean()).astype(int)) > 0)
    assert abs(2 * downbeats - len(clip.kicks)) <= 3


def test_an_empty_clip_has_no_truth():
    clip = Clip(3, empty=True)
    assert np.isnan(clip.joints(0)).all()
    assert not clip.kicks and not any(clip.key_frames.values())
    assert clip.cycles_per_minute == clip.kicks_per_minute == 0


def test_the_files_read_back(tmp_path):
    short, clip = Clip(4, 0.2), Clip(4, 2)
    write_video(short, tmp_path / "clip.mp4")
    video = cv2.VideoCapture(str(tmp_path / "clip.mp4"))
    assert (video.get(cv2.CAP_PROP_FPS), video.get(cv2.CAP_PROP_FRAME_COUNT)) == (50, 10)
    assert np.abs(video.read()[1][..., ::-1].astype(float) - clip.frame(0)).mean() < 8
    with pytest.raises(Refused, match="cannot be written"):
        write_video(short, tmp_path / "missing" / "clip.mp4")

    write_coco([clip], tmp_path / "labels" / "joints.json", every=40)
    dataset = read_dataset(tmp_path / "labels" / "joints.json")
    assert dataset.body == LSP_BODY
    np.testing.assert_allclose([p.joints for p in dataset.people], track(clip)[::40], atol=0.01)

    write_key_frames(clip, tmp_path / "keys.csv")
    rows = csv.DictReader((tmp_path / "keys.csv").read_text().splitlines())
    pulls = [int(row["frame"]) for row in rows if row["key_pose"] == "left_pull"]
    assert pulls == pytest.approx(clip.key_frames["left_pull"], abs=0.5)


def test_the_manuals_example(tmp_path):
    guides.follow("swimmers.md", tmp_path)
    assert len(read_dataset(tmp_path / "frames" / "joints.json").people) == 10


def test_the_shipped_model_finds_unseen_swimmers_and_nobody_in_an_empty_pool():
    model, seeds, right = load_model("swimmer"), range(1_000_000, 1_000_040), []
    for picture, joints in map(still, seeds):
        score, found = best_pose(model, picture)
        torso = np.linalg.norm(joints[JOINT("left_shoulder")] - joints[JOINT("right_hip")])
        is_near = np.linalg.norm(found - joints, axis=1) <= 0.2 * torso
        right.append(is_near & (score >= model.tree.threshold))
    assert np.mean(right) > 0.8
    empty = [best_pose(model, still(seed, empty=True)[0])[0] for seed in seeds]
    assert np.mean(np.array(empty) >= model.tree.threshold) <= 0.05
