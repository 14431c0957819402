"""Parts of a model that share no layer run apart, for many samples in one transfer."""

from contextlib import contextmanager

import needs
import numpy as np
import pytest
import torch
from designs import ROOMY, Sketch, frames, packets, project

from posefab.compile.ops.add import Add
from posefab.compile.ops.conv import Conv
from posefab.compile.planner import make_plan
from posefab.compile.reference import Reference
from posefab.compile.widths import Widths
from posefab.errors import Refused
from posefab.flow.backends import load_backend
from posefab.flow.compile import compile_model
from posefab.flow.devices import on_virtual_board
from posefab.flow.verify import verify


@pytest.fixture(scope="module")
def graph():
    """The first and last inputs are of one pass."""
    sketch = Sketch()
    a, lone, b = sketch.input(3, 4, 3), sketch.input(5, 2, 1), sketch.input(3, 4, 3)
    sketch.conv(lone, 2, name="alone")
    sketch.add(Add(), a, b, name="sum")
    return sketch.integer(widths=Widths(activations={"*": 7}))


@pytest.fixture(scope="module", params=["rtl", "hls"])
def simulated(request, graph, tmp_path_factory):
    needs.tool("verilator" if request.param == "rtl" else "g++")
    backend = load_backend(request.param)
    bundle = project(make_plan(graph, ROOMY, backend), backend, tmp_path_factory.mktemp("passes"))
    assert getattr(backend, "lint", lambda _: [])(bundle) == []
    with backend.simulate(bundle) as core:
        yield bundle, core


def test_ports_know_their_pass_and_passes_follow_each_other(simulated):
    ends = simulated[0].manifest
    assert [port.pass_index for port in ends.inputs.ports] == [0, 1, 0]
    assert [port.pass_index for port in ends.outputs.ports] == [1, 0]
    assert ends.inputs.order == (0, 2) * 3 + (1,) * 5


def test_an_answer_has_tlast_only_where_its_frame_had(graph, simulated):
    bundle, core = simulated
    inputs = frames(bundle.manifest.inputs)
    sent = packets(bundle.manifest.inputs, inputs)
    wanted = packets(bundle.manifest.outputs, Reference(graph).run_batch(inputs))
    assert core.trace(sent).packets == wanted
    pairs = core.trace([sent[0] + sent[1], sent[2] + sent[3]])
    assert pairs.packets == [wanted[0] + wanted[1], wanted[2] + wanted[3]]


@contextmanager
def counted_transfers(bundle, core):
    sizes = []

    class Counting:
        reset = core.reset

        def exchange(self, packet):
            sizes.append(bundle.manifest.frames_in(packet))
            return core.exchange(packet)

    with on_virtual_board(bundle, Counting()) as device:
        yield device, sizes


def test_every_device_gives_a_pass_its_part_of_the_whole_answer(graph, simulated):
    rng, reference = np.random.default_rng(0), Reference(graph)
    a, lone, b = (rng.integers(-64, 64, (150, *graph[f"input{n}"].shape)) for n in range(3))
    alone, total = reference.run_batch([a, lone, b])
    with counted_transfers(*simulated) as (board, sizes):
        for device in (reference, board):
            for count in (22, 0, 1, 150):
                found = device.run_pass({"input2": b[:count], "input0": a[:count]})
                found |= device.run_pass({"input1": lone[:count]})
                assert list(found) == ["out_sum", "out_alone"]
                np.testing.assert_array_equal(found["out_sum"], total[:count], strict=True)
                np.testing.assert_array_equal(found["out_alone"], alone[:count], strict=True)
            np.testing.assert_array_equal(device.run([a[7], lone[7], b[7]])[0], alone[7])
    assert sizes == [22, 22, 1, 1, 64, 64, 22, 64, 64, 22, 1]


def test_the_reference_computes_no_layer_of_another_pass(graph, monkeypatch):
    monkeypatch.setattr(Conv, "evaluate", None)
    ones = np.ones((1, 3, 4, 3), int)
    assert Reference(graph).run_pass({"input0": ones, "input2": ones})["out_sum"].any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"input0": (2, 3, 4, 3)}, r"Give \['input0', 'input2'\] or \['input1'\]"),
        ({}, "No pass of the model takes"),
        ({"input0": (2, 3, 4, 3), "input2": (1, 3, 4, 3)}, r"\(N, 3, 4, 3\), with one N"),
        ({"input1": (5, 2, 1)}, r"shape \(5, 2, 1\)"),
        ({"input1": (1, 5, 2, 1)}, "within -64 to 63"),
    ],
)
def test_arrays_that_are_not_one_pass_are_refused(graph, given, message):
    values = 64 if "within" in message else 0
    with pytest.raises(Refused, match=message):
        Reference(graph).run_pass({name: np.full(shape, values) for name, shape in given.items()})


class Apart(torch.nn.Module):
    def forward(self, a, b):
        return a.relu(), b.tanh()


def test_verify_finds_a_core_that_ends_the_transfer_after_each_frame(tmp_path):
    needs.tool("verilator")
    a, b = np.random.default_rng(0).normal(size=(2, 8, 2, 3, 4)).astype(np.float32)
    np.savez(samples := tmp_path / "samples.npz", a=a, b=b)
    bundle = compile_model(Apart(), "pynq-z2", tmp_path / "B", backend="rtl", calibration=samples)
    assert verify(bundle).passed
    top = bundle.path / "project" / "posefab_core.v"
    top.write_text(top.read_text().replace(".last(in_stream_TLAST)", ".last(1'b1)"))
    (failed,) = (check for check in verify(bundle.path).checks if not check.passed)
    assert failed.name == "each pass in one transfer" and "short packet" in failed.detail
