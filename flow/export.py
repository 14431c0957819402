"""`posefab export`: a PyTorch model as one ONNX file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from posefab.errors import Refused
from posefab.flow.models import Framing, open_model
from posefab.runtime.scratch import whole_file


def export(
    model: str | Path | nn.Module, output: str | Path, input_shape: Sequence[int] | None = None
) -> Path:
    """Write a model as an ONNX file that plain onnxruntime can run.

    Args:
        model: A zoo name, a checkpoint, "file.py:factory" or a module.
        output: The .onnx file to write or replace.
        input_shape: As in (1, 3, 192, 240). A zoo model has a default.
    """
    path = Path(output)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise Refused(f"{path} cannot be an ONNX file.", "Name a file that ends in .onnx.")
    with whole_file(path) as staged:
        proto = open_model(model, Framing(), input_shape).onnx
        staged.write_bytes(proto.SerializeToString(deterministic=True))
    return path
