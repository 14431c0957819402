"""The names of the zoo's models. Listing them needs no PyTorch."""

from pathlib import Path

CHECKPOINTS = Path(__file__).parent / "checkpoints"
FULL = "pose-alexnet-full"  # too large to ship, so it is made on demand
ZOO = (*sorted(path.stem for path in CHECKPOINTS.glob("*.safetensors")), FULL)
