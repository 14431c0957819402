"""Fixed-point arithmetic against Python's own integers."""

import os
from fractions import Fraction
from itertools import product
from math import floor

import needs
import numpy as np
import pytest
import torch
from designs import Sketch, frames

from posefab.compile.calibrate import calibrate, from_json, to_json
from posefab.compile.fixed import Format, quantise_weights, signed_bits
from posefab.compile.graph_file import load_graph, save_graph
from posefab.compile.ops.add import Add
from posefab.compile.ops.conv import Conv
from posefab.compile.ops.pool import MaxPool
from posefab.compile.ops.shrink import Shrink
from posefab.compile.ops.table import Pointwise
from posefab.compile.packets import input_packet
from posefab.compile.reference import Reference, as_tensor
from posefab.compile.widths import Widths
from posefab.compile.window import Window
from posefab.errors import Refused


def rounded(value: Fraction, format):
    return min(max(floor(value + Fraction(1, 2)), format.lowest), format.highest)


def mixed_graph():
    sketch = Sketch()
    x = sketch.conv(sketch.input(6, 7, 3), 4, relu=False)
    x = sketch.add(Add(), x, sketch.add(Pointwise(torch.tanh), sketch.conv(x, 4, groups=2)))
    sketch.tree(sketch.add(MaxPool(Window((2, 2))), x), [-1, 0, 0], types=2, radius=1)
    return sketch.integer(x)


def test_signed_bits_is_the_narrowest_width():
    for low, high in product(range(-18, 1), range(18)):
        fits = [b for b in range(1, 7) if -(2 ** (b - 1)) <= low and high < 2 ** (b - 1)]
        assert signed_bits(low, high) == fits[0]


@pytest.mark.parametrize("bits", [4, 6, 8, 16])
def test_weights_on_a_grid_keep_their_values(bits):
    rng = np.random.default_rng(bits)
    limit = 2 ** (bits - 1) - 1
    weights = np.ldexp(rng.integers(-limit, limit + 1, (50, 9)), rng.integers(-20, 5, (50, 1)))
    weights[0] = 0
    integers, exponents = quantise_weights(weights, bits)
    assert np.abs(integers).max() <= limit
    np.testing.assert_array_equal(np.ldexp(integers, exponents[:, None]), weights)


@pytest.mark.parametrize(("weight_bits", "bits"), [(4, 4), (8, 8), (8, 16), (16, 16)])
def test_a_convolution_is_exact_and_its_sums_stay_within_the_bound(weight_bits, bits):
    sketch = Sketch(bits)
    sketch.conv(sketch.input(3, 3, 40), 5, Window((3, 3)), relu=False)
    graph = sketch.integer(widths=Widths({"*": weight_bits}, {"*": bits}))
    source, node = graph.nodes
    op, ends = node.op, (source.numbers.lowest, source.numbers.highest)
    # For each channel, the two inputs that drive its sum furthest.
    worst = [np.where(w > 0, *pair) for w in op.weights for pair in (ends, ends[::-1])]
    inputs = np.concatenate([worst, frames(input_packet(graph))[0]])
    (got,) = Reference(graph).run_batch([inputs])
    for (n, x), c in product(enumerate(inputs), range(5)):
        total = int((x * op.weights[c]).sum())
        assert abs(total) + abs(int(op.rounding_bias[c])) <= op.bound < 2 ** (op.sum_bits - 1)
        exact = (total + int(op.bias[c])) * Fraction(2) ** -int(op.shifts[c])
        assert got[n, 0, 0, c] == rounded(exact, node.numbers)


@pytest.mark.parametrize("seed", range(int(os.environ.get("POSEFAB_SEEDS", "1"))))
def test_convolutions_of_narrow_maps_are_right_where_pytorchs_fast_path_is_not(seed):
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high + 1, 2).tolist())

    for _ in range(1500):
        choices = [3, 6, 20], [1, 1, 3], [1, 1, 2, 16], [1, 3, 8]
        most, groups, inputs, outputs = (int(rng.choice(values)) for values in choices)
        pads = pair(0, most // 2 + 1)
        window = Window(pair(1, 4), pair(1, 4), pair(1, min(most, 6)), pads, pads)
        x = as_tensor(rng.integers(-9, 9, (8, *pair(1, most), groups * inputs)))
        weights = rng.integers(-9, 9, (groups * outputs, *window.kernel, inputs))
        if min(window.slack(axis, x.shape[2 + axis]) for axis in (0, 1)) >= 0:
            conv = Conv(weights, np.ones(len(weights)), window, groups)
            assert (conv.evaluate(x) == conv.evaluate(x.double().contiguous())).all(), window


def test_dead_channels_and_huge_biases_do_not_widen_the_accumulator():
    sketch = Sketch()
    weights = np.float64([1, 0, 1e-30, 1]).reshape(4, 1, 1, 1)
    sketch.add(Conv(weights, np.float64([0, 1, 1, -1e20])), sketch.input(4, 4, 1), relu=True)
    graph = sketch.integer()
    (got,) = Reference(graph).run([np.full((4, 4, 1), 5)])
    assert graph.nodes[1].op.sum_bits <= 20
    assert (got[0, 0, 1:] * graph.nodes[1].numbers.step).tolist() == [1, 1, 0]


@pytest.mark.parametrize("shifts", [(0, 0), (1, -5), (6, 0), (7, 1), (12, -3), (-6, -6)])
def test_an_add_rounds_once(shifts):
    a, b = np.random.default_rng(0).integers(0, 2**16, (2, 2000))
    format = Format(16, True, 0)
    got = format.round_(Add(True, shifts).evaluate(*torch.tensor(np.float32([a, b]))))
    scales = [Fraction(2) ** -shift for shift in shifts]
    pairs = zip(a.tolist(), b.tolist(), strict=True)
    assert got.tolist() == [rounded(x * scales[0] - y * scales[1], format) for x, y in pairs]


@pytest.mark.parametrize("factor", [2, 3, 7, 64])
def test_shrinking_rounds_the_mean_halves_up(factor):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 4 * factor, 5 * factor, 3))
    sums = pixels.reshape(4, factor, 5, factor, 3).sum(axis=(1, 3))
    got = Shrink((0, 1, 2), factor).evaluate(as_tensor(pixels))[0].permute(1, 2, 0)
    np.testing.assert_array_equal(got, (2 * sums + factor**2) // (2 * factor**2) - [0, 1, 2])


def test_calibration_picks_the_scale_of_least_weighted_error_and_ignores_batching():
    sketch = Sketch()
    sketch.add(Pointwise(torch.relu), sketch.input(50, 50, 4))
    data = sketch.rng.laplace(size=(8, 50, 50, 4)).astype(np.float32)
    whole = calibrate(sketch.graph(), [[data]])
    assert whole == calibrate(sketch.graph(), [[sample[None]] for sample in data])
    spread = from_json(to_json(whole))["input0"]

    def error(exponent):
        format = Format(4, True, exponent)
        got = format.round_(torch.tensor(data) / format.step).numpy() * format.step
        clipped = np.abs(got - data) > format.step / 2
        return (np.square(got - data) * np.where(clipped, 4, 1)).sum()

    assert spread.format(4, True).exponent == min(range(-4, 4), key=error)
    assert spread.format(4, True, clip=False).step * 7 >= np.abs(data).max()


def test_widths_apply_by_layer_and_unknown_layers_are_refused():
    sketch = Sketch()
    sketch.conv(sketch.conv(sketch.input(5, 5, 3), 8, name="first"), 8, name="second")
    graph = sketch.integer(widths=Widths({"*": 6, "second": 4}, {"first": 5}))
    assert [graph[name].op.weight_bits for name in ("first", "second")] == [6, 4]
    assert [graph[name].numbers.bits for name in ("first", "second")] == [5, 16]
    with pytest.raises(Refused, match=r"no layer 'frist' with weights.*nearest names are 'first'"):
        sketch.integer(widths=Widths({"frist": 6}))
    with pytest.raises(Refused, match="The weights of 'first' cannot have 3 bits"):
        Widths({"first": 3})


def test_a_saved_graph_gives_the_same_bits(tmp_path):
    graph = mixed_graph()
    save_graph(graph, tmp_path)
    inputs = frames(input_packet(graph))
    np.testing.assert_equal(
        Reference(load_graph(tmp_path)).trace(inputs), Reference(graph).trace(inputs)
    )


def test_the_float64_path_that_cuda_takes_gives_the_same_bits(monkeypatch):
    graph = mixed_graph()
    inputs = frames(input_packet(graph))
    wanted = Reference(graph).trace(inputs)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    np.testing.assert_equal(Reference(graph).trace(inputs), wanted)


def test_a_callers_low_precision_settings_change_no_bit():
    sketch = Sketch()
    sketch.conv(sketch.conv(sketch.input(20, 20, 16), 16), 32, Window())
    graph = sketch.integer(widths=Widths({"*": 4}, {"*": 12}))
    inputs = frames(input_packet(graph))
    wanted = Reference(graph).trace(inputs)
    with torch.autocast("cpu"), torch.backends.flags(fp32_precision="bf16"):
        np.testing.assert_equal(Reference(graph).trace(inputs), wanted)


def test_a_gpu_gives_the_bits_of_the_cpu():
    needs.gpu()
    graph = mixed_graph()
    inputs = frames(input_packet(graph))
    np.testing.assert_equal(Reference(graph, "cuda").trace(inputs), Reference(graph).trace(inputs))
