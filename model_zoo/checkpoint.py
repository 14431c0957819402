"""Versioned safetensors files: checkpoints, and the state of an unfinished training run."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from posefab.errors import Refused
from posefab.model_zoo.network import ZooNetwork, network_class
from posefab.runtime.scratch import whole_file

FORMAT = 1
FORMAT_KEY = "posefab.format"
NETWORK_KEY = "posefab.network"
CALIBRATION_KEY = "posefab.calibration"
WIDTHS_KEY = "posefab.widths"
COMPILER_KEYS = (CALIBRATION_KEY, WIDTHS_KEY)


def save_checkpoint(model: ZooNetwork, path: Path, notes: Mapping[str, str] | None = None) -> None:
    """Writes the model with its skeleton and calibration, and any further metadata."""
    kept = {key: value for key, value in model.onnx_metadata.items() if key in COMPILER_KEYS}
    write_tensors(path, model.state_dict(), {**describe(model), **kept, **(notes or {})})


def load_checkpoint(path: Path) -> ZooNetwork:
    """The model, in evaluation mode."""
    tensors, metadata = read_tensors(path)
    with refusing_damage(path):
        model = untrained(metadata)
        model.load_state_dict(tensors)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("a weight is not finite")
    model.onnx_metadata.update({key: metadata[key] for key in COMPILER_KEYS if key in metadata})
    return model.eval()


def describe(model: ZooNetwork) -> dict[str, str]:
    """The metadata from which `untrained` builds the same network."""
    return {NETWORK_KEY: json.dumps({"name": model.kind} | model.settings())}


def untrained(metadata: Mapping[str, str]) -> ZooNetwork:
    settings = json.loads(metadata[NETWORK_KEY])
    return network_class(settings["name"]).from_settings(settings)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> None:
    """The file appears whole or not at all."""
    packed = {name: tensor.contiguous() for name, tensor in tensors.items()}
    content = safetensors.torch.save(packed, {**metadata, FORMAT_KEY: str(FORMAT)})
    with whole_file(path) as staged:
        staged.write_bytes(content)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    if not path.is_file():
        raise Refused(f"There is no file {path}.", "Check the path.")
    with refusing_damage(path), safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if FORMAT_KEY not in metadata:
            raise Refused(
                f"{path} holds weights, but posefab train did not write it.",
                "Load it in a function that returns your network, and give file.py:function.",
            )
        if int(metadata[FORMAT_KEY]) > FORMAT:
            raise Refused(
                f"{path} has format {metadata[FORMAT_KEY]}; this release reads up to {FORMAT}.",
                "Upgrade posefab.",
            )
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, metadata


@contextlib.contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        safetensors.SafetensorError,
        OSError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        reason = " ".join(str(error).split())[:160].rstrip(".")
        raise Refused(
            f"{path} is damaged or is not a posefab checkpoint ({reason}).",
            "Use a .safetensors file that posefab train wrote.",
        ) from error
