"""`posefab compile`: from a model to a bundle."""

from __future__ import annotations

import copy
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
from torch import nn

from posefab.boards.board import load_board
from posefab.boards.build_folder import write_build_folder
from posefab.boards.video import Video
from posefab.compile.graph import Graph
from posefab.compile.graph_file import save_graph
from posefab.compile.loss import layer_errors
from posefab.compile.plan import Plan
from posefab.compile.planner import make_plan
from posefab.compile.preprocessing import Preprocessing
from posefab.compile.reference import as_tensor, plain_trace
from posefab.compile.tune import AIM, MAX_ERROR
from posefab.compile.widths import Bits
from posefab.errors import Failed, Refused
from posefab.flow import floats
from posefab.flow.agreement import agreement
from posefab.flow.backends import load_backend
from posefab.flow.datasheet import write_datasheet
from posefab.flow.models import Framing, Size
from posefab.flow.quantised import Quantised, quantise_model
from posefab.flow.report import write_report
from posefab.runtime.bundle import Bundle, check_destination, open_bundle, write_bundle, write_npz
from posefab.runtime.fitting import encode
from posefab.runtime.frames import Frame
from posefab.runtime.inputs import encode_all
from posefab.runtime.kinematics.key_poses import IN_BUNDLE, load_key_poses, save_key_poses
from posefab.runtime.manifest import Camera, Manifest, video_input
from posefab.runtime.stream import Array

_SAMPLE_VECTORS = 2

log = logging.getLogger(__name__)


def compile_model(
    model: str | Path | nn.Module,
    board: str | Path,
    output: str | Path,
    *,
    backend: str = "hls",
    interface: Literal["dma", "video"] = "dma",
    calibration: str | Path | None = None,
    frame: Size | None = None,
    shrink: int | None = None,
    fps: float | None = None,
    clock_mhz: float | None = None,
    input_shape: Sequence[int] | None = None,
    preprocessing: Preprocessing | None = None,
    weight_bits: Bits = None,
    activation_bits: Bits = None,
    max_error: float = MAX_ERROR,
    key_poses: str | Path | None = None,
    force: bool = False,
) -> Bundle:
    """Quantise and plan a model for a board, and write its bundle, whole or not at all.

    Args:
        model: A zoo name, a checkpoint, an .onnx file, "file.py:factory" or a module.
        board: A board's name, or a .toml file that describes one.
        output: The bundle's folder: new, empty or an earlier bundle.
        backend: The kind of project to generate.
        interface: The core's input: packets from a DMA, or AXI4-Stream Video.
        calibration: An .npy file, pictures or a video like the model's real input, or an .npz
            with an array for each input. Its first two frames become test vectors in the bundle.
            Zoo checkpoints need none.
        frame: The camera's (width, height).
        shrink: The whole factor by which the fabric averages the frame down.
        fps: Plan the smallest design that reaches this, and not the fastest that fits.
        clock_mhz: The fabric's clock, by default the board's.
        input_shape: The input of a PyTorch model, as in (1, 3, 64, 64).
        preprocessing: How the model's training turned pictures into its input.
        weight_bits: 4 to 16, for the model or as a mapping from layer names.
        activation_bits: The same for activations.
        max_error: The most that an output may be off in integers on the calibration data, as an
            RMS share of its spread.
        key_poses: Classifiers for the bundle to carry, for `strokes`. By default, the model's own.
        force: Replace a bundle even if that loses its bitstream or edits made by hand.

    Raises:
        Refused: The model or an argument cannot be used, or the design does not fit.
        Failed: Quantisation ruins an output, and widening layers does not mend it.
    """
    target, generator = load_board(board), load_backend(backend)
    check_destination(output, force=force)
    quantised = quantise_model(
        model,
        Framing(frame, shrink),
        calibration=calibration,
        input_shape=input_shape,
        preprocessing=preprocessing,
        weight_bits=weight_bits,
        activation_bits=activation_bits,
        max_error=max_error,
        board=target,
    )
    camera, pose = quantised.camera, quantised.pose
    classifiers = quantised.model.key_poses if key_poses is None else load_key_poses(key_poses)
    if classifiers:
        classifiers.places(pose.joints if pose else ())

    def planned(graph: Graph) -> Plan:
        return make_plan(
            graph,
            target,
            generator,
            fps=fps,
            clock_mhz=clock_mhz,
            preprocessing=quantised.preprocessing,
            video=_video(interface, graph, camera),
        )

    quantised, plan = _first_that_fits(quantised, planned)
    graph = quantised.for_camera()
    manifest = Manifest(
        target.name,
        backend,
        plan.design.clock_mhz,
        plan.inputs,
        plan.outputs,
        camera,
        pose,
        interface,
    )
    with write_bundle(output, manifest, force=force) as folder:
        _write_model(folder, quantised, graph, plan, manifest, max_error)
        if classifiers:
            save_key_poses(classifiers, folder / IN_BUNDLE)
        generator.write(plan, folder / "project")
        write_build_folder(plan.design, folder / "build")
        write_datasheet(plan, manifest, folder)
    bundle = open_bundle(output)
    write_report(bundle)
    return bundle


def _video(interface: str, graph: Graph, camera: Camera) -> Video | None:
    if interface == "dma":
        return None
    if interface != "video":
        raise Refused(f"There is no interface named {interface!r}.", "Choose dma or video.")
    if not camera.pictures or len(graph.inputs) > 1:
        raise Refused(
            "A video input carries one picture's 8-bit pixels, and this model takes other numbers.",
            "Leave out --interface, or calibrate on pictures.",
        )
    return video_input(graph[graph.inputs[0].node].shape, camera)


def _first_that_fits(
    quantised: Quantised, planned: Callable[[Graph], Plan]
) -> tuple[Quantised, Plan]:
    try:
        return quantised, planned(quantised.for_camera())
    except Refused:
        if quantised.tuned.narrow is None:
            raise
    narrow = replace(quantised, tuned=quantised.tuned.narrow)
    plan = planned(narrow.for_camera())
    log.warning(
        "The widened design does not fit, so nothing is widened, and an output is off by %.0f%%.",
        100 * narrow.tuned.error,
    )
    return narrow, plan


def _write_model(
    folder: Path,
    quantised: Quantised,
    graph: Graph,
    plan: Plan,
    manifest: Manifest,
    max_error: float,
) -> None:
    (folder / "board.toml").write_text(plan.design.board.to_toml(), "utf-8")
    (folder / "model.onnx").write_bytes(quantised.model.onnx.SerializeToString(deterministic=True))
    save_graph(graph, folder)
    frames = _test_frames(quantised, manifest)
    # By the plain operators, so that every use of the vectors also checks the tuned kernels.
    found = plain_trace(graph, frames, {output.node for output in graph.outputs})
    outputs = [found[output.node] for output in graph.outputs]
    ports = zip(manifest.outputs.ports, outputs, strict=True)
    vectors = {f"input_{i}": x for i, x in enumerate(frames)}
    vectors |= {f"output_{i}": y.astype(port.dtype) for i, (port, y) in enumerate(ports)}
    write_npz(folder / "vectors.npz", vectors)
    if quantised.model.module is not None:
        own = _module_outputs(quantised, manifest, frames)
        write_npz(folder / floats.PYTORCH_OUTPUTS, {f"output_{i}": y for i, y in enumerate(own)})
    first, *others = (x[:-1] for x in frames)
    typical = [floats.model_integers(manifest, first), *map(as_tensor, others)]
    errors = layer_errors(quantised.real, quantised.integer, typical)
    worst = max(errors.get(output.node, 0.0) for output in quantised.real.outputs)
    if quantised.model.is_zoo:
        _check_untuned(worst, max_error)
    summary = plan.summary()
    summary["error"] = round(quantised.tuned.error or worst, 4)
    summary["output_errors"] = {name: round(e, 4) for name, e in quantised.tuned.errors.items()}
    summary["widened"] = json.loads(quantised.tuned.widened.to_json())
    for layer in summary["layers"]:
        layer["error"] = round(errors[layer["name"]], 4) if layer["name"] in errors else None
    (folder / "plan.json").write_text(json.dumps(summary, indent=1) + "\n", "utf-8")


def _check_untuned(error: float, max_error: float) -> None:
    """A zoo model is not tuned, but a user's widths can still ruin it."""
    cause = f"In integers the model's scores are off by {error:.0%} on the test vectors"
    if error > max_error:
        raise Failed(
            f"{cause}, and the limit is {max_error:.0%}.",
            "Use wider numbers, or raise --max-error.",
        )
    if error > AIM:
        log.warning("%s. `posefab eval` shows what that costs.", cause)


def _module_outputs(quantised: Quantised, manifest: Manifest, frames: list[Array]) -> list[Array]:
    """PyTorch's exporter drops a few options without a word, so its result is checked."""
    module = copy.deepcopy(quantised.model.module)
    assert module is not None
    reals = floats.model_inputs(manifest, frames)
    own = floats.run_module(module.cpu().float().eval(), manifest, reals)
    exported = floats.run_graph(quantised.imported, manifest, [x[:-1] for x in reals])
    found = agreement(manifest.outputs.ports, exported, [y[:-1] for y in own])
    if not found.is_float_noise:
        raise Refused(
            f"The ONNX that PyTorch exports does not compute what the module does: {found}.",
            "Look for AvgPool2d's divisor_override, random layers, and Python that reads values.",
        )
    return own


def _drawn_sample(seed: int, manifest: Manifest) -> list[Array]:
    """Every input of a zoo model takes pixels."""
    from posefab.model_zoo.swimmers import Clip  # numba is slow to import

    frame = Frame(seed, "swimmer", Clip(seed).frame(0))
    camera = replace(manifest.camera, pictures=True)
    return [encode(frame, port, camera)[0] for port in manifest.inputs.ports]


def _test_frames(quantised: Quantised, manifest: Manifest) -> list[Array]:
    """For each input: typical frames, then noise over its whole range, which saturates layers."""
    if quantised.source is None:
        samples = [_drawn_sample(seed, manifest) for seed in range(_SAMPLE_VECTORS)]
    else:
        frames = islice(quantised.source, _SAMPLE_VECTORS)
        samples = [encode_all(frame, manifest, cut=True)[0] for frame in frames]
    typical = zip(*samples, strict=True)
    # The legacy generator's numbers are the same in every NumPy release.
    random = np.random.RandomState(0)
    return [
        np.array([*given, random.randint(port.lowest, port.highest + 1, port.shape)], port.dtype)
        for given, port in zip(typical, manifest.inputs.ports, strict=True)
    ]
