"""Loading models, and what the shipped one can do."""

import needs
import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch

from posefab.errors import Refused
from posefab.model_zoo.datasets import read_dataset
from posefab.model_zoo.export import export
from posefab.model_zoo.metrics import evaluate
from posefab.model_zoo.models import load_model
from posefab.model_zoo.names import CHECKPOINTS
from posefab.model_zoo.predict import best_pose, predictor
from posefab.model_zoo.swimmers import still

SHIPPED = CHECKPOINTS / "pose-edge.safetensors"


@pytest.fixture(scope="module")
def model():
    return load_model("pose-edge")


def test_the_shipped_model_keeps_its_accuracy(model):
    validation = read_dataset(needs.data("lsp"), "validation")
    assert evaluate(predictor(model), model.tree.joints, validation).pck >= 80
    assert SHIPPED.stat().st_size < 3e6


def test_it_finds_nobody_in_a_blank_frame(model):
    noise = np.random.default_rng(0).integers(0, 256, (192, 240, 3), np.uint8)
    for blank in (noise, noise * 0, noise * 0 + 128, noise * 0 + 255):
        assert best_pose(model, blank)[0] < model.tree.threshold


def test_onnxruntime_runs_it_as_pytorch_does(model):
    frames = np.stack([still(seed)[0] for seed in (0, 1)])
    pixels = frames.transpose(0, 3, 1, 2).astype(np.float32)
    exported = export(model, pixels.shape)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    (poses,) = session.run(["poses"], {"pixels": pixels})
    np.testing.assert_allclose(poses, model(torch.tensor(pixels)).detach(), atol=1e-3)
    keys = {f"posefab.{key}" for key in ("pose", "pixels", "kind", "calibration", "widths")}
    assert {entry.key for entry in exported.metadata_props} == keys
    with pytest.raises(Refused, match="multiples of 16"):
        export(model, (1, 3, 100, 100))


def test_a_factory_is_seeded_imports_its_neighbours_and_prints_aside(tmp_path, capsys):
    (tmp_path / "neighbour_of_net.py").write_text("WIDTH = 5")
    (tmp_path / "net.py").write_text(
        "import torch, neighbour_of_net\n"
        "def make():\n"
        "    print('hello')\n"
        "    return torch.nn.Linear(2, neighbour_of_net.WIDTH)\n"
    )
    first, second = (load_model(f"{tmp_path}/net.py:make") for _ in range(2))
    assert first.weight.shape == (5, 2)
    assert torch.equal(first.weight, second.weight)
    assert capsys.readouterr().out == ""


def tensors(**metadata):
    return safetensors.torch.save({"weight": torch.zeros(1)}, metadata or None)


@pytest.mark.parametrize(
    ("spec", "content", "words"),
    [
        ("net.py", b"", "no function"),
        ("net.py:make", None, "There is no file"),
        ("net.py:make", b"", "defines no 'make'"),
        ("net.py:make", b"def make():\n    return 1 / 0", "ZeroDivisionError at line 2"),
        ("net.py:make", b"def make(:", "SyntaxError"),
        ("net.py:make", b"make = dict", "returned a dict"),
        ("net.pt", b"", "is a pickle"),
        ("pose-huge", None, r"zoo name \(.*pose-edge.*\)"),
        ("net.safetensors", None, "There is no file"),
        ("net.safetensors", tensors()[:-1], "is damaged"),
        ("net.safetensors", tensors(), "posefab train did not write it"),
        ("net.safetensors", tensors(**{"posefab.format": "1"}), "is damaged"),
        ("net.safetensors", tensors(**{"posefab.format": "2"}), "has format 2.*Upgrade"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_model_is_refused(spec, content, words, tmp_path):
    if content is not None:
        (tmp_path / spec.partition(":")[0]).write_bytes(content)
    with pytest.raises(Refused, match=words):
        load_model(f"{tmp_path}/{spec}")
