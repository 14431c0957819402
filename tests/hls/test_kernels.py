"""Every kernel's C++ against the reference. A design holds many, because g++ is the slow part."""

import os

import needs
import numpy as np
import pytest
import torch
from designs import (
    Restricted,
    Sketch,
    assert_exact,
    at_random,
    fan,
    random_convolutions,
    random_trees,
    random_widths,
    random_window,
)

from posefab.compile.ops.add import Add
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.max_conv import MaxConv
from posefab.compile.ops.pool import MaxPool
from posefab.compile.ops.table import Pointwise
from posefab.compile.ops.upsample import Upsample
from posefab.compile.passes.fit_camera import fit_camera
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.widths import Widths
from posefab.compile.window import Window
from posefab.hls.backend import HlsBackend

SEEDS = range(int(os.environ.get("POSEFAB_SEEDS", "1")))


@pytest.fixture(autouse=True)
def _compiler():
    needs.tool("g++")


def only(stock, seed):
    rng = np.random.default_rng(seed)

    def choose(kernels):
        wanted = [kernel for kernel in kernels if kernel.stock == stock] or kernels
        return wanted[rng.integers(len(wanted))]

    return Restricted(HlsBackend(), choose)


@pytest.mark.parametrize("seed", SEEDS)
def test_our_convolution_at_any_geometry_width_and_folding(seed, tmp_path):
    sketch = Sketch(seed)
    random_convolutions(sketch, 12)
    assert_exact(sketch.integer(widths=random_widths(sketch)), only(False, seed), tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_stock_convolutions_wherever_they_are_offered(seed, tmp_path):
    sketch = Sketch(seed)
    rng = sketch.rng

    def grow(x):
        window = random_window(rng, dilate=False)
        sketch.conv(x, int(rng.integers(1, 6)), window, relu=bool(rng.integers(2)))

    fan(sketch, 6, grow)
    sketch.conv("input0", 4, Window(stride=(2, 1)))
    sketch.conv("input0", 3, Window(sketch.shape("input0")[:2]))
    plan = assert_exact(sketch.integer(widths=random_widths(sketch)), only(True, seed), tmp_path)
    assert sum("Conv2D" in stage.kernel.label for stage in plan.stages) >= 3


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
    graph = sketch.integer(a, widths=random_widths(sketch))
    assert_exact(graph, at_random(HlsBackend(), seed), tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_trees_with_both_pairings_at_borders_and_on_ties(seed, tmp_path):
    sketch = Sketch(seed)
    random_trees(sketch)
    assert_exact(sketch.integer(), HlsBackend(), tmp_path)


@pytest.mark.parametrize(("frame", "factor"), [((17, 20), 3), ((12, 14), 2), ((5, 7), 1)])
def test_shrinking_pads_averages_and_centres(frame, factor, tmp_path):
    sketch = Sketch()
    sketch.conv(sketch.input(6, 7, 3), 2)
    imagenet = Preprocessing(1, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    graph = fit_camera(sketch.integer(preprocessing=imagenet), frame, factor)
    assert graph["shrink"].op.centre == (124, 116, 104)
    assert_exact(graph, only(False, 0), tmp_path)


def test_several_inputs_and_pixels_wider_than_a_beat(tmp_path):
    sketch = Sketch()
    wide, small = sketch.input(4, 3, 70), sketch.input(2, 3, 2)
    joined = sketch.add(Concat(), sketch.add(Upsample((2, 1)), small), wide)
    sketch.conv(joined, 3, Window((3, 1)))
    graph = sketch.integer(joined, widths=Widths(activations={"*": 13}))
    plan = assert_exact(graph, only(False, 0), tmp_path)
    assert plan.inputs.pixel_beats(plan.inputs.ports[0]) == 2
