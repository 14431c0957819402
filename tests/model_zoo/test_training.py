"""Short runs of the real recipe, on rendered pictures with a skeleton of their own."""

import copy
import functools
import json

import cv2
import numpy as np
import pytest
import torch

from posefab.compile.fixed import quantise_weights
from posefab.compile.maxsum import best_poses
from posefab.compile.widths import Widths
from posefab.errors import Refused
from posefab.flow import train as training
from posefab.model_zoo import course, losses, phases, run
from posefab.model_zoo.batches import Batch, Batches
from posefab.model_zoo.checkpoint import load_checkpoint
from posefab.model_zoo.layers import PoseTree, Skeleton
from posefab.model_zoo.losses import appearance_loss, structured_loss
from posefab.model_zoo.models import load_model
from posefab.model_zoo.people import Body, Person

STEPS = 4
train = functools.partial(training.train, batch=4)


@pytest.fixture(scope="module", autouse=True)
def _small():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "SAVE_SECONDS", 0)
        patch.setattr(course, "CALIBRATION_CROPS", 2)
        yield


@pytest.fixture(scope="module")
def checkpoint(coco_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "arms.safetensors"
    train(path, [coco_file], steps=STEPS)
    return path


def interrupt_after(stops, monkeypatch):
    save = run.Run._save

    def save_and_stop(self, done, optimiser):
        save(self, done, optimiser)
        if done in stops:
            raise KeyboardInterrupt

    monkeypatch.setattr(run.Run, "_save", save_and_stop)


def test_a_checkpoint_holds_its_skeleton_and_is_ready_to_compile(checkpoint):
    model = load_checkpoint(checkpoint)
    assert model.tree.joints == ("LWrist", "LShoulder", "Neck", "RShoulder", "RWrist")
    assert model(torch.zeros(1, 3, 64, 48)).shape == (1, 8, 11)
    assert {"stem", "merge4", "tree"} <= set(json.loads(model.onnx_metadata["posefab.calibration"]))
    assert list(checkpoint.parent.iterdir()) == [checkpoint]


@pytest.mark.parametrize("shipped", [False, True])
def test_the_compiler_has_no_weight_left_to_round(checkpoint, shipped):
    model = load_model("pose-edge" if shipped else checkpoint)
    widths = Widths.from_json(model.onnx_metadata["posefab.widths"])
    assert (model.tree.appearance_weights == 1).all() and (model.tree.pairwise_weights == 1).all()
    layers = {name: c for name, c in model.named_children() if isinstance(c, torch.nn.Conv2d)}
    assert len(layers) >= 16
    for name, conv in layers.items():
        weight = conv.weight.numpy(force=True)
        bits = widths.weight_bits("tree" if conv in model.heads else name)
        integers, exponents = quantise_weights(weight, bits)
        np.testing.assert_array_equal(np.ldexp(integers.T, exponents).T, weight, name)


def test_a_run_that_is_stopped_in_every_phase_ends_with_the_same_bits(
    coco_file, checkpoint, tmp_path, monkeypatch
):
    path, stops = tmp_path / "again.safetensors", (2, STEPS + 1, STEPS + 2)
    interrupt_after(stops, monkeypatch)
    for _ in stops:
        with pytest.raises(KeyboardInterrupt):
            train(path, [coco_file], steps=STEPS)
    with pytest.raises(Refused, match="other data or settings"):
        train(path, [coco_file], steps=STEPS, seed=1)
    train(path, [coco_file], steps=STEPS)
    ours, theirs = load_checkpoint(path), load_checkpoint(checkpoint)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert ours.onnx_metadata == theirs.onnx_metadata


def test_tables_grow_out_of_the_parabolas_and_nothing_else_changes(coco_file, checkpoint, tmp_path):
    path = tmp_path / "tables.safetensors"
    train(path, coco_file, start=checkpoint, tables=True, steps=3)
    before, after = load_checkpoint(checkpoint), load_checkpoint(path)
    moved = (after.tree.deformation - before.tree.with_tables().deformation).abs().max()
    assert 1e-3 < moved < 0.1
    after.tree.deformation = before.tree.deformation
    torch.testing.assert_close(after.state_dict(), before.state_dict(), rtol=0, atol=0)
    train(tmp_path / "again.safetensors", coco_file, start=path, steps=1)


@pytest.mark.parametrize(("start", "words"), [(None, "as --start"), ("pose-edge", "the data has")])
def test_tables_need_a_trained_tree_of_the_same_joints(start, words, coco_file, tmp_path):
    with pytest.raises(Refused, match=words):
        train(tmp_path / "t.safetensors", coco_file, start=start, tables=True)


def test_the_shipped_backbone_learns_new_joints(coco_file, tmp_path):
    trained = train(tmp_path / "tuned.safetensors", coco_file, start="pose-edge", steps=120)
    assert trained.validation.pck >= 60


def test_putting_normalisation_back_and_folding_it_keep_the_function():
    model = load_model("pose-edge")
    sample = Batch(torch.randint(256, (4, 64, 64, 3), generator=torch.manual_seed(0)), None)
    pixels = sample.pixels
    expected, tuned = (
        model.features(pixels),
        copy.deepcopy(model).to(memory_format=torch.channels_last),
    )
    phase = phases.FromCheckpoint("float", 1, 1, False)
    phase.begin(tuned, sample)
    torch.testing.assert_close(tuned.eval().features(pixels), expected, atol=2e-3, rtol=0)
    phase.end(tuned)
    torch.testing.assert_close(tuned.features(pixels), expected, atol=2e-3, rtol=0)


def test_the_appearance_loss_raises_a_joint_lowers_an_absent_one_and_ignores_an_unlabelled_one():
    logits = torch.zeros(1, 3, 6, 8, requires_grad=True)
    appearance_loss(logits, torch.tensor([[[5, 2], [-9, 2], [np.nan, np.nan]]])).backward()
    present, absent, unlabelled = logits.grad[0]
    assert present[2, 5] == present.min() < 0
    assert (absent > 0).all()
    assert (unlabelled == 0).all()


def test_the_hinge_is_zero_only_when_the_labelled_pose_wins():
    tree = PoseTree(Skeleton((-1, 0), (((2, 0),),), 1))
    appearance, pairwise = torch.zeros(1, 2, 4, 12), torch.zeros(1, 2, 4, 12)
    appearance[0, 0, 1, 1] = appearance[0, 1, 1, 3] = 9
    labels = torch.tensor([[[1.0, 1], [3, 1]]])
    assert structured_loss(tree, appearance, pairwise, labels) == 0
    assert structured_loss(tree, appearance, pairwise, labels + torch.tensor([7, 0])) > 0


def test_the_soft_tree_of_training_has_the_energy_of_the_real_one():
    """With a single place for each joint, the sum over poses is that one pose's score."""
    model = load_model("pose-edge")
    features = model.features(255 * torch.rand(1, 3, 96, 96, generator=torch.manual_seed(0)))
    terms = model.tree.terms(model.appearance(features), model.pairwise(features))
    best = best_poses(*terms, model.tree.skeleton, 1)[:, 0]
    cells = best[:, 1:].reshape(1, -1, 1, 2).long()
    seen = losses._look(features, cells)
    scores = losses._apply(model.appearance, seen.features)[..., 0]
    total = losses._soft_best(scores, losses._links(model, *seen), model.tree.skeleton)
    torch.testing.assert_close(total, best[:, 0], atol=1e-3, rtol=0)


def test_slim_batches_keep_their_labels_on_the_picture(tmp_path):
    picture = np.zeros((200, 200, 3), np.uint8)
    joints = np.array([[100.0, 50], [110, 150]])
    for (x, y), radius in zip(joints.astype(int), (4, 8), strict=True):
        cv2.circle(picture, (x, y), radius, (255, 255, 255), -1)
    cv2.imwrite(str(tmp_path / "a.png"), picture)
    batches = Batches(Body(("a", "b"), (-1, 0)), [[Person(tmp_path / "a.png", joints)]], [], 0)
    shapes = set()
    for step in range(40):
        batch = batches.draw(step, 3, slim=True)
        shapes.add(batch.pixels.shape[2:])
        for crop, cells in zip(batch.pixels.sum(1), batch.cells, strict=True):
            x, y = ((cells + 0.5) * 4 - 0.5).round().long().T
            assert (crop[y, x] > 0.8 * crop.max()).all()
    assert shapes == {(176, 128), (128, 176)}


def test_nothing_is_overwritten_or_started_on_bad_arguments(coco_file, checkpoint, tmp_path):
    new = tmp_path / "new.safetensors"
    for output, options, words in [
        (checkpoint, {}, "pass --force"),
        (tmp_path / "model.pt", {}, r"ends in \.safetensors"),
        (new, {"steps": 0}, "at least one step"),
        (new, {"batch": 1}, "Give 2 to 2048"),
        (new, {"device": "pynq"}, "cpu or cuda"),
        (new, {"negatives": [tmp_path]}, "not a folder with pictures"),
        (new, {"start": "pose-huge"}, "is not a model"),
    ]:
        with pytest.raises(Refused, match=words):
            train(output, [coco_file], **options)
    assert not list(tmp_path.iterdir())
