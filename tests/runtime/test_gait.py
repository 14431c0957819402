"""Steps and cadence from made-up legs."""

import numpy as np
import pytest

from posefab.runtime.tracker.gait import Pedometer

NOISE = 0.045  # heights: about the forests' error along one axis


def gait(cadence, seconds, fps=25, seed=0, seen=lambda time: True, swing=0.22):
    """Each leg swings once in two steps. Left and right are then sorted as in a picture."""
    rng, pedometer = np.random.default_rng(seed), Pedometer()
    for time in filter(seen, np.arange(0, seconds, 1 / fps)):
        ahead = (
            swing * np.sin(np.pi * cadence / 60 * time + seed) * np.array([[0.5], [1]]) * (1, -1)
        )
        xs = np.sort(ahead + rng.normal(0, NOISE, (2, 2))).ravel()
        pedometer.add(time, np.stack([xs, rng.normal([0.25, 0.25, 0.45, 0.45], 0.02)], axis=1))
    return pedometer.gait()


@pytest.mark.parametrize(("cadence", "fps"), [(90, 10), (110, 25), (170, 25), (250, 60)])
def test_a_steady_gait_is_counted(cadence, fps):
    found = gait(cadence, 12, fps, seed=cadence)
    assert found.cadence == pytest.approx(cadence, rel=0.03)
    assert found.steps == pytest.approx(cadence / 5, rel=0.1)


def test_two_steps_are_enough():
    assert gait(115, 1.1).cadence == pytest.approx(115, rel=0.1)


def test_a_pace_that_keeps_changing_is_counted():
    times, pedometer = np.arange(0, 12, 1 / 25), Pedometer()
    steps = np.cumsum(3 + 0.9 * np.sin(2 * np.pi * times / 3)) / 25
    noise = np.random.default_rng(0).normal(0, NOISE, (len(times), 4, 2))
    for time, ahead, miss in zip(times, 0.22 * abs(np.sin(np.pi * steps)), noise, strict=True):
        pedometer.add(time, ahead * np.array([(-0.5, 0), (0.5, 0), (-1, 0), (1, 0)]) + miss)
    found = pedometer.gait()
    assert found.frames > 0.6 * len(times)
    assert found.cadence == pytest.approx(180, rel=0.1)


def test_steps_out_of_sight_are_not_counted():
    found = gait(120, 15, seen=lambda time: not 5 <= time < 10)
    assert (found.steps, found.frames) == pytest.approx((20, 250), rel=0.03)


def test_standing_gives_no_gait():
    assert [gait(120, 10, seed=seed, swing=0) for seed in range(10)] == [None] * 10


def test_too_little_to_go_by_gives_no_gait():
    assert [gait(120, 0), gait(120, 0.04), gait(120, 0.5), gait(120, 20, fps=2)] == [None] * 4
