"""`posefab verify`: every way of running a bundle, side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from posefab.boards.virtual import why_unavailable
from posefab.compile.backend import Simulation
from posefab.compile.graph import Graph
from posefab.compile.graph_file import load_graph
from posefab.compile.onnx_import import import_onnx, load_onnx
from posefab.compile.reference import Reference
from posefab.errors import Failed, Refused
from posefab.flow import floats, synthesis
from posefab.flow.agreement import agreement
from posefab.flow.backends import load_backend
from posefab.flow.devices import on_virtual_board
from posefab.flow.framing_check import recovery_problem
from posefab.flow.summaries import table
from posefab.flow.synthesis import Synthesised
from posefab.runtime.bundle import Bundle, as_bundle, read_npz
from posefab.runtime.clipping import Clipping
from posefab.runtime.sources import open_source
from posefab.runtime.stream import Array

FRAMES = 4
MAX_FRAMES = 64
_FINDINGS_SHOWN = 5


@runtime_checkable
class _Linter(Protocol):
    """A back end whose vendor tool has rules that simulation does not show."""

    def lint(self, bundle: Bundle) -> list[str]: ...


@dataclass(frozen=True)
class Check:
    name: str
    against: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Verification:
    passed: bool
    frames: int
    checks: list[Check]
    first_different_layer: str | None
    synthesis: Synthesised | None = None
    skipped: str = ""  # why the virtual board was not checked, if it was not

    def __str__(self) -> str:
        rows = [("", "against", "", "")]
        rows += [(c.name, c.against, "ok" if c.passed else "FAILED", c.detail) for c in self.checks]
        verdict = "passed" if self.passed else "FAILED"
        counted = f"\n{self.synthesis}\n\n" if self.synthesis else ""
        skipped = f"Skipped the virtual board. {self.skipped}\n" if self.skipped else ""
        return f"{table(rows)}\n{counted}{skipped}Verification {verdict} on {self.frames} frames."


def verify(
    bundle: Bundle | str | Path,
    source: str | Path | None = None,
    *,
    frames: int = FRAMES,
    synthesise: bool = False,
) -> Verification:
    """Run the float model, the integer reference, the project and the virtual board, and compare.

    The project is simulated as it is on disk, hand edits included, on frames back to back. It and
    the virtual board must give every bit of the reference.

    Args:
        bundle: The folder that `compile` wrote.
        source: Frames to run, by default the bundle's test vectors.
        frames: How many to take from the start of `source`, up to 64.
        synthesise: Also count the cells of an rtl bundle with Yosys. They have to fit the board.
    """
    opened = as_bundle(bundle)
    if synthesise:
        synthesis.check_synthesisable(opened)
    inputs = _inputs(opened, source, frames)
    graph = load_graph(opened.path)
    expected = Reference(graph).run_batch(inputs)
    checks = list(_float_checks(opened, inputs, expected, source is None))
    backend, layer = load_backend(opened.manifest.backend), None
    no_board = why_unavailable()
    with ExitStack() as stack:
        try:
            core = stack.enter_context(backend.simulate(opened))
            layer, problem = _simulate(opened, graph, core, inputs, expected)
        except Failed as error:
            checks.append(_exact(backend.simulation_label, str(error)))
        else:
            checks.append(_exact(backend.simulation_label, problem))
            if not no_board:
                checks += _board_checks(opened, core, inputs, expected)
            if opened.manifest.video:
                first = [x[0] for x in inputs], [y[0] for y in expected]
                problem = _or_error(recovery_problem, opened.manifest, core, *first)
                checks.append(_exact("after bad video frames", problem))
    if isinstance(backend, _Linter):
        checks.append(_lint_check(backend.lint(opened)))
    counted = synthesis.synthesise(opened) if synthesise else None
    if counted:
        detail = ", ".join(counted.problems) or "fits beside the DMA"
        checks.append(Check("Yosys", opened.manifest.board, not counted.problems, detail))
    passed = all(check.passed for check in checks)
    return Verification(passed, len(inputs[0]), checks, layer, counted, str(no_board or ""))


def _inputs(bundle: Bundle, source: str | Path | None, frames: int) -> list[Array]:
    if not 1 <= frames <= MAX_FRAMES:
        raise Refused(
            f"Verification cannot take {frames} frames.",
            f"Use 1 to {MAX_FRAMES}. For more, compare `run` on the cpu and virtual devices.",
        )
    if source is None:
        return [np.stack(port) for port in zip(*(v.inputs for v in bundle.vectors()), strict=True)]
    encode = Clipping().encode
    taken = [encode(frame, bundle.manifest)[0] for frame in islice(open_source(source), frames)]
    # A FIFO can deadlock where one frame meets the next, so there are always two.
    return [np.stack(port * 2 if len(port) == 1 else port) for port in zip(*taken, strict=True)]


def _float_checks(
    bundle: Bundle, inputs: list[Array], expected: Sequence[Array], are_vectors: bool
) -> Iterator[Check]:
    manifest, model = bundle.manifest, load_onnx(bundle.path / "model.onnx")
    ports, reals = manifest.outputs.ports, floats.model_inputs(manifest, inputs)
    onnx = floats.run_onnxruntime(model, manifest, reals)
    if are_vectors and floats.PYTORCH_OUTPUTS in manifest.files:
        torch = list(read_npz(bundle.path / floats.PYTORCH_OUTPUTS).values())
        yield Check("PyTorch", "", True, "float: the model's own module, when it was compiled")
    else:
        torch = floats.run_graph(import_onnx(model), manifest, reals)
        yield Check("PyTorch", "", True, "float: the graph imported from model.onnx")
    export = agreement(ports, onnx, torch)
    yield Check("onnxruntime", "PyTorch", floats.same(model, export, onnx, torch), str(export))
    # The last test vector is noise, for which no layer was calibrated.
    typical = slice(-1 if are_vectors else None)
    got = [
        np.stack([p.to_real(y) for y in ys[typical]]) for p, ys in zip(ports, expected, strict=True)
    ]
    loss = agreement(ports, got, [y[typical] for y in onnx])
    stored = [np.stack(port) for port in zip(*(v.outputs for v in bundle.vectors()), strict=True)]
    changed = are_vectors and _difference(bundle, expected, stored)
    detail = f"differs from the test vectors: {changed}" if changed else str(loss)
    yield Check("integer reference", "onnxruntime", not changed, detail)


def _lint_check(findings: Sequence[str]) -> Check:
    hidden = len(findings) - _FINDINGS_SHOWN
    lines = [*findings[:_FINDINGS_SHOWN], *[f"and {hidden} more"] * (hidden > 0)]
    return Check("synthesis lint", "", not findings, "\n".join(lines) or "no findings")


def _exact(name: str, problem: str | None) -> Check:
    return Check(name, "integer reference", problem is None, problem or "every bit equal")


def _or_error(check: Callable[..., str | None], *arguments: object) -> str | None:
    try:
        return check(*arguments)
    except Failed as error:
        return str(error)


def _simulate(
    bundle: Bundle, graph: Graph, core: Simulation, inputs: list[Array], expected: Sequence[Array]
) -> tuple[str | None, str | None]:
    """The first layer that differs, and what is wrong."""
    ends = bundle.manifest
    for start in range(0, len(inputs[0]), FRAMES):
        batch, wanted = ([x[start : start + FRAMES] for x in side] for side in (inputs, expected))
        trace = core.trace(
            [ends.inputs.pack(frame).tobytes() for frame in zip(*batch, strict=True)]
        )
        for name, values in Reference(graph).trace(batch).items():
            if name in trace.layers and (where := _first(trace.layers[name], values, start)):
                return name, f"the first layer that differs is {name!r}: {where}"
        if trace.fault:
            return None, trace.fault
        for count, frame in enumerate(zip(*wanted, strict=True)):
            if trace.packets[count] != ends.outputs.pack(frame, counter=count).tobytes():
                return None, f"every layer is right, but the packet of frame {start + count} is not"
    return None, None


def _board_checks(
    bundle: Bundle, core: Simulation, inputs: list[Array], expected: Sequence[Array]
) -> Iterator[Check]:
    yield _exact("virtual board", _or_error(_drive, bundle, core, inputs, expected))
    if bundle.manifest.inputs.batched:
        problem = _or_error(_drive_passes, bundle, core, inputs, expected)
        yield _exact("each pass in one transfer", problem)


def _drive(
    bundle: Bundle, core: Simulation, inputs: list[Array], expected: Sequence[Array]
) -> str | None:
    with on_virtual_board(bundle, core) as device:
        results = [device.run(frame) for frame in zip(*inputs, strict=True)]
    return _difference(bundle, [np.stack(port) for port in zip(*results, strict=True)], expected)


def _drive_passes(
    bundle: Bundle, core: Simulation, inputs: list[Array], expected: Sequence[Array]
) -> str | None:
    ends = bundle.manifest
    found: dict[str, Array] = {}
    given = dict(zip(ends.inputs.ports, inputs, strict=True))
    with on_virtual_board(bundle, core) as device:
        for index in range(ends.inputs.passes):
            found |= device.run_pass({p.name: given[p] for p in ends.inputs.of_pass(index)})
    return _difference(bundle, [found[port.name] for port in ends.outputs.ports], expected)


def _difference(bundle: Bundle, got: Sequence[Array], wanted: Sequence[Array]) -> str | None:
    for port, mine, theirs in zip(bundle.manifest.outputs.ports, got, wanted, strict=True):
        if where := _first(mine.ravel(), theirs, 0):
            return f"the output {port.name!r} differs: {where}"
    return None


def _first(got: Array, wanted: Array, first_frame: int) -> str | None:
    """Where flat integers first differ from [N, H, W, C] ones, as far as both go."""
    count = min(got.size, wanted.size)
    wrong = np.flatnonzero(got[:count] != wanted.ravel()[:count])
    if not len(wrong):
        return None
    frame, y, x, channel = np.unravel_index(wrong[0], wanted.shape)
    return (
        f"{got[wrong[0]]} and not {wanted.ravel()[wrong[0]]} in frame {first_frame + frame}, "
        f"at x={x}, y={y}, channel {channel} ({len(wrong):,} of {count:,} values differ)"
    )
