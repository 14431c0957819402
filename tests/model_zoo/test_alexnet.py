"""The parts of pose-alexnet, each against a plainer statement of it, and a short training run."""

import itertools
import json

import cv2
import numpy as np
import pytest
import torch
from commands import posefab
from torch.nn import functional
from torch.nn.utils import parameters_to_vector

from posefab.model_zoo import course
from posefab.model_zoo.alexnet import svm
from posefab.model_zoo.alexnet.classes import BODY, count_classes, fitting_classes, membership
from posefab.model_zoo.alexnet.network import PATCH, STRIDE, PatchClassifier, PoseAlexNet, sizes
from posefab.model_zoo.alexnet.patches import cross_entropy
from posefab.model_zoo.checkpoint import load_checkpoint
from posefab.model_zoo.layers import PoseTree, Skeleton

# Joint 1 is the root, with three limbs: 2 + 8 + 2 + 2 classes and the background.
STAR = Skeleton((1, -1, 1, 1), (((3, 0), (-3, 0)),) * 3, 2, "cartesian")
NAMES = ("a", "b", "c", "d")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_the_papers_tree_and_alexnets_widths():
    assert len(BODY.joints) == 13
    assert [count_classes(BODY.parents, types) for types in (3, 11)] == [130, 3554]
    assert sizes(1) == ((96, 256, 384, 384, 256), 4096)


def test_a_class_is_a_joint_and_a_type_for_each_of_its_limbs():
    table = membership(STAR)
    joints, pairwise = table[:4], table[4:].view(3, 2, 2, -1)  # edge, end, type
    assert joints.sum(1).tolist() == [2, 8, 2, 2] and not table[:, -1].any()
    for edge, child in enumerate((0, 2, 3)):
        assert torch.equal(pairwise[edge].sum(1), joints[[child, 1]])
    of_root = pairwise[:, 1].argmax(1).T[joints[1] == 1]
    assert sorted(map(tuple, of_root.tolist())) == list(itertools.product((0, 1), repeat=3))


def test_a_joint_has_one_class_unless_a_neighbour_is_unlabelled():
    table, nan = membership(STAR), float("nan")
    cells = torch.tensor([[9, 5], [5, 5], [1, 6], [7, 4.0]]).repeat(2, 1, 1)
    cells[1, 3] = nan
    whole, partial = fitting_classes(cells, STAR, table)
    assert whole.sum(1).tolist() == [1, 1, 1, 1] and partial.sum(1).tolist() == [1, 2, 1, 2]
    assert table[4:, whole[1]].view(3, 2, 2)[:, 1].argmax(1).tolist() == [0, 1, 0]


def test_the_loss_is_cross_entropy_on_a_joint_and_far_from_all():
    joints = torch.tensor([[[9, 5], [5, 5], [1, 6], [float("nan")] * 2]])
    classes, logits = fitting_classes(joints, STAR, membership(STAR)), torch.randn(1, 2, 15)
    wanted = torch.tensor([classes[0, 0].nonzero().item(), 14])
    loss = cross_entropy(logits, torch.tensor([[[9, 5], [20, 20]]]), joints, classes)
    torch.testing.assert_close(loss, functional.cross_entropy(logits[0], wanted))


def on_one_patch(classifier, patch):
    """AlexNet as it is usually written, with no padding anywhere."""
    x = (patch - 128) / 64
    for layer in classifier.trunk.children():
        if isinstance(layer, torch.nn.MaxPool2d):
            x = functional.max_pool2d(x, 3, layer.stride)
        else:
            x = functional.conv2d(x, layer.weight, layer.bias, layer.stride).relu()
    x = x.permute(0, 2, 3, 1).flatten(1)
    return classifier.fc8(classifier.fc7(classifier.fc6(x).relu()).relu())[0]


@torch.no_grad()
def test_each_cell_of_the_convolutional_network_classifies_the_patch_round_it():
    classifier, model = PatchClassifier(STAR, 0.1), PoseAlexNet(STAR, NAMES, width=0.1)
    for weight in (p for p in classifier.parameters() if p.dim() > 1):
        torch.nn.init.kaiming_uniform_(weight)
    model.adopt(classifier)
    pixels = torch.rand(2, 3, 152, 168) * 255
    dense = model.logits(pixels)
    every = torch.cartesian_prod(torch.arange(19), torch.arange(21)).flip(1).expand(2, -1, -1)
    torch.testing.assert_close(classifier(pixels, every), dense.flatten(2).mT, atol=1e-4, rtol=0)
    for column, row in ((8, 8), (12, 10)):
        x, y = (STRIDE * cell + STRIDE // 2 - PATCH // 2 for cell in (column, row))
        alone = on_one_patch(classifier, pixels[:1, :, y : y + PATCH, x : x + PATCH])
        torch.testing.assert_close(alone, dense[0, :, row, column], atol=1e-4, rtol=0)
        assert (alone - dense[0, :, row, column - 1]).abs().max() > 0.01


@torch.no_grad()
def test_the_svms_terms_times_the_weights_are_the_trees_score():
    tree = PoseTree(STAR)
    for parameter in svm.parameters(tree):
        parameter.uniform_(0.01, 1)
    maps = torch.randn(3, 4, 9, 11), torch.randn(3, 12, 9, 11)
    rows = tree(*maps)[:, :3]
    terms = svm.energy_terms(tree, *maps, rows[..., 1:].unflatten(-1, (4, 2)))
    torch.testing.assert_close(terms @ parameters_to_vector(svm.parameters(tree)), rows[..., 0])


def test_the_svm_trusts_the_joint_that_tells_people_from_background():
    tree = PoseTree(STAR)
    first = parameters_to_vector(svm.parameters(tree)).detach()
    people, nobody = torch.randn(2, 2000, len(first))
    people[:, 2] += 2
    people[:, 3] -= 2
    svm.separate(tree, people, nobody, first)
    useless, _, useful, misleading = tree.appearance_weights.tolist()
    assert useful > 5 * useless and misleading > 0 and (tree.deformation[..., 1::2] > 0).all()


@pytest.fixture
def train(coco_file, tmp_path, monkeypatch):
    monkeypatch.setattr(course, "CALIBRATION_CROPS", 2)
    monkeypatch.setattr(svm, "DRAWS", 2)
    (tmp_path / "empty").mkdir()
    noise = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    cv2.imwrite(str(tmp_path / "empty/noise.png"), noise)
    monkeypatch.chdir(tmp_path)
    command = "train", coco_file, "-o", "a.safetensors", "--batch", "4", "--network"
    return lambda options, status=0: posefab(*command, *options.split(), status=status)


def test_it_trains_on_a_users_skeleton_with_their_width_and_types(train, tmp_path):
    train("pose-alexnet --negatives empty --width 0.05 --types 2 --steps 3")
    model = load_checkpoint(tmp_path / "a.safetensors")
    tree = model.tree
    assert (tree.skeleton.types, tree.skeleton.pairing, model.width) == (2, "cartesian", 0.05)
    assert model(torch.zeros(1, 3, 40, 56)).shape == (1, 8, 11)
    assert (tree.appearance_weights != svm.FIRST_APPEARANCE).all() and np.isfinite(tree.threshold)
    assert "softmax" in json.loads(model.onnx_metadata["posefab.calibration"])
    assert not list(tmp_path.glob("*.resume"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("pose-alexnet", "needs pictures that show nobody"),
        ("pose-alexnet --width 0", "width cannot be 0"),
        ("pose-alexnet --width nan", "width cannot be nan"),
        ("pose-alexnet --types 0", "cannot have 0 types"),
        ("pose-alexnet --types 200", "the limit is 8,192"),
        ("pose-alexnet --start pose-alexnet", "trained from scratch"),
        ("pose-alexnet --start pose-edge", "cannot start from a pose-edge checkpoint"),
        ("pose-edge --types 3", "pose-edge has no setting --types"),
        ("alexnet", "no network named 'alexnet'"),
    ],
)
def test_training_refuses_before_any_work(train, options, cause):
    assert cause in train(options, status=2).err
