"""Decision forests over all the values of one map or several."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from posefab.compile.fixed import Format, nearest, signed_bits
from posefab.compile.forest import MAX_DEPTH, depth_of, forest
from posefab.compile.graph import Hint, Op, Precision, Shape, Unsupported
from posefab.compile.lazy import Tensor, torch
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.ops.views import one_sample
from posefab.compile.widths import WIDEST
from posefab.runtime.stream import Array

MAX_LIFT = 12  # so that a difference of two lifted features fits 32 bits


@dataclass(frozen=True, eq=False)
class Forest(Op):
    """Output pixel (f, t) is the leaf that tree t of forest f reaches; see `compile.forest`.

    The features are the input maps one after another, each in the order of its stream, and each
    times `2**lifts[map]`.
    """

    pairs: Array  # [forests, trees, splits, 2]
    thresholds: Array  # [forests, trees, splits]
    leaves: Array  # [forests, trees, splits + 1, values]
    lifts: tuple[int, ...]

    @property
    def depth(self) -> int:
        return depth_of(self.leaves.shape[2])

    def shape(self, *inputs: Shape) -> Shape:
        features = sum(map(math.prod, inputs))
        if self.pairs.max() >= features:
            raise Unsupported(f"it reads feature {self.pairs.max()} of {features}")
        forests, trees, _, values = self.leaves.shape
        return Shape(forests, trees, values)

    def evaluate(self, *inputs: Tensor) -> Tensor:
        rows = (x.permute(0, 2, 3, 1).flatten(1) for x in inputs)
        features = torch.cat([x * 2.0**lift for x, lift in zip(rows, self.lifts, strict=True)], 1)
        if any(self.lifts):  # a difference may then need more than float32's 24 bits
            features = features.double()
        pairs = torch.tensor(self.pairs, device=features.device)
        return forest(features, pairs, *map(features.new_tensor, (self.thresholds, self.leaves)))

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        exponent, result = min(source.exponent for source in precision.inputs), precision.output
        lifts = tuple(source.exponent - exponent for source in precision.inputs)
        if max(lifts) > MAX_LIFT:
            raise Unsupported(
                f"the scales of its inputs differ by more than 2^{MAX_LIFT}",
                "Bring them to like ranges before you fit it.",
            )
        reach = 2 * max(s.magnitude << n for s, n in zip(precision.inputs, lifts, strict=True))
        thresholds = np.floor(np.ldexp(self.thresholds, -exponent)).clip(-reach - 1, reach)
        leaves = nearest(self.leaves / result.step).clip(result.lowest, result.highest)
        return replace(self, thresholds=nearest(thresholds), leaves=leaves, lifts=lifts), result

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return bool(self.leaves.min() >= 0)


@reads("Forest", domain="posefab")
def _read_forest(node: OnnxNode) -> Map:
    """A vector, or flattened maps joined end to end. Depth up to 16."""
    features = node.vector(0)
    if (features.gains != 1).any() or features.offsets.any():
        raise Unsupported(
            f"{features.maker} has scaled its flattened input", "Scale it before flattening."
        )
    pairs, thresholds, leaves = node.constant(1), node.weights(2), node.weights(3)
    _check_trees(node.attribute("depth", 0), pairs, thresholds, leaves, len(features.gains))
    maps = [Map(part.node, part.shape) for part in features.parts]
    op = Forest(_stream_order(node, features.parts)[pairs], thresholds, leaves, (0,) * len(maps))
    return node.emit(op, *maps, layout="CHW", hint=Hint(_holding(leaves), fine=True))


def _check_trees(depth: int, pairs: Array, thresholds: Array, leaves: Array, size: int) -> None:
    if not 1 <= depth <= MAX_DEPTH:
        raise Unsupported(f"depth={depth} is not supported", f"Use 1 to {MAX_DEPTH}.")
    trees, count = leaves.shape[:2], 2**depth
    wanted = (*trees, count - 1, 2), (*trees, count - 1), (*trees, count)
    if (pairs.shape, thresholds.shape, leaves.shape[:-1]) != wanted or not leaves.size:
        raise Unsupported("its pairs, thresholds, leaves and depth do not agree")
    if pairs.dtype.kind != "i" or pairs.min() < 0 or pairs.max() >= size:
        raise Unsupported(f"its pairs are not all numbers of its {size} features")


def _stream_order(node: OnnxNode, parts: Sequence[Map]) -> Array:
    """Where each feature, as ONNX numbers them, lies on the maps' streams."""
    found, start = [], 0
    for part in parts:
        size = math.prod(part.shape)
        places = (start + np.arange(size)).reshape(part.shape).transpose(2, 0, 1).ravel()
        if part.places is not None:
            taken = one_sample(node.batch, part.shape, part.places)
            if taken is None or taken.min() < 0:
                raise Unsupported(f"{part.maker} has padded its input or mixed its samples")
            places = places[taken]
        found.append(places)
        start += size
    return np.concatenate(found)


def _holding(leaves: Array) -> Format:
    """The narrowest format that holds every leaf exactly, or else the widest."""
    signed, top = bool(leaves.min() < 0), math.frexp(np.abs(leaves).max())[1]
    finest = top + signed - WIDEST
    exact = (e for e in range(top, finest, -1) if not (np.ldexp(leaves, -e) % 1).any())
    exponent = next(exact, finest)
    steps = nearest(np.ldexp(leaves, -exponent))
    bits = signed_bits(int(steps.min()), int(steps.max())) - (not signed)
    return Format(min(max(bits, 2), WIDEST), signed, exponent)
