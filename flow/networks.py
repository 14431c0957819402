"""A pose model on a device, from a bundle or straight from a zoo name or a file."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from posefab.errors import Refused
from posefab.flow.arguments import is_bundle, name_of
from posefab.flow.devices import open_device
from posefab.runtime.accelerator import Accelerator
from posefab.runtime.bundle import Bundle, as_bundle
from posefab.runtime.device import Device
from posefab.runtime.kinematics.follower import Network
from posefab.runtime.kinematics.key_poses import IN_BUNDLE, KeyPoses, load_key_poses
from posefab.runtime.manifest import Manifest


@dataclass(frozen=True)
class PoseModel:
    """`device` is the name of what runs it, and `key_poses` the classifiers that go with it."""

    network: Network
    device: str
    key_poses: KeyPoses | None


@dataclass(frozen=True)
class Running:
    """A model on an open device. If it was not compiled, its bundle is only a manifest."""

    bundle: Bundle
    device: Device
    device_name: str
    key_poses: KeyPoses | None


Check = Callable[[Manifest, str | Path], None]  # refuses a model, before its device is opened


@contextmanager
def open_pose_model(model: str | Path | Bundle, device: str | None = None) -> Iterator[PoseModel]:
    with open_running(model, device, _check) as it:
        yield PoseModel(_network(it.bundle, it.device), it.device_name, it.key_poses)


@contextmanager
def open_running(model: str | Path | Bundle, device: str | None, check: Check) -> Iterator[Running]:
    """A bundle runs on "pynq" by default. Any other model has no bitstream, and runs on "cpu"."""
    if not is_bundle(model):
        with _uncompiled(name_of(model), device or "cpu", check) as opened:
            yield opened
        return
    bundle, device = as_bundle(model), device or "pynq"
    check(bundle.manifest, bundle.path)
    own = load_key_poses(bundle.path / IN_BUNDLE) if IN_BUNDLE in bundle.manifest.files else None
    with open_device(bundle, device) as running:
        yield Running(bundle, running, device, own)


@contextmanager
def _uncompiled(model: str | Path, device: str, check: Check) -> Iterator[Running]:
    if device not in ("cpu", "cuda"):
        raise Refused(
            f"{model} is not a bundle, so it cannot run on {device}.",
            "Compile it and give the bundle as --model, or use --device cpu.",
        )
    from posefab.compile.packets import input_packet, output_packet
    from posefab.compile.reference import Reference
    from posefab.flow.models import Framing
    from posefab.flow.quantised import quantise_model

    found = quantise_model(model, Framing())
    graph = found.for_camera()
    packets = input_packet(graph, found.preprocessing), output_packet(graph)
    manifest = Manifest("", "", 0.0, *packets, found.camera, found.pose)
    check(manifest, model)
    with closing(Reference(graph, device)) as running:
        yield Running(Bundle(Path(), manifest), running, device, found.model.key_poses)


def _check(manifest: Manifest, model: str | Path) -> None:
    if manifest.pose is None or not manifest.camera.pictures or len(manifest.inputs.ports) > 1:
        raise Refused(f"{model} does not find poses in pictures.", "Use a model such as swimmer.")


def _network(bundle: Bundle, device: Device) -> Network:
    pose, (height, width, _) = bundle.manifest.pose, bundle.manifest.inputs.ports[0].shape
    assert pose is not None
    run = Accelerator(bundle, device, threshold=-math.inf)
    return Network(
        lambda picture: run(picture).poses,
        (width, height),
        pose.joints,
        pose.parents,
        pose.threshold,
    )
