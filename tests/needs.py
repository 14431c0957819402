"""What a test needs from outside the checkout: missing, it fails in CI and skips elsewhere."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def _missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def _below(setting, default, name):
    path = Path(os.environ.get(setting, ROOT.parent / "shared" / default)) / name
    if not path.exists():
        _missing(f"{path} is absent; set {setting} to the folder that holds it")
    return path


def data(name):
    return _below("POSEFAB_DATA", "data", name)


def vendor(name):
    return _below("POSEFAB_VENDOR_FILES", "vendor", name)


def gpu():
    """The one thing that may be missing in CI too."""
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


def tool(name):
    return shutil.which(name) or _missing(f"{name} is not on PATH")
