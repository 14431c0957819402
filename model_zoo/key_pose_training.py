"""Key-pose classifiers in PyTorch: to train them, and to export and compile them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from posefab.errors import Refused
from posefab.runtime.joints import opposites
from posefab.runtime.kinematics.key_poses import KeyPoses, centred
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.stream import Array

UNITS = 128
STEPS = 1000
POSITIVES, NEGATIVES = 32, 5 * 32  # drawn afresh for each network and step
UNKNOWN, FAR, NEAR, KEY = range(4)  # what a frame is to a key pose
EXAMPLES = 256  # poses that are kept in the file
NOISE, SHIFT, STRETCH = 0.012, 0.02, 0.05  # in body lengths: of a joint, and of a whole pose
CLOSE, CLOSE_SHARE = 0.12, 0.5  # of the time between key frames, and of the negatives
SPARSITY = 0.012  # the cost of each joint that a network listens to
SWAPS = 0.02  # the chance that a joint is taken for its counterpart


@dataclass(frozen=True, eq=False)
class Labelled:
    """A video's joints, with the frames of each key pose and, if known, the water line's y."""

    motion: Motion
    key_frames: Mapping[str, Sequence[float]]
    water_line: float | None = None


class KeyPoseNetworks(nn.Module):
    """All the networks side by side: centred poses [B, 2J] in, and a logit for each out."""

    def __init__(self, key_poses: KeyPoses) -> None:
        super().__init__()
        self.input_shape = 1, key_poses.hidden.shape[2]
        layers = key_poses.hidden, key_poses.hidden_bias, key_poses.output, key_poses.output_bias
        self.networks = nn.ModuleList(
            nn.Sequential(_dense(first, bias), nn.ReLU(), _dense(second[None], last[None]))
            for first, bias, second, last in zip(*layers, strict=True)
        )

    def forward(self, pose: Tensor) -> dict[str, Tensor]:
        return {"key_poses": torch.cat([network(pose) for network in self.networks], 1)}


def _dense(weight: Array, bias: Array) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight))
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer


def fit_key_poses(videos: Sequence[Labelled], seed: int = 0, steps: int = STEPS) -> KeyPoses:
    """Train one network for each key pose that the videos name.

    A key frame and its two neighbours are positives, and five times as many other frames are
    negatives: half of them close to it, and all from where that key pose is labelled. Each joint
    that a network uses has a cost, so that it learns the pose and not these swimmers' habits.
    """
    names = tuple(dict.fromkeys(name for video in videos for name in video.key_frames))
    joints = videos[0].motion.names
    poses, classes = _examples(videos, names)
    kept = poses[np.random.RandomState(seed).permutation(len(poses))[:EXAMPLES]]
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        weights = _trained(torch.tensor(poses), torch.tensor(classes), opposites(joints), steps)
    return KeyPoses(names, joints, *weights, kept.reshape(len(kept), -1))


def _examples(videos: Sequence[Labelled], names: Sequence[str]) -> tuple[Array, Array]:
    """Poses [N, J, 2], and for each key pose their class [K, N]."""
    poses, classes = [], [np.zeros((len(names), 0))]
    for video in videos:
        for shot in video.motion.shots:
            frames = np.interp(shot.times[shot.known], video.motion.times, video.motion.frames)
            apart = max(1.0, round(shot.step / video.motion.step))
            poses.append(centred(shot, video.water_line)[shot.known])
            listed = (np.sort(video.key_frames.get(name, ())) for name in names)
            classes.append(np.array([_classes(frames / apart, own / apart) for own in listed]))
    for name, own in zip(names, np.hstack(classes), strict=True):
        if (own == KEY).sum() < 4 or not {FAR, NEAR} <= set(own):
            raise Refused(
                f"The key pose {name!r} has too few frames in which the model finds the swimmer.",
                "List it in at least three cycles in a row, and check its spelling and the model.",
            )
    return np.concatenate(poses), np.hstack(classes)


def _classes(frames: Array, listed: Array) -> Array:
    """Where two listed frames lie unusually far apart, one between them was left out."""
    if not len(listed):
        return np.full(len(frames), UNKNOWN)
    gaps = np.diff(listed)
    usual = float(np.percentile(gaps, 25)) if len(gaps) else 30.0
    around = np.concatenate([[-np.inf], listed, [np.inf]])
    after = np.searchsorted(around, frames)
    distance = np.minimum(around[after] - frames, frames - around[after - 1])
    limits = np.array([1.5, 2.5, max(4.5, CLOSE * usual), 0.8 * usual])
    return np.select(list(distance <= limits[:, None]), [KEY, UNKNOWN, NEAR, FAR], UNKNOWN)


def _trained(
    poses: Tensor, classes: Tensor, opposite: list[int], steps: int
) -> tuple[Array, Array, Array, Array]:
    count, inputs = len(classes), poses[0].numel()
    mean, spread = poses.flatten(1).mean(0), poses.flatten(1).std(0) + 0.05
    first = torch.randn(count, inputs, UNITS) / inputs**0.5
    second = torch.randn(count, UNITS, 1) / UNITS
    first_bias, second_bias = torch.zeros(count, 1, UNITS), torch.zeros(count, 1, 1)
    weights = [x.requires_grad_() for x in (first, first_bias, second, second_bias)]
    optimiser = torch.optim.AdamW(weights, weight_decay=0.05, fused=True)
    truth = (torch.arange(POSITIVES + NEGATIVES) < POSITIVES).float().expand(count, -1)
    for step, rows in enumerate(_draws(classes, steps)):
        optimiser.param_groups[0]["lr"] = 0.01 * min(1, (step + 1) / 20) * (1 - step / steps)
        given = (_varied(poses[rows], opposite).flatten(2) - mean) / spread
        logits = second_bias.baddbmm(first_bias.baddbmm(given, first).relu_(), second)[..., 0]
        optimiser.zero_grad()
        loss = functional.binary_cross_entropy_with_logits(logits, truth)
        listening = first.view(count, inputs // 2, -1).norm(dim=2).sum() / count
        torch.autograd.backward(loss + SPARSITY * listening)
        optimiser.step()
    hidden = first.detach().mT / spread
    bias = first_bias.detach()[:, 0] - hidden @ mean
    output, output_bias = second.detach()[..., 0], second_bias.detach().flatten()
    return hidden.numpy(), bias.numpy(), output.numpy(), output_bias.numpy()


def _draws(classes: Tensor, steps: int) -> Tensor:
    """Rows [steps, K, POSITIVES + NEGATIVES]."""

    def drawn(wanted: Tensor, count: int) -> Tensor:
        rows = wanted.nonzero()[:, 0]
        return rows[torch.randint(len(rows), (steps, count))]

    near = round(CLOSE_SHARE * NEGATIVES)
    counts = {KEY: POSITIVES, NEAR: near, FAR: NEGATIVES - near}
    each = [torch.hstack([drawn(own == c, n) for c, n in counts.items()]) for own in classes]
    return torch.stack(each, 1)


def _varied(poses: Tensor, opposite: list[int]) -> Tensor:
    """Other builds and water lines, and the pose network's slips, for [K, B, J, 2]."""
    count, joints = poses.shape[1:3]
    poses = torch.where(torch.rand(count, joints, 1) < SWAPS, poses[:, :, opposite], poses)
    shift = SHIFT * torch.randn(count, 1, 2) + NOISE * torch.randn(count, joints, 2)
    return poses * (1 + STRETCH * torch.randn(count, 1, 2)) + shift
