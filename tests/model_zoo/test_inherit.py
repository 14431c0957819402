"""A new skeleton takes over what a trained network knows, whatever its joints are called."""

import numpy as np
import torch

from posefab.compile.maxsum import Skeleton
from posefab.model_zoo.batches import Batch
from posefab.model_zoo.inherit import inherit, matching_joints
from posefab.model_zoo.models import load_model
from posefab.model_zoo.pose_edge import STRIDE, PoseEdge
from posefab.model_zoo.swimmers import still


def test_heads_follow_the_labels_and_a_limb_may_point_the_other_way():
    start = load_model("swimmer")
    pictures, joints = map(np.array, zip(*map(still, range(24)), strict=True))
    wrist, elbow = joints[:, 11], joints[:, 10]
    labels = np.stack([wrist, elbow, np.full_like(wrist, 2)], 1)  # the third is in a corner
    sample = Batch(torch.tensor(pictures), torch.tensor((labels + 0.5) / STRIDE - 0.5).float())
    assert matching_joints(start, sample) == {0: 11, 1: 10}

    edge = start.tree.skeleton.children.index(11)
    theirs = start.tree.skeleton.offsets[edge]
    reversed_ = tuple((-dx, -dy) for dx, dy in theirs[::-1])
    model = PoseEdge(Skeleton((-1, 0, 1), (reversed_, reversed_), 3), ("a", "b", "c"))
    inherit(model, start, sample)
    pixels = sample.pixels
    (appearance, pairwise, shifts), trained = model.maps(pixels[:1]), start.maps(pixels[:1])
    torch.testing.assert_close(appearance[:, :2], trained[0][:, [11, 10]])
    torch.testing.assert_close(shifts[:, :4], trained[2][:, [22, 23, 20, 21]])
    rows = 2 * len(theirs)
    torch.testing.assert_close(pairwise[:, :rows].flip(1), trained[1].split(rows, 1)[edge])
