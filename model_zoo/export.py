"""PyTorch to one self-contained ONNX model."""

from __future__ import annotations

import contextlib
import copy
import importlib
import inspect
import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import NameFixPass
from torch import Tensor, nn

from posefab.errors import PosefabError, Refused
from posefab.model_zoo import bodies
from posefab.model_zoo.layers import DOMAIN, POSE_KEY

MODULE_PATHS = "pkg.torch.onnx.name_scopes"
MAX_VALUES = 2**26


def input_names(module: nn.Module) -> list[str]:
    """The parameters of `forward` that have to be given."""
    parameters = inspect.signature(module.forward).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    ]


def export(module: nn.Module, *input_shapes: Sequence[int]) -> onnx.ModelProto:
    """Exports a copy of `module`, in evaluation mode, for float32 inputs of those shapes.

    Inputs are named as in `forward`. Outputs take the keys of a returned dictionary or named
    tuple. Otherwise a lone one is "output", or "poses" from a PoseTree, and several are
    "output_0" and so on. A dictionary `module.onnx_metadata` becomes the model's metadata.
    """
    examples = tuple(map(_example, input_shapes))
    shapes = " and ".join(str(list(shape)) for shape in input_shapes)
    # Interrupted while it imports this itself, the exporter would report a fault of the model.
    importlib.import_module("torch._dynamo")
    with _quiet():
        with _refusing(f"The model cannot run on an input of shape {shapes}"):
            module = copy.deepcopy(module).cpu().float().eval()
            names = _output_names(module(*(example.clone() for example in examples)))
        with _refusing("PyTorch cannot export the model"):
            program = torch.onnx.export(
                module, examples, output_names=names, opset_version=bodies.OPSET, verbose=False
            )
    assert program is not None
    model = program.model
    NameFixPass()(model)  # an output may be named like a traced call, such as "relu"
    model.metadata_props.update(getattr(module, "onnx_metadata", {}))
    _describe_poses(model)
    _strip_metadata(model)
    functions = _function_bodies(model)
    proto = ir.to_proto(model)
    proto.functions.extend(functions)
    return proto


def _example(shape: Sequence[int]) -> Tensor:
    if len(shape) < 2 or min(shape) < 1 or torch.Size(shape).numel() > MAX_VALUES:
        raise Refused(
            f"The input shape {list(shape)} cannot be used.",
            f"Give positive sizes, batch first, as in 1,3,192,240; {MAX_VALUES:,} values at most.",
        )
    return torch.zeros(*shape)


def _output_names(result: Any) -> list[str]:
    if isinstance(result, Tensor):
        return ["output"]
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, tuple | list):
        result = {f"output_{index}": value for index, value in enumerate(result)}
    if not (
        isinstance(result, Mapping) and {isinstance(v, Tensor) for v in result.values()} == {True}
    ):
        raise Refused(
            "The model returns something other than tensors.",
            "Return a tensor, or a flat tuple or dictionary of tensors.",
        )
    return [str(name) for name in result]


def _describe_poses(model: ir.Model) -> None:
    for output in model.graph.outputs:
        node = output.producer()
        if node is not None and POSE_KEY in node.metadata_props:
            model.metadata_props.setdefault(POSE_KEY, node.metadata_props[POSE_KEY])
            if output.name == "output":
                output.name = "poses"


def _strip_metadata(model: ir.Model) -> None:
    """Keeps module paths, which name the layers. The rest holds this machine's file paths."""
    for graph in model.graphs():
        graph.metadata_props.clear()
        for value in (*graph.inputs, *graph.outputs, *graph.initializers.values()):
            value.metadata_props.clear()
        for node in graph:
            for key in node.metadata_props.keys() - {MODULE_PATHS}:
                del node.metadata_props[key]


def _function_bodies(model: ir.Model) -> list[onnx.FunctionProto]:
    """Gives nodes that differ in their attributes different overloads, and writes each."""
    functions: dict[str, onnx.FunctionProto] = {}
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN:
            attributes = {name: node.attributes[name].value for name in sorted(node.attributes)}
            call = node.op_type, len(node.inputs), attributes
            key = str(call)
            if key not in functions:
                functions[key] = bodies.function(*call, f"n{len(functions)}")
            node.overload = functions[key].overload
    return list(functions.values())


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns and logs about its own insides, and prints a graph when it fails."""
    level, sink = logging.root.manager.disable, io.StringIO()
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(),
            contextlib.redirect_stdout(sink),
            contextlib.redirect_stderr(sink),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


@contextlib.contextmanager
def _refusing(cause: str) -> Iterator[None]:
    try:
        yield
    except PosefabError:
        raise
    except Exception as error:
        root: BaseException = error
        while root.__cause__ is not None:
            root = root.__cause__
        reason = (str(root).strip() or type(root).__name__).splitlines()[0].rstrip(".")
        raise Refused(
            f"{cause}: {reason}.",
            "Check --input-shape, and that forward takes tensors and never branches on values.",
        ) from error
