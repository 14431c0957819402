"""Training on a GPU, and as much of its path as a CPU can check."""

import functools

import needs
import pytest
import torch
from commands import posefab
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from posefab.flow.train import train
from posefab.model_zoo import phases
from posefab.model_zoo.alexnet.network import PatchClassifier
from posefab.model_zoo.alexnet.patches import Classifying
from posefab.model_zoo.batches import Batches
from posefab.model_zoo.datasets import read_dataset
from posefab.model_zoo.feed import in_parallel, moved
from posefab.model_zoo.gradients import Gradients, Replayed
from posefab.model_zoo.limb_types import fit_skeleton
from posefab.model_zoo.pose_edge import PoseEdge

KINDS = ["pose-edge", "pose-alexnet"]


@pytest.fixture(scope="module")
def batches(coco_file):
    dataset = read_dataset(coco_file)
    return Batches(dataset.body, [dataset.people], [], 0)


def descent(kind, batches, device):
    """The first phase's gradients for a seeded network, and its batch for a step."""
    torch.manual_seed(0)
    skeleton = fit_skeleton(batches)
    if kind == "pose-edge":
        model, phase = PoseEdge(skeleton, batches.body.joints), phases.FromScratch("", 9, 1, False)
    else:
        model, phase = PatchClassifier(skeleton, 0.05), Classifying(skeleton, 9, False)
    optimiser = phase.begin(model.to(device, memory_format=torch.channels_last), None)
    gradients = Gradients(functools.partial(phase.loss, model), optimiser.parameters)
    return gradients, lambda step: moved(phase.draw(batches, 0, step, 4), device)


class OnlyOnDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        tensors = [t for t in tree_leaves((arguments, options)) if isinstance(t, torch.Tensor)]
        assert not any(t.is_cpu and t.dim() for t in tensors), f"{operation} takes the host's data"
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("kind", KINDS)
def test_a_replayed_loss_neither_reads_nor_sends_anything(kind, batches, monkeypatch):
    """A tensor on the meta device has no values to read."""
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: autocast("cpu", enabled=False))
    gradients, draw = descent(kind, batches, "meta")
    batch = draw(0)
    with OnlyOnDevice():
        loss, slopes = gradients(batch)
        with pytest.raises(AssertionError, match="the host's data"):
            slopes[0][torch.tensor([0, 1])]
    assert loss.is_meta and slopes[0].shape == gradients.parameters[0].shape


def test_workers_draw_the_same_batches_in_the_same_order(batches):
    draw = functools.partial(batches.draw, size=3, slim=True)
    batches.decode()
    for step, batch in zip(range(5, 12), in_parallel(draw, range(5, 12), False), strict=True):
        torch.testing.assert_close(batch, draw(step), rtol=0, atol=0)


def test_without_a_gpu_it_is_refused(coco_file, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    done = posefab(
        "train", coco_file, "--device", "cuda", "-o", tmp_path / "a.safetensors", status=2
    )
    assert "no CUDA device" in done.err and not list(tmp_path.iterdir())


def test_a_full_gpu_is_reported_with_a_remedy(coco_file, tmp_path, monkeypatch):
    def fill(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Gradients, "__call__", fill)
    options = "--start", "pose-edge", "--steps", 2, "-o", tmp_path / "a.safetensors"
    assert "lower --batch" in posefab("train", coco_file, *options, status=2).err


@pytest.mark.parametrize("kind", KINDS)
def test_a_replay_gives_each_batch_its_own_gradients(kind, batches):
    needs.gpu()
    gradients, draw = descent(kind, batches, "cuda")
    replayed = Replayed(gradients)
    for batch in map(draw, range(8)):
        got, wanted = replayed(batch), gradients(batch)
        torch.testing.assert_close(got.loss, wanted.loss, rtol=1e-3, atol=0)
        ours, plain = (
            torch.cat([g.flatten() for g in slope.gradients if g is not None])
            for slope in (got, wanted)
        )
        assert (ours - plain).norm() < 0.1 * plain.norm()


def test_the_shipped_backbone_learns_new_joints_on_a_gpu(coco_file, tmp_path):
    needs.gpu()
    path = tmp_path / "tuned.safetensors"
    assert train(path, coco_file, start="pose-edge", steps=120, device="cuda").validation.pck >= 60
    tables = train(
        tmp_path / "t.safetensors", coco_file, start=path, tables=True, steps=3, device="cuda"
    )
    assert tables.validation.pck >= 60
