"""The tuned CPU kernels against the plain operators, bit for bit."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from designs import Sketch, fan, frames, random_trees, random_widths, random_window
from needs import ROOT

from posefab.compile import maxsum_routes
from posefab.compile.graph import Graph
from posefab.compile.graph_file import save_graph
from posefab.compile.ops.add import Add
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.max_conv import MaxConv
from posefab.compile.ops.multiply import Multiply
from posefab.compile.ops.pick import Pick
from posefab.compile.ops.pool import MaxPool
from posefab.compile.ops.resample import Resample
from posefab.compile.ops.table import Pointwise
from posefab.compile.ops.upsample import Upsample
from posefab.compile.packets import input_packet
from posefab.compile.passes.fit_camera import fit_camera
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.reference import Reference, plain_trace
from posefab.compile.tuned import kernel_for
from posefab.compile.widths import Widths
from posefab.compile.window import Window

SEEDS = range(6 * int(os.environ.get("POSEFAB_SEEDS", "1")))


@pytest.fixture(autouse=True)
def _plain_trees(monkeypatch):
    monkeypatch.setattr(maxsum_routes, "_are_ordinary", lambda _: False)


def assert_same(graph, at_least=1.0):
    """On every layer, of which that share must have a kernel."""
    inputs = frames(input_packet(graph))
    got = Reference(graph).trace(inputs)
    for name, wanted in plain_trace(graph, inputs, got).items():
        np.testing.assert_array_equal(got[name], wanted, name, strict=True)
    assert np.mean([kernel_for(graph, n) is not None for n in graph.nodes if n.inputs]) >= at_least


def widths(sketch, seed):
    return random_widths(sketch) if seed % 2 else None


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions_of_any_geometry_and_width(seed):
    sketch = Sketch(seed)
    rng = sketch.rng
    fan(sketch, 8, lambda x: sketch.conv(x, 6, random_window(rng), int(rng.choice([1, 2, 6]))))
    x = sketch.input(13, 21, int(rng.integers(1, 40)))
    for outputs, groups in [(36, 1), (54, 3), (54, 54), (108, 54), (17, 1), (1, 1)]:
        x = sketch.conv(x, outputs, groups=groups, relu=bool(rng.integers(2)))
    sketch.conv(x, 40, Window((13, 21)))
    assert_same(sketch.integer(widths=widths(sketch, seed)), at_least=0.5 if seed % 2 else 1)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("relu", [False, True])
def test_the_largest_products_do_not_saturate(bits, relu):
    sketch = Sketch()
    x = sketch.conv(sketch.input(4, 5, 8), 64, relu=relu)
    sketch.conv(x, 20, Window(), relu=False, name="last")
    graph = sketch.integer(widths=Widths(activations={"*": bits}))
    node = graph["last"]
    weights = np.where(np.arange(20)[:, None, None, None] % 2, 127, -128).repeat(64, axis=3)
    op = replace(node.op, weights=weights, shifts=np.full(20, 15), bound=2**30)
    source = replace(graph[x], op=graph.nodes[0].op, inputs=())
    alone = Graph(
        (source, replace(node, op=op)), (replace(graph.inputs[0], node=x),), graph.outputs
    )
    limits = source.numbers.lowest, source.numbers.highest
    inputs = [np.stack([np.full(source.shape, limit) for limit in limits])]
    assert kernel_for(alone, alone["last"])
    wanted = plain_trace(alone, inputs, ["last"])["last"]
    np.testing.assert_array_equal(Reference(alone).run_batch(inputs)[0], wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_pools_tables_merges_and_max_convolutions(seed):
    sketch = Sketch(seed)
    rng = sketch.rng
    fan(sketch, 3, lambda x: sketch.add(MaxPool(random_window(rng)), x))
    a = sketch.conv("input0", 6, relu=False)
    b = sketch.add(Pointwise(torch.tanh), a)
    c = sketch.add(MaxConv(*rng.uniform(-0.2, 1, (2, 6, 5)) * (np.arange(5) != 2)), "input0")
    sketch.add(MaxConv(*sketch.tables(6, radius=int(rng.integers(4)))), a)
    summed = sketch.add(Add(), a, b, relu=True)
    sketch.add(Upsample((2, 3)), sketch.add(Add(subtract=True), c, summed))
    joined = sketch.add(Concat(), summed, sketch.add(Multiply(), b, c))
    for axis in (0, 1):
        starts = np.sort(rng.integers(sketch.shape(a)[axis] - 2, size=5))
        sketch.add(Resample(axis, starts, rng.random((5, 3))), a)
    for shape in [(1, 1), (5, 1), (4, 3)]:
        sketch.add(Pick(rng.integers(12, size=shape)), joined)
    assert_same(sketch.integer(widths=widths(sketch, seed)), at_least=0.9)


@pytest.mark.parametrize("seed", SEEDS)
def test_trees(seed):
    sketch = Sketch(seed)
    random_trees(sketch)
    sketch.tree(sketch.input(9, 70, 33), [-1, 0, 0], 4, 3, extras=["shifts"])
    assert_same(sketch.integer(widths=Widths(activations={"*": 12}) if seed % 2 else None))


@pytest.mark.parametrize("factor", [1, 2, 3, 7, 16])
@pytest.mark.parametrize("mean", [(0, 0, 0), (0.485, 0.456, 0.406)])
def test_shrinking(factor, mean):
    sketch = Sketch()
    sketch.conv(sketch.input(26, 37, 3), 2)
    graph = sketch.integer(preprocessing=Preprocessing(1, mean, (0.2, 0.2, 0.2)))
    assert_same(fit_camera(graph, (25 * factor + 1, 35 * factor + 1), factor))


def test_threads_and_steps_keep_a_batch_in_order(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    sketch = Sketch()
    sketch.conv(sketch.input(200, 300, 4), 2)
    graph = sketch.integer()
    batch = sketch.rng.integers(-128, 128, (10, 200, 300, 4))
    (wanted,) = plain_trace(graph, [batch], [graph.outputs[0].node]).values()
    np.testing.assert_array_equal(Reference(graph).run_batch([batch])[0], wanted)
    with closing(Reference(graph)) as device:
        answers = [device.submit([frame]) for frame in batch]
        batch[:] = 0  # each frame has been copied
        np.testing.assert_array_equal([answer()[0] for answer in answers], wanted)


def test_a_saved_graph_runs_without_pytorch(tmp_path):
    sketch = Sketch()
    sketch.tree(sketch.conv(sketch.input(6, 7, 3), 4), [-1, 0], 2, 1)
    save_graph(sketch.integer(), tmp_path)
    check = (
        "import pathlib, sys, numpy, posefab.flow.run\n"
        "from posefab.compile import graph_file, reference\n"
        "graph = graph_file.load_graph(pathlib.Path(sys.argv[1]))\n"
        "assert reference.Reference(graph).run([numpy.ones((6, 7, 3), int)])[0].any()\n"
        "assert not {'torch', 'onnx', 'onnx_ir'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check, tmp_path], check=True)


def test_a_processor_with_no_dot_products_and_no_folder_for_the_cache():
    """LLVM's generic processor takes the path of Arm and of older x86."""
    settings = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": "/dev/null/none",
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    check = (
        "from posefab.compile.tuned import conv, lanes\n"
        "assert not lanes.BYTE_DOTS and conv._convolve.stats.cache_path is None\n"
        "import test_tuned as t\n"
        "t.maxsum_routes._are_ordinary = lambda _: False\n"
        "t.test_convolutions_of_any_geometry_and_width(0)\n"
        "t.test_the_largest_products_do_not_saturate(8, True)\n"
        "t.test_trees(0)"
    )
    path = os.pathsep.join(str(ROOT / folder) for folder in ("tests", "tests/compile"))
    environment = os.environ | settings | {"PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", check], env=environment, check=True)
