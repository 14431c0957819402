"""Cycles, kicks and key poses, from made-up joints whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from posefab.bench import athletes, rhythms
from posefab.model_zoo.key_pose_training import Labelled, fit_key_poses
from posefab.model_zoo.swimmers import FPS, Clip
from posefab.runtime.kinematics import cycles
from posefab.runtime.kinematics.cycles import find_rhythm
from posefab.runtime.kinematics.figures import NO_FIT, analyse
from posefab.runtime.kinematics.motion import Motion

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NAMES = athletes.NAMES


def swimmer(seed, slips=0.3):
    clip = Clip(seed)
    return clip, athletes.as_detected(clip.joints(np.arange(len(clip))) / 3, 4 * seed, FPS, slips)


@pytest.fixture(scope="module")
def key_poses():
    videos = [Labelled(motion, clip.key_frames) for clip, motion in map(swimmer, range(12))]
    return fit_key_poses(videos, steps=300)


@pytest.mark.parametrize("name", athletes.MOVES)
def test_a_rate_is_right_however_the_sides_are_swapped(name):
    outcomes = [rhythms.outcome(*rhythms.trial(name, seed)) for seed in (1, 2, 7, 8)]
    assert "wrong" not in outcomes
    assert outcomes == ["null"] * 4 if name == "crawl, one arm seen" else "right" in outcomes


def test_half_the_period_would_be_caught(monkeypatch):
    monkeypatch.setattr(cycles, "do_sides_trade", lambda *_: False)
    assert rhythms.outcome(*rhythms.trial("cycling", 2)) == "wrong"


def test_fidgeting_has_no_rate():
    assert [rhythms.trial("no cycle", seed)[0] for seed in range(15)] == [None] * 15


def test_what_has_no_cycle_says_why():
    crawl, _ = athletes.cyclic("crawl", 0, 12)
    kicking = np.repeat(crawl[:1], len(crawl), axis=0)
    kicking[:, :6] = crawl[:, :6]
    sway = 15 * np.sin(np.arange(300) / 4)[:, None, None]
    cases = [
        (crawl * np.nan, cycles.NOBODY),
        (crawl[:1], cycles.TOO_SHORT),
        (crawl[:40], cycles.TOO_SHORT),
        (crawl[[0] * 300], cycles.IRREGULAR),
        (np.random.default_rng(0).uniform(0, 200, crawl.shape), cycles.IRREGULAR),
        (crawl[:1] + sway, cycles.IRREGULAR),
        (kicking, cycles.LEGS_ONLY),
    ]
    for joints, reason in cases:
        figures = analyse(Motion.of(NAMES, joints, 25))
        assert (figures.cycles_per_minute, figures.reason) == (None, reason)


def test_arms_that_hop_to_and_fro_between_limbs_give_no_rate():
    joints, _ = athletes.cyclic("crawl", 0, 10)
    joints[:, :6] = joints[0, :6]
    gaps = joints[:, 6] - joints[:, 11]
    is_right = (gaps[:, 0] * gaps[:, 1] * (gaps[:, 0] - gaps[:, 1]) > 0)[:, None, None]
    joints[:, 6:8] = joints[:, 11:9:-1] = np.where(is_right, joints[:, 6:8], joints[:, 11:9:-1])
    assert find_rhythm(Motion.of(NAMES, joints, 25)).reason == cycles.TWO_READINGS


def test_a_rhythm_that_only_the_camera_makes_is_not_a_rate():
    motion = Motion.of(NAMES, athletes.cyclic("skipping", 0, 12)[0], 25)
    assert find_rhythm(motion).per_minute
    assert find_rhythm(replace(motion, rigid=np.ones(len(motion.times)))).reason == cycles.RIGID


def test_a_changing_rate_is_followed_and_a_rest_is_left_out():
    times = np.arange(1500) / 25
    rates = np.where((times > 25) & (times < 35), 0, 35 + times / 3)
    angle = 2 * np.pi * np.cumsum(rates)[:, None] / 60 / 25
    points = athletes.crawl(angle, np.random.default_rng(0))
    motion = athletes.as_detected(150 * np.stack([points.real, points.imag], -1), 1, slips=0.5)
    figures = analyse(motion)
    assert figures.cycles_per_minute == pytest.approx(rates[rates > 0].mean(), rel=0.015)
    assert "a mean over separate stretches" in figures.notes[0]
    errors = [c.cycles_per_minute / (35 + (c.start_s + c.seconds / 2) / 3) for c in figures.cycles]
    assert len(errors) > 32 and np.percentile(np.abs(np.log(errors)), 90) < 0.03


def test_cuts_and_dropped_frames_do_not_change_the_rate():
    joints, rate = athletes.cyclic("crawl", 3, 14, 50)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(joints)) < 0.7)
    dropped = Motion(NAMES, rows, rows / 50, joints[rows], rows >= 0, rows < 0)
    middle = len(joints) // 2
    spliced = Motion.of(NAMES, np.delete(joints, slice(middle, middle + 15), axis=0), 50)
    for motion in (dropped, replace(spliced, cuts=spliced.frames == middle)):
        assert find_rhythm(motion).per_minute == pytest.approx(rate, rel=0.006)


def test_two_activities_have_no_common_rate():
    slow, fast = athletes.cyclic("squats", 0, 6)[0], athletes.cyclic("skipping", 0, 30)[0]
    motion = Motion.of(NAMES, np.concatenate([slow, fast]), 25)
    assert find_rhythm(replace(motion, cuts=motion.frames == len(slow))).reason == cycles.TWO_RATES


def test_another_skeleton_gives_the_same_rates():
    clip, motion = swimmer(1_000_001)
    own = {"Nose": 13, "LWrist": 11, "RWrist": 6, "hip.L": 3, "hip.R": 2, "LFoot": 5, "RFoot": 0}
    figures = analyse(Motion.of(tuple(own), motion.joints[:, list(own.values())], FPS))
    assert figures.cycles_per_minute == pytest.approx(clip.cycles_per_minute, rel=0.01)
    assert figures.kicks_per_minute == pytest.approx(clip.kicks_per_minute, rel=0.03)


@pytest.mark.parametrize("seed", range(1_000_000, 1_000_004))
def test_a_swimmers_figures(key_poses, seed):
    clip, motion = swimmer(seed)
    figures = analyse(motion, key_poses, flow_speed=1.5)
    period, truth = 60 * FPS / clip.cycles_per_minute, clip.key_frames
    assert figures.stroke_length_m == pytest.approx(1.5 * period / FPS, rel=0.01)
    assert figures.kicks_per_cycle == pytest.approx(clip.beats, rel=0.03)
    misses = [np.abs(np.subtract(figures.key_frames[n], f)).min() for n in truth for f in truth[n]]
    assert np.mean(np.array(misses) < 0.03 * period) > 0.85

    def share(start, end):
        later = [min((e - s for e in truth[end] if e > s), default=np.nan) for s in truth[start]]
        return np.nanmean(later) / period

    assert len(figures.intervals) == 8 == np.median([len(c.key_poses) for c in figures.cycles])
    assert all(abs(i.share - share(i.start, i.end)) < 0.045 for i in figures.intervals)
    halves = [share(name, name.replace("left", "right")) for name in truth if "left" in name]
    assert figures.left_to_right == pytest.approx(np.mean(halves), abs=0.015)


@pytest.mark.parametrize("seed", range(1_000_000, 1_000_004))
def test_kicks_are_not_halved_when_both_feet_go_to_the_near_leg(seed):
    clip = Clip(seed)
    joints = clip.joints(np.arange(len(clip)))
    merged = np.random.default_rng(seed).random(len(joints)) < 0.9
    joints[merged, 4:6] = joints[merged, 1::-1]
    figures = analyse(Motion.of(NAMES, joints, FPS))
    assert figures.kicks_per_minute == pytest.approx(clip.kicks_per_minute, rel=0.03)


@pytest.mark.parametrize("name", ["cycling", "butterfly", "skipping"])
def test_key_poses_of_another_movement_are_not_reported(key_poses, name):
    figures = analyse(Motion.of(NAMES, athletes.cyclic(name, 1, 12, 50)[0], 50), key_poses)
    assert figures.cycles_per_minute and NO_FIT in figures.notes
    assert not (figures.key_frames or figures.intervals or figures.symmetry)


def test_a_key_pose_may_come_twice_in_a_cycle_and_be_listed_in_part():
    def either(clip):
        return np.sort(clip.key_frames["left_pull"] + clip.key_frames["right_pull"])

    videos = [Labelled(m, {"pull": either(c)[:5]}) for c, m in map(swimmer, range(6))]
    clip, motion = swimmer(1_000_001)
    found = analyse(motion, fit_key_poses(videos, steps=200)).key_frames["pull"]
    assert found == pytest.approx(either(clip), abs=3)
