"""The label-grid network: its windows, its training and its shipped checkpoint."""

import json

import cv2
import guides
import needs
import numpy as np
import onnxruntime
import pytest
import torch
from commands import posefab

from posefab.model_zoo.datasets import read_dataset
from posefab.model_zoo.label_grid.leg_errors import leg_errors
from posefab.model_zoo.label_grid.network import FEATURES
from posefab.model_zoo.label_grid.players import LEGS, Player, View, grey, players_of, windows
from posefab.model_zoo.label_grid.training import Recipe, features_of, train
from posefab.model_zoo.label_grid.walkers import walkers
from posefab.model_zoo.models import load_zoo_model
from posefab.runtime import label_grid

TORSO = ("left_hip", "right_hip", "left_shoulder", "right_shoulder")


@pytest.fixture(scope="module")
def drawn():
    return list(walkers(60, [], np.random.default_rng(99)))


@pytest.fixture(scope="module")
def shipped():
    return load_zoo_model("label-grid")


def write_coco(folder, players, names=LEGS + TORSO):
    """Twice their size, and like COCO's own with no head top."""
    images, annotations = [], []
    for i, player in enumerate(players):
        cv2.imwrite(str(folder / f"{i:02}.png"), player.picture.repeat(2, 0).repeat(2, 1))
        up = player.height - (player.legs[2:, 1].max() - player.pelvis[1])
        neck = player.pelvis - (0, up / 1.58)
        points = np.vstack([player.legs, player.pelvis, player.pelvis, neck, neck]) * 2 + 0.5
        rows = np.column_stack([points, [2] * 8])[: len(names)]
        images.append({"id": i, "file_name": f"{i:02}.png"})
        annotations.append({"id": i, "image_id": i, "keypoints": rows.ravel().tolist()})
    categories = [{"id": 1, "keypoints": list(names)}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "people.json").write_text(json.dumps(document))
    return folder / "people.json"


def test_labels_follow_the_picture_into_any_window():
    legs, picture = (
        np.array([[60.0, 110], [44, 112], [38, 135], [66, 131]]),
        np.zeros((160, 100, 3)),
    )
    for x, y in legs.astype(int):
        picture[y - 1 : y + 2, x - 1 : x + 2] = 255
    player = Player(np.uint8(picture), np.array([50.0, 85]), legs, height=110, lean=0)
    for view in View(), View(0.7, (3, -2), True, 0.1, 0.9):
        window, joints = grey(player.window(view)).astype(float), player.joints(view)
        assert joints[0, 0] < joints[1, 0] and joints[2, 0] < joints[3, 0]
        for joint in joints:
            places = np.dstack(np.indices(window.shape)[::-1])
            near = window * (np.abs(places - joint).max(axis=2) < 5)
            np.testing.assert_allclose(np.tensordot(near, places) / near.sum(), joint, atol=0.15)
    assert player.joints(View())[2, 1] == pytest.approx(63.5 + 50 * 0.85 * 128 / 110)


def test_coco_keypoints_give_the_same_windows(drawn, tmp_path):
    read = players_of(read_dataset(write_coco(tmp_path, drawn[:5])))
    (ours, joints), (theirs, wanted) = (windows(p, [View()] * 5) for p in (read, drawn[:5]))
    np.testing.assert_allclose(joints, wanted, atol=0.4)
    assert np.abs(ours.astype(int) - theirs).mean() < 3


def test_the_pyramid_and_the_votes():
    pictures = np.random.default_rng(0).integers(0, 256, (3, 128, 64), np.uint8)
    levels = label_grid.pyramid(pictures)
    middle = cv2.resize(pictures[1], (48, 64))
    assert np.array_equal(levels["windows_48x64"][1, ..., 0], middle)
    assert np.array_equal(levels["windows_24x32"][1, ..., 0], cv2.resize(middle, (24, 32)))
    points = np.array([[[[9.0, 100], [15, 97], [-5, 139]]]])
    leaves = np.concatenate([label_grid.cell_of(points)[..., None], points], axis=3)
    assert leaves[0, 0, :, 0].tolist() == [97, 97, 120]
    assert label_grid.cell_centres(leaves).tolist() == [[[11.5, 99.5]]]
    np.testing.assert_allclose(label_grid.joints(leaves), [[[19 / 3, 112]]], rtol=1e-6)


def test_training_sees_the_features_that_the_network_does(drawn, shipped):
    pictures = windows(drawn[:3], [View()] * 3)[0]
    features = features_of(pictures)
    assert features.shape == (3, FEATURES) == (3, 4672)
    leaves = shipped.forest(torch.tensor(features) / 512).detach().permute(0, 2, 3, 1)
    assert np.array_equal(leaves, shipped.predict(pictures))


def peak_errors(model, players):
    """How many cells the best score is from a pelvis that lies one cell right and one up."""
    regions = [grey(p.window(View(0.8, (8, -8)), label_grid.REGION)) for p in players]
    scores = model.search(torch.tensor(np.stack(regions))[:, None].float()).flatten(1)
    return np.abs(np.subtract(np.divmod(scores.argmax(1).numpy(), 5), [[1], [3]])).max(axis=0)


def test_training_learns_joints_and_the_pelvis(drawn, tmp_path):
    data, output = write_coco(tmp_path, drawn[:30]), tmp_path / "legs.safetensors"
    cv2.imwrite(str(tmp_path / "empty.png"), np.random.default_rng(0).integers(0, 256, (99, 99)))
    trained = train([read_dataset(data)], [tmp_path / "empty.png"], output, Recipe(0, 8, 6))
    assert "held-out" in str(trained)
    model = load_zoo_model(output)
    errors = leg_errors(model.predict, drawn[30:])
    assert errors.mean < 0.85 * errors.mean_pose
    assert (peak_errors(model, drawn[30:]) == 0).mean() > 0.6
    scored = posefab("eval", output, data, "--json").json
    in_float = leg_errors(model.predict, players_of(read_dataset(data)))
    assert scored["error"] == pytest.approx(in_float.mean)


def test_training_refuses_what_it_cannot_use(drawn, tmp_path):
    def refusal(data, *more):
        output = tmp_path / "legs.safetensors"
        done = posefab("train", data, "--network", "label-grid", "-o", output, *more, status=2)
        assert not output.exists()
        return done.err

    assert "does not label left_shoulder" in refusal(
        write_coco(tmp_path, drawn[:6], LEGS + TORSO[:2])
    )
    sitting = [
        Player(p.picture, p.pelvis + np.array([0, 30]), p.legs, p.height, 0) for p in drawn[:6]
    ]
    data = write_coco(tmp_path, sitting)
    assert "0 upright people" in refusal(data)
    assert "no setting --steps" in refusal(data, "--steps", 5)
    assert "fitted afresh" in refusal(data, "--start", "label-grid")


def test_the_shipped_checkpoint_on_photographs_that_it_never_saw(shipped):
    players = players_of(read_dataset(needs.data("lsp"), "validation"), upright=True)
    errors = leg_errors(shipped.predict, players)
    assert errors.mean < 0.6 * errors.mean_pose and errors.misaligned < errors.mean + 1
    cells = peak_errors(shipped, players)
    assert (cells == 0).mean() > 0.5 and (cells <= 1).mean() > 0.85  # by chance, 0.04 and 0.36


def test_the_guide_and_onnxruntime(drawn, shipped, tmp_path):
    guides.follow("label-grid.md", tmp_path)
    picture = windows(drawn[:1], [View()])[0]
    inputs = {
        name: np.float32(x[:, None, ..., 0]) for name, x in label_grid.pyramid(picture).items()
    }
    inputs["regions"] = np.float32([[grey(p.window(View(), label_grid.REGION)) for p in drawn[:3]]])
    found = onnxruntime.InferenceSession(tmp_path / "label-grid.onnx").run(None, inputs)
    wanted = shipped(**{name: torch.tensor(x) for name, x in inputs.items()})
    np.testing.assert_allclose(found[0], wanted["scores"].detach(), atol=1e-4)
    assert np.array_equal(found[1], wanted["leaves"].detach())
