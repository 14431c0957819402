"""The plan's cycles against Verilator's, where every layer is as slow as the period allows."""

import os

import needs
import pytest
from designs import ROOMY, Restricted, Sketch, frames, packets, project

from posefab.compile.ops.add import Add
from posefab.compile.ops.max_conv import MaxConv
from posefab.compile.ops.pool import MaxPool
from posefab.compile.ops.upsample import Upsample
from posefab.compile.planner import make_plan
from posefab.compile.window import Window
from posefab.rtl.backend import RtlBackend

SEEDS = range(int(os.environ.get("POSEFAB_SEEDS", "1")))


def simulated_and_planned(graph, backend, folder):
    needs.tool("verilator")
    plan = make_plan(graph, ROOMY, backend)
    with backend.simulate(project(plan, backend, folder)) as core:
        return core.profile(packets(plan.inputs, frames(plan.inputs)), 5).cycles, plan.cycles


@pytest.mark.parametrize("seed", SEEDS)
def test_strides_skips_and_sweeps_lose_no_cycles(seed, tmp_path):
    sketch = Sketch(seed)
    rng = sketch.rng
    height, width = (4 * rng.integers(2, 6, 2)).tolist()
    fine = sketch.conv(sketch.input(height, width, 2), 4)
    coarse = sketch.conv(fine, 8, Window((3, 3), (2, 2), before=(1, 1), after=(1, 1)))
    pooled = sketch.add(MaxPool(Window((2, 2), (2, 2))), coarse)
    spread = sketch.add(MaxConv(*rng.uniform(0, 1, (2, 8, 3))), pooled)
    sketch.add(Add(), fine, sketch.add(Upsample((4, 4)), sketch.conv(spread, 4)))
    period = height * width * int(rng.choice([9, 18, 36]))

    def slowest(kernels):
        return max(
            (kernel for kernel in kernels if kernel.cycles <= period), key=lambda k: k.cycles
        )

    found, planned = simulated_and_planned(
        sketch.integer(), Restricted(RtlBackend(), slowest), tmp_path
    )
    assert found == pytest.approx(planned, rel=0.005)


@pytest.mark.parametrize(("choice", "extras"), [(0, ()), (3, ("tables", "shifts", "maps"))])
def test_a_tree_takes_its_planned_cycles_with_one_buffer_or_two(
    choice, extras, tmp_path, monkeypatch
):
    monkeypatch.setattr("posefab.rtl.kernels.tree._SMALL_FEATURES", 0)
    sketch = Sketch()
    sketch.tree(sketch.input(6, 9, 2), [1, -1, 1], types=3, radius=1, extras=extras)
    backend = Restricted(RtlBackend(), lambda kernels: kernels[choice if len(kernels) == 6 else -1])
    found, planned = simulated_and_planned(sketch.integer(), backend, tmp_path)
    assert found == pytest.approx(planned, rel=0.005)
