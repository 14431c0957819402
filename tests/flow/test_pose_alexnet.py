"""The paper's network: the narrow one that ships, the full one, and its tree alone."""

import json

import cv2
import guides
import needs
import numpy as np
import onnxruntime
import pytest
import torch
from commands import posefab

from posefab.compile.graph_file import load_graph
from posefab.compile.reference import Reference
from posefab.flow.export import export
from posefab.flow.models import Framing
from posefab.flow.quantised import quantise_model
from posefab.model_zoo.datasets import read_dataset
from posefab.model_zoo.models import load_model
from posefab.runtime.bundle import open_bundle


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The manual's commands compile the network and the full one's tree, and verify the first."""
    needs.tool("g++")
    folder = tmp_path_factory.mktemp("pose-alexnet")
    assert ["posefab", "verify", "alexnet"] in guides.follow("pose-alexnet.md", folder)
    return folder


def test_its_probabilities_and_their_sums_have_16_bits(manual):
    graph = load_graph(manual / "alexnet")
    formats = {str(graph[name].numbers) for name in ("softmax", "appearance", "pairwise")}
    assert formats == {"uint16 * 2^-16"} and graph["softmax"].shape.channels == 130
    assert open_bundle(manual / "alexnet").plan()["fps"] >= 50


def test_it_keeps_its_accuracy_in_integers(manual):
    arguments = manual / "alexnet", needs.data("lsp"), "--split", "validation", "--json"
    result = posefab("eval", *arguments).json
    assert result["pck"] >= 65 and result["float_pck"] - result["pck"] <= 1


def test_joints_come_back_in_the_sources_own_pixels(manual, tmp_path):
    people = read_dataset(needs.data("lsp"), "validation").people[:40]
    for person in people:
        frame = np.zeros((208, 260, 3), np.uint8)
        picture = cv2.imread(str(person.path))
        frame[: picture.shape[0], 40 : 40 + picture.shape[1]] = picture
        cv2.imwrite(str(tmp_path / person.path.name), frame)
    out = tmp_path / "out" / "poses.jsonl"
    posefab("run", manual / "alexnet", tmp_path, "--device", "cpu", "--threshold=-inf", "-o", out)
    found = [json.loads(line)["poses"][0]["joints"] for line in out.read_text().splitlines()]
    labels = np.delete([person.joints for person in people], 12, axis=1) + np.array([40, 0])
    errors = (np.array([list(joints.values()) for joints in found]) - labels).reshape(-1, 2)
    near = errors[np.linalg.norm(errors, axis=1) < 12]
    # Half a cell of the maps would be 2.2 pixels.
    assert len(near) > len(errors) / 2 and np.abs(near.mean(0)).max() < 1


def test_the_full_tree_alone_finds_what_pytorch_does(manual, full):
    maps = np.load(manual / "maps.npz")
    wanted = full.tree(*(torch.tensor(maps[name]) for name in ("appearance", "pairwise")))
    found = np.load(manual / "poses.npz")["poses"]
    np.testing.assert_allclose(found[:, 0, 0], wanted[:, 0, 0].detach(), rtol=0.02)
    assert (found[:, 0, 1:] == wanted[:, 0, 1:].detach().numpy()).mean() > 0.5


@pytest.fixture(scope="module")
def full():
    return load_model("pose-alexnet-full").requires_grad_(False)


@pytest.fixture(scope="module")
def pixels():
    return torch.randint(256, (1, 3, 64, 64), generator=torch.manual_seed(0)).float()


def test_the_full_one_is_refused_with_its_size(tmp_path):
    done = posefab("compile", "pose-alexnet-full", "--board", "zcu104", "-o", tmp_path, status=2)
    assert "61,287,575 weights: 490 Mbit" in done.err and "zcu104 hold 54.6 Mbit" in done.err


def test_onnxruntime_runs_the_full_one_as_pytorch_does(full, pixels, tmp_path):
    assert full.fc8.out_channels == 3554
    path = export(full, tmp_path / "full.onnx", pixels.shape)
    (poses,) = onnxruntime.InferenceSession(path).run(None, {"pixels": pixels.numpy()})
    path.unlink()
    assert np.isfinite(poses[0, 0, 0])
    np.testing.assert_allclose(poses[0, 0], full(pixels)[0, 0], atol=1e-2)


def test_the_full_one_runs_on_a_gpu(full, pixels, tmp_path):
    needs.gpu()
    on_gpu = load_model("pose-alexnet-full").cuda()(pixels.cuda()).cpu()
    torch.testing.assert_close(on_gpu[0, 0, 0], full(pixels)[0, 0, 0], atol=0.5, rtol=0)
    np.save(tmp_path / "pixels.npy", pixels.numpy())
    graph = quantise_model(
        full, Framing(), calibration=tmp_path / "pixels.npy", input_shape=pixels.shape
    ).integer
    frames = [pixels.permute(0, 2, 3, 1).byte().numpy()]
    ours, theirs = (Reference(graph, device).run_batch(frames) for device in ("cpu", "cuda"))
    np.testing.assert_array_equal(ours, theirs)
