"""What users install."""

import os
import shutil
import subprocess
import sys
import zipfile

import needs
import numpy as np
import pytest
from commands import posefab

ROOMS = ("bench", "boards", "compile", "flow", "hls", "model_zoo", "rtl", "runtime")
LEFT_OUT = shutil.ignore_patterns("__pycache__")


def test_the_wheel_holds_every_file_of_every_room_and_nothing_else(tmp_path):
    source = tmp_path / "source"
    for room in ROOMS:
        shutil.copytree(needs.ROOT / room, source / room, ignore=LEFT_OUT)
    for path in [*needs.ROOT.glob("*.py"), needs.ROOT / "py.typed"]:
        shutil.copy(path, source)
    expected = {f"posefab/{p.relative_to(source)}" for p in source.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(needs.ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert "posefab/model_zoo/checkpoints/pose-edge.safetensors" in expected


@pytest.mark.parametrize(
    ("package", "command", "extra"),
    [
        ("torch", "compile pose-edge --board pynq-z2 -o B", "compile"),
        ("torch", "train -o a.safetensors", "compile"),
        ("onnx", "export pose-edge -o a.onnx", "compile"),
    ],
)
def test_a_missing_package_is_named_with_its_extra(package, command, extra, tmp_path):
    hidden = f"import sys; sys.modules[{package!r}] = None"
    program = f"{hidden}; from posefab.flow.cli import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", program, *command.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert f"the package {package}," in done.stderr and f"[{extra}]" in done.stderr


def test_the_process_ends_with_its_whole_output_and_nothing_else(tmp_path):
    command = [sys.executable, "-m", "posefab", "export", "pose-edge", "-o", "a.onnx"]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, cwd=tmp_path, env=buffered, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "Wrote a.onnx.\n", "")


def test_without_pynq_verify_checks_the_rest_and_says_so(monkeypatch, tmp_path):
    needs.tool("g++")
    model = tmp_path / "net.py"
    model.write_text("import torch\nnet = torch.nn.Conv2d(1, 2, 1)")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((4, 1, 4, 4), np.float32))
    options = "--input-shape", "1,1,4,4", "--calibration", tmp_path / "x.npy", "--board", "pynq-z2"
    posefab("compile", f"{model}:net", *options, "-o", tmp_path / "b")
    monkeypatch.setitem(sys.modules, "posefab.boards.pynq_device", None)
    result = posefab("verify", tmp_path / "b", "--json").json
    assert result["passed"] and "posefab[virtual]" in result["skipped"]
    assert "virtual board" not in [check["name"] for check in result["checks"]]
    running = "run", tmp_path / "b", tmp_path / "x.npy", "-o", tmp_path / "y.npz"
    assert "posefab[virtual]" in posefab(*running, "--device", "virtual", status=2).err
