"""Small networks with HOG and forests, for both back ends."""

import numpy as np
import torch
from torch import nn

from posefab.compile.calibrate import calibrate
from posefab.compile.lower import lower
from posefab.compile.onnx_import import import_onnx
from posefab.compile.ops.forest import Forest as ForestOp
from posefab.compile.quantise import quantise
from posefab.compile.widths import Widths
from posefab.model_zoo.export import export
from posefab.model_zoo.hog_layers import Forest, Hog


class Mixed(nn.Module):
    """HOG at two sizes, one of them not whole cells, then a convolution and a forest."""

    def __init__(self, height, width):
        super().__init__()
        self.hog, self.conv = Hog(), nn.Conv2d(32, 3, 1)
        blocks = (height // 8 - 1) * (width // 8 - 1)
        self.forest = Forest(32 + 35 * blocks, trees=9, depth=5, values=2, forests=2)
        self.forest.thresholds.normal_(0, 0.05)

    def forward(self, x):
        large, small = self.hog(x), self.hog(x[:, :, 1:17, :16])
        maps = large, self.conv(large), small
        return self.forest(torch.cat([part.flatten(1) for part in maps], dim=1))


def mixed(seed):
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    height, width = rng.integers(24, 50, 2).tolist()
    real = lower(import_onnx(export(Mixed(height, width).eval(), (1, 1, height, width))), None)
    pixels = rng.integers(0, 256, (2, height, width, 1)).astype("float32")
    return quantise(real, calibrate(real, [[pixels]]), Widths())


def random_forest(sketch, sources, forests, trees, depth, values):
    rng, splits = sketch.rng, (forests, trees, 2**depth - 1)
    features = sum(int(np.prod(sketch.shape(source))) for source in sources)
    pairs, leaves = rng.integers(features, size=(*splits, 2)), (forests, trees, 2**depth, values)
    thresholds = rng.normal(size=splits) * rng.integers(2, size=splits)  # zeros meet the ties
    op = ForestOp(pairs, thresholds, rng.normal(size=leaves), (0,) * len(sources))
    return sketch.add(op, *sources)
