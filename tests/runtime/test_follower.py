"""Finding, following and recording an athlete, with a stand-in network that knows one size."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefab.runtime.decoding import Pose
from posefab.runtime.frames import Frame
from posefab.runtime.joints import ARMS, among, pairs
from posefab.runtime.kinematics import recording, scenes, signals
from posefab.runtime.kinematics.follower import Network
from posefab.runtime.kinematics.views import View

FRAME, KNOWN = (120, 96), 50


def poses(picture):
    """A white bar is a person, and scores by how near its height is to KNOWN."""
    rows, columns = np.nonzero(picture[..., 0] > 200)
    if not len(rows):
        return []
    x, score = columns.mean(), 1 - 3 * abs(math.log((np.ptp(rows) + 1) / KNOWN))
    return [Pose(score, {"head": (x, rows.min()), "foot": (x, rows.max())})]


NETWORK = Network(poses, FRAME, ("head", "foot"), (-1, 0), 0.0)


@dataclass
class Scene:
    """`place` gives the bar's x, top and height in each frame, or None."""

    size: tuple
    count: int
    place: object
    fps = 25.0
    files = ()

    def __iter__(self):
        for index in range(self.count):
            picture = np.full((self.size[1], self.size[0], 3), 40, np.uint8)
            if self.place(index):
                x, top, height = map(round, self.place(index))
                picture[top : top + height, x - height // 10 : x + height // 10 + 1] = 255
            yield Frame(index, "scene", picture, index / self.fps)


def recorded(scene):
    record = recording.Recording(scene, NETWORK)
    for _ in record:
        pass
    return record.motion()


@pytest.mark.parametrize(
    ("size", "place"),
    [
        ((640, 360), lambda i: (60 + 5 * i, 200, 100)),
        ((200, 400), lambda i: (100, 10, 370)),
        ((480, 360), lambda i: (240, 40, 80 + 0.6 * i)),
        ((48, 40), lambda i: (20, 5, 25)),
    ],
    ids=["small and crossing", "upright and close", "approaching", "tiny picture"],
)
def test_an_athlete_is_found_and_kept_in_any_framing(size, place):
    motion = recorded(Scene(size, 100, place))
    x, top, height = np.array([place(i) for i in range(100)]).T
    truth = np.stack([x, top, x, top + height - 1], 1).reshape(-1, 2, 2)
    near = np.abs(motion.joints - truth).max(axis=(1, 2)) < 0.04 * height + 1
    assert (motion.found & near).mean() > 0.95


def test_somebody_who_comes_later_is_found():
    motion = recorded(Scene((640, 360), 200, lambda i: i >= 40 and (500, 50, 100)))
    assert not motion.found[:40].any() and motion.found[100:].all()


def test_only_the_latest_frames_are_kept(monkeypatch):
    monkeypatch.setattr(recording, "MOST_FRAMES", 30)
    assert recorded(Scene(FRAME, 70, lambda i: (60, 20, 50))).frames.tolist() == [*range(40, 70)]


def test_a_cut_is_told_from_steady_change():
    rng, cuts = np.random.default_rng(0), scenes.Cuts()
    places = rng.integers(0, 220, (2, 60, 80, 3))
    pictures = [places[i // 15] + rng.integers(0, 30, (60, 80, 3)) for i in range(30)]
    assert np.flatnonzero([cuts(p.astype(np.uint8)) for p in pictures]).tolist() == [15]


def test_a_swaying_picture_is_told_from_an_athlete_who_moves():
    blobs = np.random.default_rng(0).integers(0, 255, (12, 12, 3), np.uint8)
    texture = cv2.resize(blobs, (220, 220))
    joints, earlier = np.array([(70, 50), (130, 150)]), texture[10:210, 10:210]
    jumped = earlier.copy()
    jumped[50:150, 70:130] = earlier[54:154, 70:130]
    assert scenes.is_camera_move(earlier, texture[14:214, 8:208], joints)
    assert not scenes.is_camera_move(earlier, jumped, joints)
    assert not scenes.is_camera_move(earlier, earlier * 0, joints)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(60, 300), st.integers(60, 300), st.floats(0.6, 3), st.floats(0.1, 0.9))
def test_a_view_puts_points_where_it_puts_pixels(width, height, factor, share):
    spot = np.rint(share * np.array([width, height]))
    ys, xs = np.indices((height, width))
    picture = np.repeat((np.hypot(xs - spot[0], ys - spot[1]) < 5)[..., None], 3, 2) * np.uint8(255)
    view = View.whole((width, height), FRAME).moved(spot, factor)
    weights = view.cut(picture)[..., 0]
    seen = (np.indices(weights.shape)[::-1] * weights).sum(axis=(1, 2)) / weights.sum()
    assert view.to_picture(seen) == pytest.approx(spot, abs=0.8)
    assert view.to_picture(view.to_frame(spot)) == pytest.approx(spot)


@pytest.mark.parametrize("seed", range(5))
def test_windows_agree_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    places, values = np.cumsum(rng.random(40)), rng.normal(size=40)
    values[::3] = np.nan
    means = [np.nanmean(values[np.abs(places - place) <= 2.5]) for place in places]
    assert signals.window_mean(values, places, 2.5) == pytest.approx(means)
    top = rng.uniform(2, 7)
    assert signals.peaks(-((np.arange(10) - top) ** 2)) == pytest.approx([top])


def test_joints_are_known_by_their_names():
    names = ["Nose", "RWrist", "ankle.L", "LWrist", "Right Ankle", "left_eye"]
    assert pairs(names) == [(2, 4), (3, 1)] and among(names, ARMS) == [1, 3]
