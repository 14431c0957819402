"""HOG and the forest against loops, geometry, scikit-learn and onnxruntime, and their kernels."""

import itertools

import numpy as np
import onnx
import pytest
import torch
from onnx_models import float_outputs, integer_outputs, run_onnx
from sklearn.tree import DecisionTreeRegressor
from torch import nn

from posefab.compile import hog
from posefab.compile.blame import blame
from posefab.compile.calibrate import calibrate
from posefab.compile.lower import lower
from posefab.compile.onnx_import import import_onnx
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.quantise import quantise
from posefab.compile.reference import Reference, as_tensor, plain_trace
from posefab.compile.tuned.hog import fast_hog
from posefab.compile.widths import Widths
from posefab.errors import Refused
from posefab.model_zoo.export import export
from posefab.model_zoo.fit_forest import heap_order
from posefab.model_zoo.hog_layers import Forest, Hog

DIRECTIONS = [(1, 0), (2, 1), (1, 1), (1, 2), (0, 1), (-1, 2), (-1, 1), (-2, 1), (-1, 0)]
FACTORS = [2, 4, 3, 4, 2, 4, 3, 4]


def pictures(height, width, seed=0):
    """Noise, the strongest edges, faint noise, stripes and a flat grey."""
    random, size = np.random.default_rng(seed), (height, width)
    y, x = np.indices(size)
    drawn = [random.integers(0, 256, size), 255 * random.integers(0, 2, size)]
    drawn += [random.integers(0, 3, size), 255 * ((x + y) // 2 % 2), 255 * (x // 2 % 2), 0 * x + 9]
    return np.uint8(drawn)


def float_hog(picture):
    """Solves for each gradient's two shares, and normalises with a true square root."""
    p, (height, width) = np.pad(picture.astype(float), 1, "reflect"), picture.shape
    gradients = np.dstack([p[1:-1, 2:] - p[1:-1, :-2], p[2:, 1:-1] - p[:-2, 1:-1]])
    votes = np.zeros((height, width, 8))
    for k, sign in itertools.product(range(8), (1, -1)):
        shares = np.rint(sign * gradients @ np.linalg.inv(DIRECTIONS[k : k + 2]))
        inside = (shares[..., 0] > 0) & (shares[..., 1] >= 0)
        for side in (0, 1):
            votes[..., (k + side) % 8] += inside * shares[..., side] * FACTORS[(k + side) % 8]

    def tent(pixels):
        patches, cells = np.arange(pixels) // 4 * 4 + 2, np.arange(pixels // 8) * 8 + 4
        return np.maximum(0, 4 - np.abs(patches - cells[:, None]) / 2)

    cells = np.einsum("iy,yxb,jx->bij", tent(height), votes, tent(width), optimize=True) // 32
    corners = cells[:, :-1, :-1], cells[:, :-1, 1:], cells[:, 1:, :-1], cells[:, 1:, 1:]
    blocks = np.concatenate(corners)
    return np.minimum(512 * blocks / np.sqrt(np.square(blocks).sum(0) + hog.FLOOR), hog.LIMIT)


def test_hog_is_within_two_steps_of_the_float_definition():
    for picture in pictures(24, 40):
        steps = hog.hog(torch.tensor(picture[None]))[0].numpy()
        np.testing.assert_allclose(steps + 0.5, float_hog(picture), atol=2.1)


@pytest.mark.parametrize("k", range(8))
def test_a_ramp_votes_for_its_own_direction(k):
    y, x = np.indices((48, 48))
    ramp = DIRECTIONS[k][0] * x + DIRECTIONS[k][1] * y
    middle = Hog()(torch.tensor(ramp - ramp.min())[None, None].float())[0, :, 2, 2]
    assert middle.nonzero().flatten().tolist() == [k, k + 8, k + 16, k + 24]


@pytest.mark.parametrize("size", [(16, 16), (32, 24), (24, 72), (160, 96)])
def test_the_hog_kernel_gives_the_same_integers(size):
    x = pictures(*size)
    assert np.array_equal(fast_hog(x), hog.hog(torch.tensor(x)).permute(0, 2, 3, 1))


def test_a_forest_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    x = np.float32(random.integers(0, 9, (300, 6)))
    pairs = np.array(list(itertools.combinations(range(6), 2)))
    differences = x[:, pairs[:, 0]] - x[:, pairs[:, 1]]
    fitted = DecisionTreeRegressor(max_depth=6, min_samples_leaf=9).fit(differences, x[:, 0] ** 2)
    assert fitted.get_n_leaves() < 64  # so some branches end early
    chosen, thresholds = heap_order(fitted.tree_, 6)
    layer = Forest(6, trees=1, depth=6)
    layer.pairs[0, 0] = torch.tensor(pairs[chosen] * (chosen >= 0)[:, None])
    layer.thresholds[0, 0] = torch.tensor(thresholds)
    layer.leaves.data[0, 0, :, 0] = torch.arange(64)
    ours, theirs = layer(torch.tensor(x)).flatten().tolist(), fitted.apply(differences).tolist()
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs)) > 9


class Own(nn.Module):
    """Layers before and after both, odd sizes, and features of different scales and orders."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.hog, self.mix = Hog(), nn.Conv2d(32, 2, 1)
        self.forest = Forest(32 * 6 + 2 * 6, trees=7, depth=4, values=2, forests=3)
        self.forest.pairs[..., 1] = torch.randint(192, 204, self.forest.thresholds.shape)
        self.forest.thresholds.normal_(0, 0.1)

    def forward(self, x):
        blocks = self.hog(x * 255)
        joined = [blocks.flatten(1), self.mix(blocks).permute(0, 2, 3, 1).flatten(1)]
        leaves = self.forest(torch.cat(joined, 1))
        return blocks, leaves, leaves.mean(3, keepdim=True)


@pytest.fixture(scope="module")
def own():
    module, x = Own(), np.concatenate([pictures(27, 38, seed) for seed in range(4)])[:, None]
    with torch.no_grad():
        wanted = [y.numpy() for y in module(torch.tensor(x / np.float32(255)))]
    return export(module, (1, 1, 27, 38)), x, wanted


def test_onnxruntime_and_the_float_graph_agree_with_pytorch(own):
    model, x, wanted = own
    onnx.checker.check_model(model, full_check=True)
    x = x / np.float32(255)
    for found in run_onnx(model, x), float_outputs(lower(import_onnx(model), None), x):
        assert np.array_equal(found[0], wanted[0]) and np.array_equal(found[1], wanted[1])
        np.testing.assert_allclose(found[2], wanted[2], atol=1e-6)


def test_in_integers_hog_is_exact_and_the_kernels_agree(own):
    model, x, wanted = own
    real, batch = lower(import_onnx(model), Preprocessing()), [x.transpose(0, 2, 3, 1)]
    graph = quantise(real, calibrate(real, [batch]), Widths({"*": 16}))
    assert any(graph["forest"].op.lifts)
    assert [node.kind for node in graph.nodes].count("Conv") == 1  # the pixels go straight in
    fast = Reference(graph).trace(batch)
    for name, integers in plain_trace(graph, batch, fast).items():
        assert np.array_equal(fast[name], integers), name
    blocks, leaves = (
        fast[end.node].transpose(0, 3, 1, 2) * graph[end.node].numbers.step
        for end in graph.outputs[:2]
    )
    assert np.array_equal(blocks, wanted[0])
    assert np.isclose(leaves, wanted[1], atol=1e-3).mean() > 0.995


def test_blame_reaches_the_layer_before_a_forest(own):
    model, x, _ = own
    real, batch = lower(import_onnx(model), Preprocessing()), x.transpose(0, 2, 3, 1)
    graph = quantise(real, calibrate(real, [[batch]]), Widths({"mix": 4}))
    shares = blame(real, graph, [[as_tensor(batch)]], {"forest": 1.0})
    assert shares[0][0] == ("mix", "weights")


def test_a_forest_on_a_plain_vector_splits_integers_as_it_does_floats():
    torch.manual_seed(1)
    layer = Forest(10, trees=5, depth=3)
    layer.thresholds.copy_(torch.randint(-6, 7, layer.thresholds.shape) / 2)
    layer.leaves.data.copy_(torch.randint(-300, 300, layer.leaves.shape) / 4)
    x = np.float32(np.random.default_rng(0).integers(-3, 4, (50, 10)))
    real = lower(import_onnx(export(layer, (1, 10))), None)
    assert np.array_equal(integer_outputs(real, x)[1][0], layer(torch.tensor(x)).detach())


def test_refusals(own):
    with pytest.raises(Refused, match=r"\[B, 1, H, W\], at least 16"):
        Hog()(torch.zeros(1, 3, 32, 32))
    with pytest.raises(Refused, match=r"It takes \[B, 9\]"):
        Forest(9, 2, 2)(torch.zeros(1, 8))
    with pytest.raises(Refused, match="depth of at most 16"):
        Forest(9, 2, 40)
    model = onnx.ModelProto.FromString(own[0].SerializeToString())
    pairs = next(t for t in model.graph.initializer if t.name == "forest.pairs")
    pairs.raw_data = np.int32(204).tobytes() + pairs.raw_data[4:]
    with pytest.raises(Refused, match="not all numbers of its 204 features"):
        import_onnx(model)
