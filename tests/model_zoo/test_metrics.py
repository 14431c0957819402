from dataclasses import replace

import numpy as np
import pytest

from posefab.errors import Refused
from posefab.model_zoo.datasets import read_dataset
from posefab.model_zoo.metrics import evaluate, score
from posefab.model_zoo.people import Body, Person
from posefab.model_zoo.threshold import choose

NAMES = ("left_shoulder", "right_hip", "nose")
TRUTH = np.array([[0.0, 0], [30, 40], [5, 5]])  # the torso is 50 long, so 10 is the limit


@pytest.fixture
def dataset(coco_file):
    read = read_dataset(coco_file)
    no_nose, no_hip = (np.where(np.arange(3)[:, None] == j, np.nan, TRUTH) for j in (2, 1))
    people = tuple(Person(read.people[0].path, joints) for joints in (TRUTH, no_nose, no_hip))
    return replace(read, body=Body(NAMES, (-1, 0, 0)), people=people, is_framed=True)


def test_pck_counts_labelled_joints_within_a_fifth_of_the_torso(dataset):
    guess = TRUTH + np.array([[6, 8], [6, 8.1], [0, 0]])
    accuracy = evaluate(lambda picture: guess[::-1], ["Nose", "RHip", "LShoulder"], dataset)
    assert accuracy.by_joint == {"left_shoulder": 100, "right_hip": 0, "nose": 100}
    assert (accuracy.pck, accuracy.people, accuracy.skipped, accuracy.missed) == (60, 2, 1, 0)


def test_a_missed_person_is_wrong_and_a_joint_the_model_lacks_is_not(dataset):
    answers = iter([TRUTH[:2], None, None])
    accuracy = evaluate(lambda picture: next(answers), NAMES[:2], dataset)
    assert (accuracy.pck, accuracy.missed, list(accuracy.by_joint)) == (50, 1, list(NAMES[:2]))


def test_without_a_torso_the_box_gives_the_length(dataset):
    renamed = replace(dataset, body=Body(("a", "b", "c"), (-1, 0, 0)), people=dataset.people[:1])
    accuracy = evaluate(
        lambda picture: TRUTH + np.array([[3.1, 0], [3.3, 0], [0, 0]]), "abc", renamed
    )
    assert accuracy.by_joint == {"a": 100, "b": 0, "c": 100}
    assert "box" in accuracy.reference


def test_unrelated_joints_are_refused(dataset):
    with pytest.raises(Refused, match="none of the model's joints"):
        evaluate(lambda picture: TRUTH, ["fin", "tail", "gill"], dataset)


def test_the_threshold_lies_in_the_best_gap():
    threshold = choose([-9, 4, 5, 6], [-10, -8, -7, 0])
    assert (threshold.score, threshold.people_found, threshold.false_alarms) == (2, 75, 0)
    assert choose(range(101), []).score == 2


def test_the_curve_rises_where_a_joint_comes_within_reach(dataset):
    guess = TRUTH + np.array([[0, 7], [0, 19], [0, 26]])  # 0.14, 0.38 and 0.52 of the torso
    curves = evaluate(lambda picture: guess, NAMES, dataset).curves
    assert curves["left_shoulder"] == [0, 0, 100, 100, 100, 100, 100]
    assert curves["right_hip"] == [0, 0, 0, 0, 0, 100, 100]
    assert curves["all"] == [0, 0, 40, 40, 40, 80, 80]


def test_strict_pcp_needs_both_ends_within_half_the_limb():
    names = ("left_hip", "left_knee", "left_ankle", "right_hip", "right_knee", "neck")
    truth = np.array([[0.0, 0], [0, 40], [0, 60], [20, 0], [20, 40], [10, -50]])
    guess = truth + np.array([[-19, 0], [0, 11], [0, 0], [21, 0], [0, 0], [0, 24]])
    accuracy = score(guess[None], names, truth[None], names)
    assert accuracy.pcp_by_limb == {"torso": 100, "thigh": 50, "shin": 0}
    assert accuracy.pcp == 50
