"""Training a zoo network."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from posefab.errors import Refused
from posefab.flow.arguments import as_paths, check_new_file
from posefab.model_zoo import tables as tables_trainer
from posefab.model_zoo.datasets import public_data, read_dataset
from posefab.model_zoo.models import load_zoo_model
from posefab.model_zoo.network import USUAL, ZooNetwork, trainer
from posefab.model_zoo.people import list_pictures


def train(
    output: str | Path,
    data: Sequence[str | Path] = (),
    *,
    network: str | None = None,
    negatives: Sequence[str | Path] = (),
    start: str | Path | None = None,
    steps: int | None = None,
    batch: int | None = None,
    device: str = "cpu",
    width: float | None = None,
    types: int | None = None,
    tables: bool = False,
    seed: int = 0,
    force: bool = False,
) -> Any:
    """Trains a zoo network and writes a checkpoint that is ready to compile.

    Called again after an interruption, it resumes from `<output>.resume`: exactly, on the CPU.

    Args:
        output: The checkpoint to write, ending in .safetensors.
        data: LSP or LSP-extended folders and COCO keypoint files. The first gives the joints and
            the validation pictures. LSP's test half is never used. By default: lsp, lspet and
            (as negatives) negatives, in the folder that POSEFAB_DATA names.
        network: The kind to train. By default that of `start`, or else pose-edge.
        negatives: Folders of pictures that show nobody.
        start: A zoo name or a checkpoint to go on from. With other joints, it keeps what fits.
        steps: Batches in the first and longest phase.
        batch: Crops in each, by default 32. A GPU needs 128 or more to be busy.
        device: "cpu" or "cuda".
        width: Of pose-alexnet, as a share of AlexNet's own.
        types: The paper's K, for pose-alexnet.
        tables: Only turn the parabolas of `start`, a pose-edge network, into tables and fit those.
        seed: For the first weights and the augmentation.
        force: Replace `output` if it exists.

    Returns:
        The network's own record of what it scored on the pictures that were held out.
    """
    first = None if start is None else load_zoo_model(start)
    kind = _kind(network, first)
    method = tables_trainer if tables else trainer(kind)
    sizes = {"steps": steps, "batch": batch, "width": width, "types": types}
    gpu = None if device == "cpu" else device
    recipe = _recipe(method.Recipe, kind, seed=seed, device=gpu, **sizes)
    _check_output(Path(output), force)
    if not data:
        public = public_data()
        data, negatives = [public / "lsp", public / "lspet"], negatives or [public / "negatives"]
    return method.train(
        [read_dataset(source, "train") for source in as_paths(data)],
        [path for folder in as_paths(negatives) for path in list_pictures(folder)],
        Path(output),
        recipe,
        first,
    )


def _kind(network: str | None, start: ZooNetwork | None) -> str:
    if start is None:
        return network or USUAL
    if network not in (None, start.kind):
        raise Refused(
            f"A {network} network cannot start from a {start.kind} checkpoint.",
            "Leave out --start or --network.",
        )
    return start.kind


def _recipe(recipe: Any, kind: str, **options: object) -> Any:
    """An option that is None keeps the network's own default."""
    given = {k: v for k, v in options.items() if v is not None}
    for name in sorted(given.keys() - {field.name for field in dataclasses.fields(recipe)}):
        raise Refused(f"{kind} has no setting --{name}.", "Leave it out, or choose a --network.")
    return recipe(**given)


def _check_output(output: Path, force: bool) -> None:
    if output.suffix.lower() != ".safetensors" or output.is_dir():
        raise Refused(f"{output} cannot be a checkpoint.", "Name a file that ends in .safetensors.")
    check_new_file(output, force)
