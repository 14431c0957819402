"""The Verilog of HOG and the forest against the reference, and against the plan's cycles."""

import os

import needs
import numpy as np
import pytest
from designs import ROOMY, Sketch, assert_exact, at_random, frames, packets, project
from hog_designs import mixed, random_forest
from rtl_backends import Scattered

from posefab.compile.calibrate import calibrate
from posefab.compile.lower import lower
from posefab.compile.ops.hog import Hog
from posefab.compile.ops.source import Input
from posefab.compile.planner import make_plan
from posefab.compile.quantise import quantise
from posefab.compile.reference import Reference
from posefab.compile.widths import Widths

SEEDS = range(int(os.environ.get("POSEFAB_SEEDS", "1")))


@pytest.fixture(autouse=True)
def _verilator():
    needs.tool("verilator")


def simulated_cycles(plan, backend, folder):
    with backend.simulate(project(plan, backend, folder)) as core:
        return core.profile(packets(plan.inputs, frames(plan.inputs)), 6).cycles


def pictures(rng, height, width):
    """Noise and stripes at every contrast, so that energies take every scale."""
    y, x = np.mgrid[:height, :width]
    patterns = [rng.random((height, width)), x // 2 % 2, (x + y) // 2 % 2, (x - 2 * y) // 3 % 2]
    patterns.append((x // 2 + y // 2) % 2 * (x + y < width))
    levels = [np.rint(pattern * top) for pattern in patterns for top in (1, 3, 7, 20, 50, 120, 255)]
    return np.array(levels, np.uint8)[..., None]


@pytest.mark.parametrize("seed", SEEDS)
def test_hog_at_every_contrast_and_at_its_planned_pace(seed, tmp_path):
    sketch = Sketch(seed)
    for size in ((16, 16), 8 * sketch.rng.integers(3, 7, 2)):
        sketch.add(Hog(), sketch.add(Input((*map(int, size), 1), pixels=True)))
    real, backend = lower(sketch.graph(), None), Scattered(seed)
    inputs = [pictures(sketch.rng, *real[end.node].shape[:2]) for end in real.inputs]
    plan = make_plan(quantise(real, calibrate(real, [inputs]), Widths()), ROOMY, backend)
    with backend.simulate(project(plan, backend, tmp_path)) as core:
        trace = core.trace(packets(plan.inputs, inputs))
    assert trace.packets == packets(plan.outputs, Reference(plan.graph).run_batch(inputs))
    assert simulated_cycles(plan, backend, tmp_path) <= plan.cycles


@pytest.mark.parametrize("seed", SEEDS)
def test_hog_and_a_forest_inside_a_network(seed, tmp_path):
    backend = at_random(Scattered(seed), seed)
    plan = assert_exact(mixed(seed), backend, tmp_path)
    assert simulated_cycles(plan, backend, tmp_path) == pytest.approx(plan.cycles, rel=0.005)


@pytest.mark.parametrize("seed", SEEDS)
def test_forests_of_any_size_on_maps_of_any_format(seed, tmp_path):
    sketch = Sketch(seed)
    x = sketch.input(*sketch.rng.integers(2, 7, 2).tolist(), 3)
    maps = [sketch.conv(x, n, relu=n != 8) for n in (4, 8, 12)]
    random_forest(sketch, [x], forests=1, trees=1, depth=1, values=1)
    random_forest(sketch, [*maps, maps[0]], forests=3, trees=7, depth=8, values=3)
    random_forest(
        sketch, maps[1:], forests=2, trees=8, depth=int(sketch.rng.integers(1, 5)), values=2
    )
    widths = Widths(activations={name: int(sketch.rng.integers(4, 13)) for name in maps})
    backend = at_random(Scattered(seed), seed)
    plan = assert_exact(sketch.integer(widths=widths), backend, tmp_path)
    assert simulated_cycles(plan, backend, tmp_path) == pytest.approx(plan.cycles, rel=0.005)
