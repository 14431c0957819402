"""From an ONNX model to a float graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx import external_data_helper
from onnx_ir.passes.common import InlinePass, RemoveUnusedNodesPass
from onnxscript.optimizer import fold_constants

import posefab.compile.ops  # noqa: F401  (registers the readers)
from posefab.compile.graph import MAX_SIDE, Graph, Node, Shape, Terminal, Unsupported, unused_name
from posefab.compile.onnx_node import (
    MAX_VALUES,
    READERS,
    Map,
    OnnxNode,
    Upstream,
    Value,
    layer_name,
)
from posefab.compile.onnx_quantisers import (
    QONNX_DOMAINS,
    fold_quantisers,
    join_quantisers,
    with_qonnx_bodies,
)
from posefab.compile.ops.source import Input
from posefab.compile.ops.views import as_output
from posefab.compile.passes.adopt_quantisers import adopt_quantisers
from posefab.compile.passes.fuse_functions import fuse_functions
from posefab.compile.passes.fuse_sums import fuse_sums
from posefab.compile.passes.split_logarithms import split_logarithms
from posefab.compile.passes.split_wide import MOST_CHANNELS
from posefab.errors import Refused

MAX_FILE_BYTES = 128 * 2**20
MAX_NODES = 5000
MAX_FOLDED = 2**24  # values in a constant that the model computes
OLDEST_OPSET = 13

_REMEDY = "Replace it, or move it out of the model and run it on the host."
_BATCH_NORM = "Its statistics are known only at run time: use BatchNorm."
_REMEDIES = {
    **dict.fromkeys(
        ("InstanceNormalization", "GroupNormalization", "LayerNormalization"), _BATCH_NORM
    ),
    "Round": "Export a quantised model with Brevitas's export_qonnx or export_onnx_qcdq.",
    **dict.fromkeys(("ArgMax", "TopK"), "Return the scores, and choose among them on the host."),
    **dict.fromkeys(
        ("QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger", "DynamicQuantizeLinear"),
        "Quantise statically, in the QDQ format.",
    ),
}


def load_onnx(path: Path) -> onnx.ModelProto:
    """Read an ONNX file, with the weight files beside it."""
    try:
        _check_size(path, path.stat().st_size)
        model = onnx.load(path, format="protobuf", load_external_data=False)
        _load_weight_files(model, path)
        onnx.checker.check_model(with_qonnx_bodies(model))
    except OSError as error:
        raise Refused(
            f"{error.filename} cannot be read: {error.strerror}.", "Check the path."
        ) from None
    except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
        detail = str(error).strip().splitlines()[0].rstrip(".")
        raise Refused(
            f"{path} is not a whole, valid ONNX file: {detail}.",
            "Export or copy it again, with any weight file that belongs to it.",
        ) from None
    return model


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Refused(
            f"{path} is larger than {MAX_FILE_BYTES >> 20} MB, with its weights.",
            "A Zynq holds a few megabytes of weights: use a smaller model.",
        )


def _load_weight_files(model: onnx.ModelProto, path: Path) -> None:
    outside = [t for t in model.graph.initializer if external_data_helper.uses_external_data(t)]
    infos = [external_data_helper.ExternalDataInfo(tensor) for tensor in outside]
    files = {info.location: path.parent / info.location for info in infos}
    for name, file in files.items():
        if not file.is_file():
            raise Refused(
                f"{path} keeps its weights in {name!r}, which is not beside it.",
                "Copy that file too, under the same name.",
            )
    _check_size(path, sum(info.length or files[info.location].stat().st_size for info in infos))
    external_data_helper.load_external_data_for_model(model, str(path.parent))


def import_onnx(proto: onnx.ModelProto) -> Graph:
    """The float graph of a model, or one refusal that lists every node in the way."""
    model = _simplified(proto)
    maps: dict[ir.Value, Value] = {}
    nodes: dict[str, Node] = {}
    inputs = tuple(_read_input(value, maps, nodes) for value in _true_inputs(model))
    batch = _batch(model)
    problems = [
        f"  {layer_name(node)} ({node.op_type}): {problem}"
        for node in model.graph
        if (problem := _read_node(node, maps, nodes, batch))
    ]
    problems += filter(None, (_output_problem(value, maps, batch) for value in model.graph.outputs))
    if problems:
        raise Refused("The model has nodes that cannot be compiled:\n" + "\n".join(problems))
    outputs = tuple(
        as_output(end.name or "output", maps[end], batch) for end in model.graph.outputs
    )
    graph = Graph(tuple(nodes.values()), inputs, outputs).pruned().validate(after="import")
    for terminal in inputs:
        if not graph.uses(terminal.node):
            raise Refused(f"No output depends on the input {terminal.name!r}.", "Remove it.")
    # Exporters take pools, quantisers and activation functions apart.
    return fuse_functions(split_logarithms(adopt_quantisers(fuse_sums(graph))))


def _simplified(proto: onnx.ModelProto) -> ir.Model:
    model = ir.from_proto(proto)
    if (opset := model.opset_imports.get("", OLDEST_OPSET)) < OLDEST_OPSET:
        raise Refused(
            f"The model uses ONNX opset {opset}.",
            f"Export it with opset_version={OLDEST_OPSET} or later.",
        )
    InlinePass(lambda function: function.domain not in ("posefab", *QONNX_DOMAINS))(model)
    model.functions.clear()
    if len(model.graph) > MAX_NODES:
        raise Refused(f"The model has more than {MAX_NODES} nodes.", "Use a smaller model.")
    inputs = _true_inputs(model)
    model.graph.inputs.clear()
    model.graph.inputs.extend(inputs)
    _fix_batch(model)
    _fold(model)
    while fold_quantisers(model.graph):
        _fold(model)
    join_quantisers(model.graph)
    RemoveUnusedNodesPass()(model)
    return model


def _fix_batch(model: ir.Model) -> None:
    """Take a batch of one where it is open, so that computed shapes become constants."""
    for value in model.graph.inputs:
        if value.shape and not (isinstance(value.shape[0], int) and value.shape[0] > 0):
            value.shape = ir.Shape([1, *value.shape[1:]])
    for node in model.graph.all_nodes():
        for value in node.outputs:
            if node.domain == "":
                value.shape = None
            elif value.shape and not isinstance(value.shape[0], int):
                value.shape = ir.Shape([_batch(model), *value.shape[1:]])


def _fold(model: ir.Model) -> None:
    def should_fold(node: ir.Node) -> bool:
        shapes = [value.shape for value in node.outputs]
        small = all(
            shape is not None and shape.is_static() and math.prod(shape.numpy()) <= MAX_FOLDED
            for shape in shapes
        )
        return small and not node.op_type.endswith("uantizeLinear")

    try:
        fold_constants(
            model, onnx_shape_inference=True, output_size_limit=MAX_FOLDED, should_fold=should_fold
        )
    except RuntimeError as error:
        raise Refused(f"The model is not consistent: {error}.", "Export it again.") from None


def _true_inputs(model: ir.Model) -> list[ir.Value]:
    inputs = [value for value in model.graph.inputs if value.const_value is None]
    if not inputs:
        raise Refused("The model has no input.", "Export it again.")
    return inputs


def _batch(model: ir.Model) -> int:
    shape = model.graph.inputs[0].shape
    return shape[0] if shape and isinstance(shape[0], int) else 1


def _read_input(value: ir.Value, maps: dict[ir.Value, Value], nodes: dict[str, Node]) -> Terminal:
    name = value.name or "input"
    if value.dtype != ir.DataType.FLOAT:
        raise Refused(f"The input {name!r} is {value.dtype}.", "Export the model for float32.")
    declared = _declared(value) or _refuse_shape(value)
    shape = declared.shape if declared.layout == "CHW" else _in_pixels(declared.shape.channels)
    if max(shape) > MAX_SIDE or math.prod(shape) > MAX_VALUES:
        raise Refused(
            f"The input {name!r} is {shape}.",
            f"The limits are {MAX_SIDE} for each side and {MAX_VALUES} values.",
        )
    node = unused_name(name, nodes)
    nodes[node] = Node(node, Input(shape), (), shape)
    maps[value] = Map(node, shape, declared.layout)
    return Terminal(name, node, declared.layout)


def _in_pixels(values: int) -> Shape:
    """A vector that is too long for one pixel comes as a row of them."""
    channels = max(n for n in range(1, MOST_CHANNELS + 1) if values % n == 0)
    return Shape(1, values // channels, channels)


def _refuse_shape(value: ir.Value) -> Map:
    raise Refused(
        f"The input {value.name!r} has the shape {value.shape}.",
        "Export the model for [N, C, H, W] or [N, C], with every size but N fixed, or give "
        "--input-shape.",
    )


def _declared(value: ir.Value) -> Map | None:
    """A map of the shape that ONNX gives a value, with no node behind it."""
    sides = list(value.shape or ())[1:]
    fixed = [side for side in sides if isinstance(side, int) and side > 0]
    if fixed != sides or len(fixed) not in (1, 3):
        return None
    channels, height, width = (*fixed, 1, 1)[:3]
    return Map("", Shape(height, width, channels), "CHW" if len(fixed) == 3 else "C")


def _read_node(
    node: ir.Node, maps: dict[ir.Value, Value], nodes: dict[str, Node], batch: int
) -> str | None:
    """Add a node to the graph, or say why not."""
    if node.op_type == "Constant":
        return None
    try:
        results = _convert(node, OnnxNode(node, maps, nodes, batch))
        maps.update(zip(node.outputs, results, strict=False))
    except (Unsupported, Upstream) as problem:
        # Stand-ins let the nodes behind this one be judged too.
        maps.update({value: stand_in for value in node.outputs if (stand_in := _declared(value))})
        return str(problem)
    return None


def _convert(node: ir.Node, view: OnnxNode) -> Sequence[Value]:
    reader = READERS.get((node.domain, node.op_type))
    if reader is None:
        raise Unsupported("this operator is not supported", _REMEDIES.get(node.op_type, _REMEDY))
    try:
        result = reader(view)
    except (ValueError, IndexError, ZeroDivisionError) as error:  # NumPy's, on a damaged node
        raise Unsupported(
            f"its inputs and attributes do not agree ({error})", "Export the model again."
        ) from None
    results = result if isinstance(result, Sequence) else [result]
    if any(value.uses() or value.is_graph_output() for value in node.outputs[len(results) :]):
        raise Unsupported("only its first output is supported", "Leave the others unused.")
    if view.unread:
        raise Unsupported(
            f"the attribute {', '.join(view.unread)} is not supported", "Leave it at its default."
        )
    return results


def _output_problem(value: ir.Value, maps: dict[ir.Value, Value], batch: int) -> str | None:
    if ir.convenience.get_const_tensor(value) is not None:
        return f"  the output {value.name!r} is a constant. Remove it from the model."
    if value in maps and value.dtype not in (None, ir.DataType.FLOAT):
        return f"  the output {value.name!r} is {value.dtype}. Return float32."
    try:
        if value in maps:
            as_output("", maps[value], batch)
    except Unsupported as problem:
        return f"  the output {value.name!r}: {problem}"
    return None
