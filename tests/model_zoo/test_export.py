"""Exported files against plain onnxruntime."""

import json
import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from posefab.errors import Refused
from posefab.model_zoo.export import export
from posefab.model_zoo.layers import MaxConv2d, PartToPart, PoseTree, Skeleton

SHAPE = (3, 12, 5, 7)


class Everything(nn.Module):
    """Each of our layers, and two different trees. Whole-number weights make ties common."""

    def __init__(self):
        super().__init__()
        offsets = (((1, 0), (-6, 1)), ((0, 9), (2, -1)))
        self.tied = PoseTree(Skeleton((1, -1, 0), offsets, 1), 4, ["a", "b", "c"], threshold=2.5)
        self.cartesian = PoseTree(Skeleton((-1, 0, 0), offsets, 2, "cartesian"), 40)
        self.spread = MaxConv2d(12, 2)
        self.link = PartToPart(offsets[0], 0, "cartesian")
        self.learned = self.tied.with_tables()
        self.learned_spread = MaxConv2d(12, 1, tables=True)
        self.learned_link = PartToPart(offsets[0], 2, tables=True)
        torch.manual_seed(0)
        for parameter in self.parameters():
            parameter.data = torch.randint(-1, 3, parameter.shape).float()

    def forward(self, maps):
        return {
            "tied": self.tied(maps[:, :3], maps[:, 4:]),
            "cartesian": self.cartesian(maps[:, :3], maps[:, 4:]),
            "spread": self.spread(maps),
            "link": self.link(maps[:, :1], maps[:, 1:5]),
            "refined": self.tied(maps[:, :3], maps[:, 4:], maps[:, 2:8].clamp(min=-3) / 4),
            "learned": self.learned(maps[:, :3], maps[:, 4:]),
            "learned_spread": self.learned_spread(maps),
            "learned_link": self.learned_link(maps[:, :1], maps[:, 1:5]),
        }


@pytest.fixture(scope="module")
def everything():
    module = Everything()
    model = export(module, SHAPE)
    return module, model, onnxruntime.InferenceSession(model.SerializeToString())


def test_our_layers_stay_single_nodes_of_a_valid_file(everything):
    _, model, _ = everything
    onnx.checker.check_model(model, full_check=True)
    ours = [node.op_type for node in model.graph.node if node.domain == "posefab"]
    assert ours == ["PoseTree", "PoseTree", "MaxConv2d", "PartToPart"] * 2
    assert {node.domain for function in model.functions for node in function.node} == {""}
    pose = {entry.key: entry.value for entry in model.metadata_props}["posefab.pose"]
    assert json.loads(pose) == {"joints": ["a", "b", "c"], "threshold": 2.5}


@pytest.mark.parametrize("ruled_out", [0, 0.1, 0.6, 1])
def test_onnxruntime_equals_pytorch_on_ties_and_borders(everything, ruled_out):
    module, _, session = everything
    for seed in range(10):
        torch.manual_seed(seed)
        maps = torch.randint(-2, 3, SHAPE).float()
        maps[torch.rand(SHAPE) < ruled_out] = -math.inf
        for name, expected in module(maps).items():
            (got,) = session.run([name], {"maps": maps.numpy()})
            np.testing.assert_array_equal(got, expected.detach().numpy(), name)


def test_export_is_quiet_repeatable_and_leaves_the_module_alone(capfd):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
    before = {name: value.clone() for name, value in module.state_dict().items()}
    first, second = (export(module, (1, 3, 8, 8)).SerializeToString() for _ in range(2))
    assert first == second
    assert b".py" not in first
    assert b"name_scopes" in first
    assert module.training
    torch.testing.assert_close(module.state_dict(), before)
    assert capfd.readouterr() == ("", "")


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Chatty(nn.Module):
    def forward(self, x):
        return x, "done"


@pytest.mark.parametrize(
    ("module", "shape", "words"),
    [
        (Branching(), (1, 3), "cannot export"),
        (Chatty(), (1, 3), "other than tensors"),
        (nn.Conv2d(3, 4, 3), (1, 5, 8, 8), r"cannot run on an input of shape \[1, 5, 8, 8\]"),
        (nn.ReLU(), (1, 0, 8), "positive sizes"),
        (nn.ReLU(), (1, 3, 10**5, 10**5), "at most"),
    ],
)
def test_a_failure_is_one_refusal(module, shape, words, capfd):
    with pytest.raises(Refused, match=words) as refusal:
        export(module, shape)
    assert "\n" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "layers.md").read_text()
    names = {"__name__": __name__}
    exec(page.split("```python")[1].split("```")[0], names)
    assert names["poses"].shape == (1, 8, 7)
    assert [output.name for output in names["onnx_model"].graph.output] == ["poses"]
