"""Trees and max-convolutions from PyTorch to integers: tables, shifts, and maps as input."""

import numpy as np
import pytest
import torch
from torch import nn

from posefab.compile.calibrate import calibrate
from posefab.compile.graph_file import load_graph, save_graph
from posefab.compile.lower import lower
from posefab.compile.onnx_import import import_onnx
from posefab.compile.packets import input_packet, output_packet
from posefab.compile.quantise import quantise
from posefab.compile.reference import Reference
from posefab.compile.widths import Widths
from posefab.errors import Refused
from posefab.model_zoo.export import export
from posefab.model_zoo.layers import MaxConv2d, PoseTree, Skeleton

SKELETON = Skeleton((1, -1, 1), (((1, 0), (-2, 1)), ((0, 2), (2, -1))), 2)
SHAPE = (1, 17, 9, 11)


class Network(nn.Module):
    """One tree behind heads, one on the input's own channels, and a max-convolution."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.heads = nn.ModuleList(nn.Conv2d(17, rows, 1) for rows in (3, 8, 6))
        self.fused, self.alone = (PoseTree(SKELETON, 2, tables=True) for _ in range(2))
        self.spread = MaxConv2d(17, 1, tables=True)
        for layer in (self.fused, self.alone, self.spread):
            layer.deformation.data += torch.rand_like(layer.deformation)
        self.spread.deformation.data[0, 0, 0] = 1e12

    def forward(self, x):
        return {
            "fused": self.fused(*(head(x) for head in self.heads)),
            "alone": self.alone(x[:, :3], x[:, 3:11], x[:, 11:]),
            "spread": self.spread(x),
        }


@pytest.fixture(scope="module")
def case():
    network = Network()
    real = lower(import_onnx(export(network, SHAPE)), None)
    data = torch.rand(40, *SHAPE[1:]) * 2
    return network, real, data, calibrate(real, [[data.permute(0, 2, 3, 1).numpy()]])


def test_integers_follow_pytorch_to_a_sixteenth_of_a_cell(case, tmp_path):
    network, real, data, calibration = case
    save_graph(quantise(real, calibration, Widths(weights={"*": 12})), tmp_path)
    graph = load_graph(tmp_path)
    assert [graph[name].op.heads.fan_in for name in ("fused", "alone")] == [17, 1]
    given = input_packet(graph).ports[0].to_integers(data.permute(0, 2, 3, 1).numpy())
    results = zip(output_packet(graph).ports, Reference(graph).run_batch([given]), strict=True)
    got = {port.name: np.stack([port.to_real(y) for y in ys]) for port, ys in results}
    wanted = {name: y.detach().numpy() for name, y in network(data).items()}
    np.testing.assert_allclose(got["spread"], wanted["spread"], atol=0.02)
    for name in ("fused", "alone"):
        np.testing.assert_allclose(got[name][:, 0, 0], wanted[name][:, 0, 0], atol=0.05)
        joints, errors = got[name][:, 0, 1:], np.abs(got[name][:, 0] - wanted[name][:, 0])[:, 1:]
        assert not (joints * 16 % 1).any() and (joints * 8 % 1).any()
        assert (errors.max(axis=1) < 0.045).mean() >= 0.85  # near ties may go either way


def test_terms_too_narrow_for_shifts_are_refused(case):
    _, real, _, calibration = case
    with pytest.raises(Refused, match=r"'fused'.*shifts do not fit terms of 5 bits"):
        quantise(real, calibration, Widths(activations={"fused": 5}))


def test_tables_start_as_the_parabolas_and_leave_them():
    torch.manual_seed(0)
    tree, maps = PoseTree(SKELETON), torch.randn(2, 11, 6, 7)
    tree.deformation.data += torch.rand(2, 2, 4) / 8
    learned = tree.with_tables()
    poses = learned(maps[:, :3], maps[:, 3:])
    torch.testing.assert_close(poses, tree(maps[:, :3], maps[:, 3:]))
    poses[:, 0, 0].sum().backward()
    assert tree.deformation.shape == (2, 2, 4) and tree.deformation.grad is None
    assert learned.deformation.grad.sum() == -4  # a step for each edge of each pose
