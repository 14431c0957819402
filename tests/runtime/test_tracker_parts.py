"""The tracker's arithmetic, against textbook forms."""

import numpy as np
import pytest

from posefab.runtime.tracker.colours import vertex
from posefab.runtime.tracker.kalman import Motion
from posefab.runtime.tracker.views import Surroundings, View


def test_the_filter_is_the_textbook_one():
    rng, motion = np.random.default_rng(0), Motion(3.0, -1.0, 2.0, 5.0)
    state, spread = np.array([3.0, -1.0]), np.diag([2.0, 5.0])
    for t, agility, error, miss in rng.uniform(0.1, 1, (20, 4)):
        move, noise = np.array([[1, t], [0, 1]]), np.array([[t**3 / 3, t**2 / 2], [t**2 / 2, t]])
        state, spread = move @ state, move @ spread @ move.T + agility**2 * noise
        measured, gain = state[0] + miss * error, spread[0] / (spread[0, 0] + error**2)
        state, spread = state + gain * (measured - state[0]), spread - np.outer(gain, spread[0])
        motion = motion.predicted(t, agility).corrected(measured, error)
        assert motion == pytest.approx((*state, *spread.diagonal(), spread[0, 1]))


def test_a_jolt_moves_the_position_and_hardly_the_speed():
    after = Motion(0.0, 1.0, 0.01, 0.04, 0.01).corrected(5.0, 0.1)
    assert (after.position, after.speed) == pytest.approx((5.0, 1.0), abs=0.02)


@pytest.mark.parametrize("top", [-3.0, -0.9, -0.2, 0.0, 0.45, 2.0])
def test_the_top_of_a_parabola(top):
    assert vertex(*(-((x - top) ** 2) for x in (-1, 0, 1))) == pytest.approx(np.clip(top, -1, 1))


@pytest.mark.parametrize("step", [0.4, 1.0, 1.7, 3.7])
def test_a_crop_shows_the_place_that_it_names(step):
    rows, columns = np.indices((200, 250))
    view = View(120.3, 97.8, step, (24, 40))
    for axis, ramp in enumerate((columns, rows)):
        frame = np.dstack([ramp] * 3).astype(np.uint8)
        wanted = view.corner[axis] + step * np.indices((40, 24))[1 - axis]
        assert abs((Surroundings(frame, view).crop(view) - wanted).mean()) <= 0.55  # rounding


def test_a_tall_player_is_averaged_and_not_aliased():
    stripes = np.dstack([np.indices((400, 400))[1] % 2 * 255] * 3).astype(np.uint8)
    view = View(200, 200, 3.7, (24, 40))
    assert Surroundings(stripes, view).crop(view).std() < 2 < view.sample(stripes).std() / 20


def test_views_may_lie_anywhere_on_a_frame_of_any_size():
    rng = np.random.default_rng(0)
    for _ in range(200):
        frame = np.full((*rng.integers(1, 40, 2), 3), 77, np.uint8)
        view = View(*rng.uniform(-60, 100, 2), rng.uniform(0.1, 9), (6, 9))
        assert (Surroundings(frame, view).crop(view) == 77).all()
        for axis, span in enumerate(view.inside(frame)[::-1]):
            at = view.corner[axis] + view.step * np.arange(view.size[axis])
            assert list(at[span]) == [x for x in at if -0.5 < x < frame.shape[1 - axis] - 0.5]
