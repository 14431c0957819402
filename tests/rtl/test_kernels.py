"""Every kernel's Verilog against the reference, with stalls and a reset in mid-frame."""

import os
from dataclasses import replace

import needs
import numpy as np
import pytest
import torch
from designs import (
    ROOMY,
    Restricted,
    Sketch,
    assert_exact,
    at_random,
    fan,
    packets,
    project,
    random_convolutions,
    random_trees,
    random_widths,
    random_window,
)
from rtl_backends import Scattered

from posefab.compile.memory import Memory
from posefab.compile.ops.add import Add
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.conv import Conv
from posefab.compile.ops.max_conv import MaxConv
from posefab.compile.ops.multiply import Multiply
from posefab.compile.ops.pick import Pick
from posefab.compile.ops.pool import MaxPool
from posefab.compile.ops.resample import Resample
from posefab.compile.ops.table import Pointwise
from posefab.compile.ops.upsample import Upsample
from posefab.compile.passes.fit_camera import fit_camera
from posefab.compile.planner import make_plan
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.reference import Reference
from posefab.compile.widths import Widths
from posefab.compile.window import Window
from posefab.rtl.backend import RtlBackend

SEEDS = range(int(os.environ.get("POSEFAB_SEEDS", "1")))


@pytest.fixture(autouse=True)
def _verilator():
    needs.tool("verilator")


def anyhow(seed):
    return at_random(Scattered(seed), seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_convolution_at_any_geometry_width_and_folding(seed, tmp_path):
    sketch = Sketch(seed)
    random_convolutions(sketch, 10)
    sketch.conv(sketch.conv("input0", 5), 4)
    assert_exact(sketch.integer(widths=random_widths(sketch)), anyhow(seed), tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_depthwise_layers_pack_two_pixels(seed, tmp_path):
    sketch = Sketch(seed)
    rng = sketch.rng
    x = sketch.input(5, 8, 6)
    for source in (x, x, sketch.conv(x, 6, Window()), sketch.conv(x, 6, groups=6)):
        stride, dilation = (tuple(rng.integers(1, 3, 2).tolist()) for _ in range(2))
        groups = int(rng.choice([6, 6, 2]))
        sketch.conv(source, 6, Window((3, 3), stride, dilation, dilation, dilation), groups)

    def choose(kernels):
        pairs = [kernel for kernel in kernels if "2 pixels" in kernel.label] or kernels
        return pairs[rng.integers(len(pairs))]

    widths = Widths({"*": int(rng.choice([8, 5]))}, {"*": 8})
    plan = assert_exact(
        sketch.integer(widths=widths), Restricted(Scattered(seed), choose), tmp_path
    )
    pairs = [stage for stage in plan.stages if "2 pixels" in stage.kernel.label]
    assert len(pairs) == 5
    for stage in pairs:
        assert stage.kernel.op.weights.size == stage.resources.dsp * stage.kernel.walk.pixel_cycles


def test_packed_products_at_their_extremes(tmp_path):
    """Pairs of outputs whose weights all have the largest size, in every mix of signs."""
    sketch, signs = Sketch(), np.array([1, 1, -1, -1, 1, -1, -1, 1])
    x = sketch.input(2, 3, 16)
    op = Conv(np.ones((8, 1, 1, 16)) * signs[:, None, None, None] * 0.99, np.zeros(8))
    for source in (x, sketch.add(Pointwise(torch.abs, positive=True), x)):
        sketch.add(op, source, name=f"wide{source}")
        sketch.add(op, source, name=f"narrow{source}")
    convs = [name for name in sketch.nodes if name.startswith(("wide", "narrow"))]
    weights = {name: 8 if name.startswith("wide") else 7 for name in convs}
    graph = sketch.integer(widths=Widths(weights, {"*": 8} | dict.fromkeys(convs, 16)))
    # Nothing may saturate, or a wrong sum would pass.
    nodes = [
        replace(n, op=replace(n.op, shifts=np.full(8, 4), bound=2**20)) if n.name in convs else n
        for n in graph.nodes
    ]
    backend = Restricted(RtlBackend(), lambda kernels: min(kernels, key=lambda k: k.cycles))
    plan = make_plan(replace(graph, nodes=tuple(nodes)), ROOMY, backend)
    dots = [stage.kernel.dots for stage in plan.stages if stage.name in convs]
    assert {(d.packs, d.magnitude, d.length) for d in dots} == {(True, 127, 4), (True, 63, 16)}
    inputs = [np.array([-128, 127, 0, -1]).reshape(4, 1, 1, 1) * np.ones((2, 3, 16), int)]
    with backend.simulate(project(plan, backend, tmp_path)) as core:
        trace = core.trace(packets(plan.inputs, inputs))
    assert trace.packets == packets(plan.outputs, Reference(plan.graph).run_batch(inputs))


@pytest.mark.parametrize("seed", SEEDS)
def test_resampling_products_and_picks(seed, tmp_path):
    sketch = Sketch(seed)
    rng = sketch.rng
    x = sketch.input(*rng.integers(4, 10, 2).tolist(), 4)
    for axis in (0, 1, 0, 1):
        size, lines = sketch.shape(x)[axis], int(rng.integers(1, 14))
        taps = int(rng.integers(1, size + 1))
        starts = np.sort(rng.integers(0, size - taps + 1, lines))
        y = sketch.add(Resample(axis, starts, rng.uniform(0, 1, (lines, taps))), x)
    picked = sketch.add(Pick(rng.integers(0, 4, (4, 3))), x)
    sketch.add(Pick(rng.integers(0, 4, (7, 1))), sketch.add(Multiply(), picked, x, relu=True))
    sketch.add(
        Resample(0, np.zeros(1, int), np.ones((1, 2))), sketch.add(Multiply(), y, y, relu=True)
    )
    assert_exact(sketch.integer(widths=random_widths(sketch)), anyhow(seed), tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_pools_tables_merges_and_upsampling(seed, tmp_path):
    sketch = Sketch(seed)
    rng = sketch.rng
    fan(sketch, 3, lambda x: sketch.add(MaxPool(random_window(rng)), x))
    a = sketch.conv("input0", 6, relu=False)
    b = sketch.add(Pointwise(torch.tanh), a)
    c = sketch.add(MaxConv(*rng.uniform(-0.2, 1, (2, 6, 5)) * (np.arange(5) != 2)), "input0")
    for radius in (1, int(rng.integers(5))):
        sketch.add(MaxConv(*sketch.tables(6, radius=radius)), "input0")
    summed = sketch.add(Add(), a, b, relu=True)
    sketch.add(Upsample((2, 3)), sketch.add(Add(subtract=True), c, summed))
    sketch.add(Upsample((1, 2)), sketch.add(Concat(), summed, sketch.add(Add(), b, b)))
    assert_exact(sketch.integer(a, widths=random_widths(sketch)), anyhow(seed), tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_trees_with_both_pairings_at_borders_and_on_ties(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("posefab.rtl.kernels.tree._SMALL_FEATURES", 0)
    sketch = Sketch(seed)
    random_trees(sketch)
    widths = random_widths(sketch) if seed % 2 else None
    assert_exact(sketch.integer(widths=widths), anyhow(seed), tmp_path)


@pytest.mark.parametrize(("frame", "factor"), [((17, 20), 3), ((12, 13), 2), ((5, 7), 1)])
def test_shrinking_pads_averages_and_centres(frame, factor, tmp_path):
    sketch = Sketch()
    sketch.conv(sketch.input(6, 7, 3), 2)
    imagenet = Preprocessing(1, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    graph = fit_camera(sketch.integer(preprocessing=imagenet), frame, factor)
    assert_exact(graph, anyhow(factor), tmp_path)


def test_memories_of_several_banks_and_a_tail(tmp_path):
    class Banked(RtlBackend):
        def placements(self, memory):
            blocks = [place for place in super().placements(memory) if place.place == "bram"]
            return blocks[-1:] or super().placements(memory)

    sketch = Sketch()
    sketch.conv(sketch.input(2, 45, 64), 8, name="deep")
    backend = Restricted(Banked(), lambda ks: next(k for k in ks if k.label == "convolve 4x1"))
    (stage,) = assert_exact(sketch.integer(), backend, tmp_path).stages
    weights, ring = stage.placements["weights"], stage.placements["ring"]
    assert ring.banks == 3 and weights.banks * weights.bank_depth == 1024  # of 1152 words


def test_wide_maps_in_ultraram(tmp_path):
    places = RtlBackend().placements(Memory("m", 5000, 900, "ram"))
    deep = next(place for place in places if place.place == "uram")
    assert (deep.banks, deep.resources.uram, deep.resources.bram18) == (2, 26, 0)

    class Ultra(RtlBackend):
        def placements(self, memory):
            return [deep] if memory.name == "features" else super().placements(memory)

    sketch = Sketch()
    sketch.tree(sketch.input(46, 46, 1), [-1, 0], types=2, radius=0, extras=("maps", "shifts"))
    assert_exact(sketch.integer(), at_random(Ultra(), 0), tmp_path)


def test_several_inputs_and_pixels_wider_than_a_beat(tmp_path):
    sketch = Sketch()
    wide, small = sketch.input(4, 3, 70), sketch.input(2, 3, 2)
    joined = sketch.add(Concat(), sketch.add(Upsample((2, 1)), small), wide)
    graph = sketch.integer(joined, wide, widths=Widths(activations={"*": 13}))
    plan = assert_exact(graph, anyhow(0), tmp_path)
    assert plan.inputs.pixel_beats(plan.inputs.ports[0]) == 2
