"""Layers from both PyTorch exporters against PyTorch, and wide layers against onnxruntime."""

import numpy as np
import pytest
import torch
import torch_cases
from onnx_models import Onnx, float_outputs, integer_outputs, relative_error, run_onnx

from posefab.compile.graph import WIDEST_WORD
from posefab.compile.lower import lower
from posefab.compile.onnx_import import import_onnx, load_onnx
from posefab.compile.widths import Widths
from posefab.errors import Refused


@pytest.mark.parametrize(
    ("dynamo", "opset", "batch"), [(False, 13, "open"), (False, 20, 3), (True, 18, "open")]
)
def test_layers_as_pytorch_exports_them(dynamo, opset, batch, tmp_path):
    groups = [torch_cases.stock_faults, torch_cases.others]
    module = torch_cases.heads(*groups, *[torch_cases.new_exporter_only] * dynamo)
    torch_cases.exported(module, tmp_path / "m.onnx", dynamo=dynamo, opset=opset, batch=batch)
    assert (tmp_path / "m.onnx.data").exists() == dynamo
    graph = lower(import_onnx(load_onnx(tmp_path / "m.onnx")), None)
    x = torch.randn(16, *torch_cases.SHAPE)
    with torch.no_grad():
        wanted = [y.numpy() for y in module(x)]
    assert [output.name for output in graph.outputs] == [f"{n} output" for n in module.heads]
    results = float_outputs(graph, x.numpy()), integer_outputs(graph, x.numpy())[1], wanted
    for name, real, rounded, y in zip(module.heads, *results, strict=True):
        np.testing.assert_allclose(real.reshape(y.shape), y, atol=2e-5, err_msg=name)
        assert relative_error(rounded, y) < 0.035, name


def kinds(m):
    return [node.kind for node in lower(import_onnx(m.model()), None).nodes[1:]]


def test_a_formula_of_one_map_is_one_table():
    m = Onnx(1, 4, 5, 5)
    x = m.conv("x", 4, 4)
    erf = m.node("Add", m.node("Erf", m.node("Div", x, 2**0.5)), 1.0)
    m.node("Mul", m.node("Mul", x, erf), 0.5)
    assert kinds(m) == ["Conv", "Pointwise"]


def test_a_convolution_takes_over_a_pad_of_zeros():
    m = Onnx(1, 4, 5, 5)
    m.conv(m.node("Pad", "x", [0, 0, 1, 0, 0, 0, 2, 1]), 4, 4)
    assert kinds(m) == ["Conv"]


def test_a_global_average_never_holds_the_whole_map():
    m = Onnx(1, 4, 50, 60)
    m.node("GlobalAveragePool", "x")
    nodes = import_onnx(m.model()).nodes[1:]
    assert [(node.op.axis, node.op.taps) for node in nodes] == [(1, 60), (0, 50)]


def dense(m, x, inputs, outputs):
    return m.node("Gemm", x, m.random(inputs, outputs, scale=2 / inputs**0.5), m.random(outputs))


def wide_classifier(m):
    hidden = m.node("Relu", dense(m, m.node("Flatten", "x"), 24, 601))
    logits = dense(m, hidden, 601, 1000)
    return logits, m.node("Softmax", logits), dense(m, m.node("Tanh", logits), 1000, 3)


def wide_bottleneck(m):
    wide = m.node("Clip", m.conv("x", 4, 576, 1), 0.0, 6.0)
    wide = m.conv(wide, 1, 576, group=576, pads=[1] * 4)
    return (m.conv(m.node("GlobalAveragePool", m.node("Relu", wide)), 576, 5, 1),)


@pytest.mark.parametrize("build", [wide_classifier, wide_bottleneck])
def test_layers_too_wide_for_a_stream_are_split(build):
    m = Onnx(1, 4, 2, 3)
    model, x = m.model(*build(m)), m.random(24, 4, 2, 3, scale=1)
    real = lower(import_onnx(model), None)
    graph, rounded = integer_outputs(real, x)
    assert max(node.word_bits for node in graph.nodes) <= WIDEST_WORD
    for exact, near, y in zip(float_outputs(real, x), rounded, run_onnx(model, x), strict=True):
        np.testing.assert_allclose(exact.reshape(y.shape), y, atol=1e-4)
        assert relative_error(near, y) < 0.06


def test_a_wide_layer_that_cannot_be_split_is_refused_by_name():
    m = Onnx(1, 4, 2, 3)
    m.conv("x", 4, 600, 1, name="/neck/Conv")
    with pytest.raises(Refused, match=r"'neck' \(Conv\) works on more than the 512 channels"):
        lower(import_onnx(m.model()), None)


@pytest.mark.parametrize("classes", [2, 31, 32, 200])
def test_softmax_holds_for_flat_and_sharp_logits_that_calibration_never_saw(classes):
    m = Onnx(1, classes)
    m.node("Softmax", "x")
    seen = m.random(8, classes, scale=0.01)
    seen[:, 0] = 30
    x = np.concatenate([m.random(20, classes, scale=scale) for scale in (0.01, 1, 8)])
    _, (got,) = integer_outputs(lower(import_onnx(m.model()), None), x, calibration=seen)
    assert np.abs(got.reshape(x.shape) - run_onnx(m.model(), x)[0]).max() < 0.015


@pytest.mark.parametrize(("high", "shared"), [(1.0, False), (1.0, True), (40.0, False)])
def test_a_clipped_logarithm_resolves_small_values_and_large(high, shared):
    m, low = Onnx(1, 8, 1, 1), high / 2**13
    sums = m.node("Conv", m.node("Softmax", "x", axis=1), np.tri(8)[..., None, None] * high)
    logs = m.node("Log", m.node("Clip", sums, low, high))
    model, x = m.model(logs, *[sums] * shared), m.random(200, 8, 1, 1, scale=3)
    real, wanted = lower(import_onnx(model), None), run_onnx(model, x)[0]
    np.testing.assert_allclose(float_outputs(real, x)[0], wanted, atol=1e-4)
    widths = Widths(activations={"*": 16})
    errors = np.abs(integer_outputs(real, x, widths=widths)[1][0] - wanted)
    # One table of 12 bits is off by 0.69 at the lower limit.
    assert wanted.min() < np.log(low) + 0.01 and errors.max() < (0.7 if shared else 0.15)
