"""From what a user calls a model to a PyTorch module."""

from __future__ import annotations

import base64
import contextlib
import importlib.util
import logging
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

from posefab.errors import PosefabError, Refused
from posefab.model_zoo.alexnet.network import full_size
from posefab.model_zoo.checkpoint import load_checkpoint
from posefab.model_zoo.key_pose_training import KeyPoseNetworks
from posefab.model_zoo.names import CHECKPOINTS, FULL, ZOO
from posefab.model_zoo.network import ZooNetwork
from posefab.runtime.kinematics.key_poses import FORMAT_KEY, load_key_poses

PICKLES = (".pt", ".pth", ".pkl", ".ckpt")

log = logging.getLogger(__name__)


def load_model(spec: str | Path) -> nn.Module:
    """Loads a zoo name, a .safetensors checkpoint, key poses in an .npz or `file.py:factory`.

    The factory is called with no arguments, under a fixed seed, and must return an nn.Module.
    """
    file, _, factory = str(spec).rpartition(":")
    if file.lower().endswith(".py"):
        return _from_factory(Path(file), factory)
    if str(spec).lower().endswith(".py"):
        raise Refused(f"{spec} names a file but no function.", f"Write it as {spec}:function.")
    if str(spec).lower().endswith(".npz"):
        return KeyPoseNetworks(load_key_poses(spec))
    return load_zoo_model(spec, "a .safetensors checkpoint, an .onnx file or file.py:function")


def load_zoo_model(spec: str | Path, others: str = "a .safetensors checkpoint") -> ZooNetwork:
    """Loads a zoo name or a checkpoint. `others` says what else the caller would take."""
    path = Path(spec)
    if str(spec) == FULL:
        log.warning("%s is untrained: it shows sizes and speeds, and finds nobody.", FULL)
        return full_size()
    if str(spec) in ZOO:
        return _shipped(str(spec))
    if path.suffix.lower() in PICKLES:
        raise Refused(
            f"{spec} is a pickle, which could run any code, so posefab does not load it.",
            "Load it in a function that returns your network, and give file.py:function.",
        )
    if path.suffix.lower() != ".safetensors":
        raise Refused(f"{spec} is not a model.", f"Give a zoo name ({', '.join(ZOO)}) or {others}.")
    return load_checkpoint(path)


def _shipped(name: str) -> ZooNetwork:
    """Its key-pose classifiers, if it has any, go with it through ONNX and into its bundles."""
    model, key_poses = (
        load_checkpoint(CHECKPOINTS / f"{name}.safetensors"),
        CHECKPOINTS / f"{name}.npz",
    )
    if key_poses.exists():
        model.onnx_metadata[FORMAT_KEY] = base64.b64encode(key_poses.read_bytes()).decode()
    return model


def _from_factory(file: Path, name: str) -> nn.Module:
    if not file.is_file():
        raise Refused(f"There is no file {file}.", "Check the path.")
    spec = importlib.util.spec_from_file_location(f"_posefab_model_{file.stem}", file.resolve())
    if spec is None or spec.loader is None:
        raise Refused(f"{file} cannot be imported.", "End its name with .py, in lower case.")
    script = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with _as_script(file):
        spec.loader.exec_module(script)
        if not hasattr(script, name):
            raise Refused(f"{file} defines no {name!r}.", "Name a function that returns the model.")
        factory = getattr(script, name)
        model = factory if isinstance(factory, nn.Module) else factory()
    if not isinstance(model, nn.Module):
        raise Refused(
            f"{file}:{name} returned a {type(model).__name__}.", "Return a torch.nn.Module."
        )
    return model


@contextlib.contextmanager
def _as_script(file: Path) -> Iterator[None]:
    """A user's code can import its neighbours, prints to standard error, and fails in one line."""
    folder = str(file.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with torch.random.fork_rng(devices=[]), contextlib.redirect_stdout(sys.stderr):
            torch.manual_seed(0)
            yield
    except PosefabError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at line {f.lineno}" for f in frames if f.filename == str(file.resolve())]
        raise Refused(
            f"{file} raised {type(error).__name__}{''.join(lines[-1:])}: {str(error).rstrip('.')}.",
            "Mend it so that the function, called with no arguments, returns the model.",
        ) from error
    finally:
        sys.path.remove(folder)
