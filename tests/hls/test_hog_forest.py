"""The C++ of HOG and the forest against the reference, alone and among other layers."""

import os

import needs
import pytest
from designs import ROOMY, Sketch, assert_exact, at_random, project
from hog_designs import mixed, random_forest

from posefab.compile.planner import make_plan
from posefab.compile.widths import Widths
from posefab.hls.backend import HlsBackend
from posefab.hls.lint import lint

SEEDS = range(int(os.environ.get("POSEFAB_SEEDS", "1")))


@pytest.fixture(autouse=True)
def _compiler():
    needs.tool("g++")


@pytest.mark.parametrize("seed", SEEDS)
def test_hog_and_a_forest_inside_a_network(seed, tmp_path):
    plan = assert_exact(mixed(seed), at_random(HlsBackend(), seed), tmp_path)
    labels = [stage.kernel.label for stage in plan.stages]
    assert (labels.count("hog"), labels.count("forest")) == (2, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_forests_of_any_size_on_maps_of_any_format(seed, tmp_path):
    sketch = Sketch(seed)
    x = sketch.input(*sketch.rng.integers(2, 7, 2).tolist(), 3)
    maps = [sketch.conv(x, n, relu=bool(n % 2)) for n in (1, 2, 5)]
    random_forest(sketch, [x], forests=1, trees=1, depth=1, values=1)
    random_forest(sketch, [*maps, x, maps[0]], forests=3, trees=7, depth=8, values=3)
    widths = Widths(activations={name: int(sketch.rng.integers(4, 13)) for name in maps})
    assert_exact(sketch.integer(widths=widths), HlsBackend(), tmp_path)


def test_the_lint_looks_inside_both_kernels(tmp_path):
    backend = HlsBackend()
    folder = project(make_plan(mixed(0), ROOMY, backend), backend, tmp_path).path / "project"
    faults = {
        "pf_forest.h": ("bind_dual(features", "bind_ram(features"),
        "pf_hog.h": ("at[k] * gain)", "at[k] * gains[gain + k])"),
    }
    for name, (right, wrong) in faults.items():
        header = folder / "firmware" / "nnet_utils" / name
        header.write_text(header.read_text().replace(right, wrong))
    found = " ".join(str(finding) for finding in lint(folder) if finding.rule == "ports")
    assert "features" in found
    assert "gains" in found
