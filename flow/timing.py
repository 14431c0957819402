"""`posefab bench`: how fast a bundle runs on a device, with every output checked."""

from __future__ import annotations

import json
import platform
import sys
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Literal

from posefab.errors import Refused
from posefab.flow.devices import open_device
from posefab.flow.summaries import about_passes, table
from posefab.runtime import host
from posefab.runtime.accelerator import Accelerator
from posefab.runtime.bundle import Bundle, as_bundle
from posefab.runtime.driver import PynqDevice
from posefab.runtime.inventory import file_hash
from posefab.runtime.manifest import MANIFEST
from posefab.runtime.scratch import whole_file
from posefab.runtime.sources import Source, open_source
from posefab.runtime.timing import (
    Latency,
    Power,
    Split,
    time_capture,
    time_stream,
    time_vectors,
)
from posefab.runtime.vectors import Vectors
from posefab.runtime.writers import check_not_folder

FORMAT, VERSION = "posefab-bench", 1
_STEADY_FRAMES = 3
_LIBRARIES = ("numpy", "pynq", "cv2", "torch")


@dataclass(frozen=True)
class Benchmark:
    """A frame rate and what it rests on. Every one of the `frames` gave the right integers."""

    device: str
    fps: float
    evidence: Literal["measured", "simulated", "estimated"]
    frames: int
    latency_ms: Latency | None  # when measured
    cycles: int | None  # a frame, when simulated or estimated
    clock_mhz: float | None  # of the fabric: read back when measured, and otherwise assumed
    board: str
    host: str
    design_hash: str
    split_ms: Split | None = None  # when measured
    power: dict[str, Power] = field(default_factory=dict)  # by sensor
    source_fps: float | None = None  # from a source to results, all overlapped
    faults: int = 0  # that the driver cured; their time is in the figures
    latency_cycles: int | None = None  # when simulated: from first beat in to last beat out
    busy: dict[str, float] = field(default_factory=dict)  # each layer's share of the cycles
    bundle_hash: str = ""  # of the manifest, which holds that of every compiled file
    versions: dict[str, str] = field(default_factory=dict)
    passes: int = 1  # of the model
    format: str = FORMAT
    version: int = VERSION

    def __str__(self) -> str:
        checked = about_passes(self.passes if self.device in ("pynq", "virtual") else 1)
        checked += f"{self.frames} frame(s) on {self.device} matched the test vectors."
        if self.latency_ms is None:
            return (
                f"{self.fps:.1f} fps ({self.evidence}): {self.cycles:,} cycles a frame on "
                f"{self.board} at an assumed {self.clock_mhz:g} MHz.\n{self._profile()}{checked}"
            )
        clock = f", fabric at {self.clock_mhz:g} MHz" if self.clock_mhz else ""
        lines = [
            f"{self.fps:.1f} fps (measured) on {self.host}{clock}.",
            f"Latency: {self.latency_ms}.",
            f"Split: {self.split_ms}.",
            self.source_fps and f"From the source to results: {self.source_fps:.1f} fps.",
            *(
                f"Power at {name}: {power.watts:.2f} W, {power.millijoules:.1f} mJ a frame."
                for name, power in self.power.items()
            ),
            self.faults and f"The driver recovered from {self.faults} fault(s).",
        ]
        return "\n".join(str(line) for line in [*lines, checked] if line)

    def _profile(self) -> str:
        if self.latency_cycles is None:
            return ""
        rows = [("layer", "busy"), *((name, f"{share:.1%}") for name, share in self.busy.items())]
        return f"Latency: {self.latency_cycles:,} cycles.\n\n{table(rows, right=[1])}\n\n"


def bench(
    bundle: Bundle | str | Path,
    device: str = "pynq",
    *,
    frames: int | None = None,
    warmup: int = 3,
    source: str | Path | int | None = None,
    output: str | Path | None = None,
) -> Benchmark:
    """Time a bundle's test vectors on a device, and check every output.

    The time runs from integers in to decoded results. On the virtual board the frame rate is not
    a measurement: it comes from the simulated cycles of Verilog, or from the plan of HLS C++.

    Args:
        bundle: The folder that `compile` wrote.
        device: "pynq", "virtual", "cpu" or "cuda".
        frames: How many to time. By default, as many as take 3 seconds, and each vector once.
        warmup: How many to run before timing.
        source: What `run` would take. With it, capture and the whole chain are timed too.
        output: A .json file to write the result to, for `compare`.

    Raises:
        Failed: An output differs from its test vector.
    """
    if (frames is not None and frames < 1) or warmup < 0:
        raise Refused(
            f"A benchmark cannot have {frames} frames and {warmup} to warm up.",
            "Time at least 1, and warm up with 0 or more.",
        )
    bundle = as_bundle(bundle)
    if output is not None:
        _check_output(Path(output))
    if device != "virtual":
        opened = None if source is None else open_source(source)
        result = _measure(bundle, device, frames, warmup, opened)
    elif source is None:
        result = (_simulate if bundle.manifest.backend == "rtl" else _estimate)(bundle, frames)
    else:
        raise Refused("The virtual board has no clock to time a source by.", "Leave it out.")
    result = replace(result, bundle_hash=file_hash(bundle.path / MANIFEST), versions=_versions())
    result = replace(result, passes=bundle.manifest.inputs.passes)
    if output is not None:
        _write(result, Path(output))
    return result


def _measure(
    bundle: Bundle, device: str, frames: int | None, warmup: int, source: Source | None
) -> Benchmark:
    capture = None if source is None else time_capture(bundle, source, frames)
    with open_device(bundle, device) as opened:
        timing = time_vectors(opened, bundle, frames, warmup)
        rate = None if source is None else time_stream(Accelerator(bundle, opened), source, frames)
    board = opened if isinstance(opened, PynqDevice) else None
    return Benchmark(
        device,
        timing.fps,
        "measured",
        timing.frames,
        timing.latency,
        None,
        board.clock_mhz if board else None,
        *_origin(bundle, device),
        split_ms=replace(timing.split, capture=capture),
        power=timing.power,
        source_fps=rate,
        faults=board.faults if board else 0,
    )


def _estimate(bundle: Bundle, frames: int | None) -> Benchmark:
    vectors = Vectors(bundle)
    with open_device(bundle, "virtual") as opened:
        vectors.run(opened, checked := frames or len(vectors))
    plan, clock_mhz = bundle.plan(), bundle.manifest.clock_mhz
    fps, cycles = float(plan["fps"]), int(plan["cycles"])
    return Benchmark(
        "virtual", fps, "estimated", checked, None, cycles, clock_mhz, *_origin(bundle, "virtual")
    )


def _simulate(bundle: Bundle, frames: int | None) -> Benchmark:
    """With the input always there, as under a DMA that queues frames. The last one is timed."""
    from posefab.rtl.backend import RtlBackend

    vectors, ends = Vectors(bundle), bundle.manifest
    packets = [ends.inputs.pack(vectors.inputs(n)).tobytes() for n in range(len(vectors))]
    with RtlBackend().simulate(bundle) as core:
        profile = core.profile(packets, max(_STEADY_FRAMES, frames or 0))
    for frame, packet in enumerate(profile.packets):
        vectors.check(frame, ends.outputs.unpack(packet))
    return Benchmark(
        "virtual",
        ends.clock_mhz * 1e6 / profile.cycles,
        "simulated",
        len(profile.packets),
        None,
        profile.cycles,
        ends.clock_mhz,
        *_origin(bundle, "virtual"),
        latency_cycles=profile.latency,
        busy=dict(profile.busy),
    )


def _origin(bundle: Bundle, device: str) -> tuple[str, str, str]:
    return bundle.manifest.board, _hardware(device), bundle.design_hash


def _hardware(device: str) -> str:
    if device == "cuda":
        import torch

        return str(torch.cuda.get_device_name())
    return ", ".join(filter(None, (host.board_name(), host.processor())))


def _versions() -> dict[str, str]:
    """Of the system, and of the libraries that are in use."""
    used = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    system = {"python": platform.python_version(), "kernel": platform.release()}
    return {"posefab": metadata.version("posefab"), **system, **used}


def _check_output(path: Path) -> None:
    check_not_folder(path)
    if path.suffix.lower() != ".json":
        raise Refused(f"{path} does not end in .json.", "Give it that ending.")
    if path.exists() and path.stat().st_size and FORMAT.encode() not in path.read_bytes():
        raise Refused(f"{path} exists, and is not a benchmark.", "Write to another place.")


def _write(result: Benchmark, path: Path) -> None:
    with whole_file(path) as staged:
        staged.write_text(json.dumps(asdict(result), indent=1) + "\n")
