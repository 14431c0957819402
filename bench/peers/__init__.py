"""The peers that need an environment of their own. Each has a script here that runs in it."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from posefab.errors import Refused

REQUIREMENTS = {
    "hog": ["opencv-contrib-python-headless==5.1.0.95", "scikit-learn==1.10.0"],
    "mediapipe": ["mediapipe==0.10.14"],
    "qonnx": ["qonnx==1.0.0", "hls4ml==1.3.1"],
}
PYTHONS = {"mediapipe": "python3.12"}  # the last that it was built for


def python(name: str, folder: Path, install: bool) -> Path:
    home, wanted = folder.absolute() / name, REQUIREMENTS[name]
    interpreter, finished = home / "bin" / "python", home / "installed"
    if install and not finished.exists():
        base = PYTHONS.get(name, sys.executable)
        if not shutil.which(base) or subprocess.call([base, "-m", "venv", home]):
            raise Refused(f"{base} cannot make an environment for {name}.", "Put it on PATH.")
        if subprocess.call([interpreter, "-m", "pip", "install", *wanted], stdout=sys.stderr):
            raise Refused(f"pip could not install {' '.join(wanted)}.", "See its message above.")
        finished.touch()
    if not finished.exists():
        raise Refused(f"The peer {name} is not in {folder}.", "Add --install to fetch it.")
    return interpreter


def script(name: str) -> Path:
    return Path(__file__).with_name(f"with_{name}.py")
