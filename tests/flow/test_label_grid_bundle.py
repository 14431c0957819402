"""The shipped label-grid, from its name to a bundle. `bench.rtl` simulates all of it."""

import numpy as np
import pytest
from commands import posefab

from posefab.model_zoo.swimmers import Clip
from posefab.runtime.bundle import open_bundle
from posefab.runtime.opencv import opencv


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("label-grid") / "B"
    posefab("compile", "label-grid", "--board", "pynq-z2", "--backend", "rtl", "-o", folder)
    return open_bundle(folder)


def test_the_plan_takes_a_team_through_both_passes_sixty_times_a_second(bundle):
    assert [port.pass_index for port in bundle.manifest.inputs.ports] == [0, 1, 1, 1]
    assert bundle.plan()["fps"] >= 2 * 22 * 60


def test_run_takes_crops_and_sends_pictures_on_to_track(bundle, tmp_path):
    picture, crops, out = (tmp_path / name for name in ("a.png", "crops.npz", "out.npz"))
    opencv().imwrite(str(picture), Clip(0).frame(0))
    done = posefab("run", bundle.path, picture, "-o", out, "--device", "cpu", status=2)
    assert f"posefab track {picture} --model {bundle.path}" in done.err
    vector, ends = bundle.vectors()[0], bundle.manifest
    named = zip(ends.inputs.ports, vector.inputs, strict=True)
    np.savez(crops, **{port.name: port.to_real(x)[None] for port, x in named})
    posefab("run", bundle.path, crops, "-o", out, "--device", "cpu")
    for port, wanted in zip(ends.outputs.ports, vector.outputs, strict=True):
        np.testing.assert_array_equal(np.load(out)[port.name][0], port.to_real(wanted))
