"""A plain CNN, beside stock hls4ml: its C simulation, and its way from ONNX to a project."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from posefab.bench.speed.trial import Measurement, Trial, expect, faster
from posefab.compile.graph import Graph
from posefab.compile.graph_file import load_graph
from posefab.compile.ops.conv import Conv
from posefab.compile.reference import Reference

Size = tuple[int, int]
SMALL, LARGE = (72, 56), (320, 256)
# Outputs and stride of each 3x3 layer: 71 million products at 320x256.
LAYERS = ((16, 2), (24, 2), (24, 1), (32, 2), (24, 1))


def write_cnn(
    folder: Path, size: Size, layers: Sequence[tuple[int, int]] = LAYERS, samples: int = 8
) -> tuple[Path, Path]:
    """An ONNX file with random weights, and samples for it."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    inputs, (width, height) = 3, size
    for n, (outputs, stride) in enumerate(layers):
        kernel = rng.normal(0, (4.5 * inputs) ** -0.5, (outputs, inputs, 3, 3))
        for name, values in ((f"w{n}", kernel), (f"b{n}", np.full(outputs, 0.1))):
            weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        window: dict[str, Any] = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [stride] * 2}
        operands = [f"x{n}", f"w{n}", f"b{n}"]
        nodes.append(
            helper.make_node("Conv", operands, [f"y{n}"], dilations=[1, 1], group=1, **window)
        )
        nodes.append(helper.make_node("Relu", [f"y{n}"], [f"x{n + 1}"]))
        inputs, width, height = outputs, -(-width // stride), -(-height // stride)
    ends = {"x0": (1, 3, *size[::-1]), f"x{len(layers)}": (1, inputs, height, width)}
    first, last = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in ends.items()
    )
    graph = helper.make_graph(nodes, "cnn", [first], [last], weights)
    path = folder / f"cnn{len(layers)}-{size[0]}x{size[1]}-{samples}.onnx"
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    np.save(path.with_suffix(".npy"), rng.standard_normal((samples, *ends["x0"][1:]), np.float32))
    return path, path.with_suffix(".npy")


def time_cnn(trial: Trial) -> Iterator[Measurement]:
    for size in trial.sizes(SMALL, LARGE):
        model, samples = write_cnn(trial.folder, size)
        graph = load_graph(trial.bundle(model, "hls", "--calibration", samples))
        frame = np.random.default_rng(1).integers(-64, 64, graph.nodes[0].shape, np.int8)
        reference, stock = Reference(graph), _stock_model(graph, trial.folder / f"stock{size[0]}")
        ours, (wanted,) = trial.repeated(lambda: reference.run([frame]))  # noqa: B023
        simulation, got = trial.repeated(lambda: stock.predict(frame[None].astype(float)))  # noqa: B023
        expect(wanted.any() and np.array_equal(got, wanted.ravel()), "hls4ml gives other bits")
        yield faster(f"CNN {size[0]}x{size[1]}", ours, {"C simulation": simulation}, least=100)


def time_project(trial: Trial) -> Iterator[Measurement]:
    peer = trial.peer("qonnx")
    for size in trial.sizes(SMALL, LARGE):
        model, samples = write_cnn(trial.folder, size)
        ours, theirs = trial.bundle_path(model, "hls"), trial.folder / f"qonnx{size[0]}"
        arguments = "compile", model, "--board=zcu104", "--calibration", samples, "-o", ours
        done = sorted(trial.command(*arguments) for _ in range(3))[1]
        stock = trial.process(*peer, model, theirs)
        for project in (ours / "project", theirs):
            layers = next(project.rglob("parameters.h")).read_text("utf-8").count("struct config")
            expect(layers >= len(LAYERS), f"{project} lacks some layers")
        name, others = f"ONNX to project {size[0]}x{size[1]}", {"qonnx and hls4ml": stock.seconds}
        yield faster(name, done.seconds, others, least=5 if size == LARGE else 0)


def _stock_model(graph: Graph, folder: Path) -> Any:
    """The same integers in hls4ml's own layers. Saturation at zero is the ReLU."""
    import hls4ml

    convs = [(node.op, node.numbers) for node in graph.nodes if isinstance(node.op, Conv)]
    network = nn.Sequential(*(_in_steps(conv) for conv, _ in convs))
    with redirect_stdout(io.StringIO()):
        config = hls4ml.utils.config_from_pytorch_model(
            network,
            graph.nodes[0].shape.planar,
            backend="Vitis",
            default_precision="ap_fixed<8,8>",
            channels_last_conversion="internal",
            transpose_outputs=False,
        )
        config["Model"]["Strategy"] = "Resource"
        config["LayerName"] = {
            f"_{n}": {"Precision": _precisions(conv, numbers.bits)}
            for n, (conv, numbers) in enumerate(convs)
        }
        stock = hls4ml.converters.convert_from_pytorch_model(
            network, str(folder), backend="Vitis", hls_config=config, io_type="io_stream"
        )
        stock.compile()
    return stock


def _in_steps(conv: Conv) -> nn.Conv2d:
    layer = nn.Conv2d(conv.group_inputs, conv.outputs, 3, conv.window.stride, 1)
    steps = np.ldexp(1.0, -conv.right_shifts)
    weight = (conv.weights * steps[:, None, None, None]).transpose(0, 3, 1, 2)
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(conv.bias * steps)})
    return layer


def _precisions(conv: Conv, bits: int) -> dict[str, str]:
    fraction = int(conv.right_shifts.max())
    weights, sums = (width + conv.shift_range for width in (conv.weight_bits, conv.sum_bits))
    return {
        "weight": f"ap_fixed<{weights},{weights - fraction}>",
        "bias": f"ap_fixed<{sums},{sums - fraction}>",
        "accum": f"ap_fixed<{sums},{sums - fraction}>",
        "result": f"ap_ufixed<{bits},{bits},AP_RND,AP_SAT>",
    }
