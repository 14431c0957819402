"""A whole pose tree: the 1x1 heads, every edge, the choice of roots and backtracking."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from posefab.compile.fixed import FLOAT32_EXACT, Format, nearest, signed_bits
from posefab.compile.graph import Op, Precision, Shape, Unsupported
from posefab.compile.lazy import Tensor, torch
from posefab.compile.maxsum import Skeleton, best_poses, is_table, step_costs
from posefab.compile.onnx_node import Map, OnnxNode, reads
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.conv import Conv, scale
from posefab.compile.ops.max_conv import read_costs
from posefab.errors import Refused
from posefab.runtime.stream import Array

# With terms this wide, a 14-joint tree's scores fit the 18 bits of a block RAM.
TERM_BITS = 11
MAX_CANDIDATES = 64
CELL_STEPS = 16  # a refined joint's coordinates count in these parts of a cell
MAX_REFINED_SIDE = 1024  # so that they fit the narrowest score
_LEAST_REFINING_BITS = 7  # for shifts of up to four cells


@dataclass(frozen=True, eq=False)
class Tree(Op):
    """From features to the best `candidates` poses, as rows of (score, x, y, x, y, ...).

    `heads` gives every weighted term of the energy: first an appearance term for each joint, then
    the pairwise terms by edge, side (child, parent) and type. In integers each term is rounded
    once to `terms`. Scores have `score_bits`, which no sum can exceed, and their most negative
    value stands for minus infinity.

    Any further rows of `heads` are shifts, dx and dy of each joint, which refine the result. In
    integers they are rounded once, to `CELL_STEPS` a cell, and saturate at the width of `terms`.
    Where the tree is given finished maps, `heads` is only a gain for each.
    """

    heads: Conv
    skeleton: Skeleton
    cost_x: Array  # [edges, types, 2 * radius + 1]; for tables, such a row for each dy
    cost_y: Array
    candidates: int
    terms: Format | None = None
    score_bits: int = 0

    rounds: ClassVar[bool] = False
    has_weights: ClassVar[bool] = True

    @property
    def joints(self) -> int:
        return len(self.skeleton.parents)

    @property
    def edges(self) -> int:
        return self.joints - 1

    @property
    def types(self) -> int:
        return int(self.cost_x.shape[1])

    @property
    def tables(self) -> bool:
        return is_table(self.cost_x, self.cost_y)

    @property
    def kernels(self) -> Array:
        """A row for each type of each edge: its table by rows, or its costs of dx, then of dy."""
        x, y = self.cost_x, self.cost_y
        costs = step_costs(x, y) if self.tables else np.concatenate([x, y], axis=2)
        return costs.reshape(self.edges * self.types, -1)

    @property
    def selects(self) -> bool:
        """Whether each term comes from the one channel that has its row's number."""
        return self.heads.is_scale

    @property
    def energy_rows(self) -> int:
        """How many rows of the heads are terms of the energy. The shifts follow."""
        return self.joints + 2 * self.edges * self.types

    @property
    def shift_rows(self) -> range:
        return range(self.energy_rows, self.heads.outputs)

    @property
    def refines(self) -> bool:
        return bool(self.shift_rows)

    @property
    def cell_steps(self) -> int:
        """The value of a coordinate of one cell."""
        return CELL_STEPS if self.refines and self.terms is not None else 1

    @property
    def term_format(self) -> Format:
        if self.terms is None:
            raise ValueError("this tree has not been quantised")
        return self.terms

    def shape(self, *inputs: Shape) -> Shape:
        self.heads.shape(*inputs)
        if self.refines and max(inputs[0][:2]) > MAX_REFINED_SIDE:
            raise Unsupported(
                f"it has shifts, and its maps are {inputs[0]}",
                f"Use at most {MAX_REFINED_SIDE} cells a side.",
            )
        return Shape(self.candidates, 1 + 2 * self.joints, 1)

    def evaluate(self, *inputs: Tensor) -> Tensor:
        terms = self.heads.evaluate(*inputs)
        if self.terms is not None:
            terms = self.terms.round_(terms).float()
        appearance, pairwise, shifts = terms.tensor_split([self.joints, self.energy_rows], 1)
        pairwise = torch.unflatten(pairwise, 1, (self.edges, 2, self.types))
        costs = terms.new_tensor(self.cost_x), terms.new_tensor(self.cost_y)
        moves = shifts / self.cell_steps if self.refines else None
        poses = best_poses(appearance, pairwise, *costs, self.skeleton, self.candidates, moves)
        if self.terms is not None:
            poses[..., 0].clamp_(min=-(1 << (self.score_bits - 1)))
            poses[..., 1:] *= self.cell_steps
        return poses.unsqueeze(1)

    def calibrated_values(self, result: Tensor, *inputs: Tensor) -> Tensor:
        return self.heads.evaluate(*inputs)[:, : self.energy_rows]

    def quantised(self, precision: Precision) -> tuple[Op, Format]:
        heads, terms = self._on_one_scale(precision.output).quantised(precision)
        cost_x, cost_y = (nearest(cost / terms.step) for cost in (self.cost_x, self.cost_y))
        dearest = (np.abs(cost).reshape(self.edges, -1).max(axis=1) for cost in (cost_x, cost_y))
        costs = int(np.sum(list(dearest)))
        bound = (self.joints + 2 * self.edges) * terms.magnitude + costs
        if bound >= FLOAT32_EXACT:
            raise Unsupported(
                "its deformation costs are too large beside its appearance terms",
                "Use a smaller radius or flatter kernels.",
            )
        bits = max(16, signed_bits(-bound - 1, bound))
        tree = replace(
            self, heads=heads, cost_x=cost_x, cost_y=cost_y, terms=terms, score_bits=bits
        )
        return tree, Format(bits, signed=True, exponent=terms.exponent)

    def _on_one_scale(self, terms: Format) -> Conv:
        """The heads, with the shifts scaled so that a step of `terms` is a part of a cell."""
        if self.refines and terms.bits < _LEAST_REFINING_BITS:
            raise Unsupported(
                f"its shifts do not fit terms of {terms.bits} bits",
                f"Give it activations of at least {_LEAST_REFINING_BITS} bits.",
            )
        gains = np.ones(self.heads.outputs)
        gains[self.energy_rows :] = CELL_STEPS * terms.step
        weights = self.heads.weights * gains.reshape(-1, 1, 1, 1)
        return replace(self.heads, weights=weights, bias=self.heads.bias * gains)

    def never_negative(self, inputs: Sequence[bool]) -> bool:
        return False


@reads("PoseTree", domain="posefab")
def _read_tree(node: OnnxNode) -> Map:
    """Any tree, either pairing, parabolas or tables, optional shifts, and up to 64 candidates."""
    appearance, pairwise = node.image(0), node.image(1)
    joints, candidates = appearance.shape.channels, node.attribute("candidates", 0)
    if joints < 2 or not 1 <= candidates <= MAX_CANDIDATES:
        raise Unsupported(
            f"it has {joints} joints and candidates={candidates}",
            f"Use at least 2 joints and 1 to {MAX_CANDIDATES} candidates.",
        )
    types = pairwise.shape.channels // (2 * (joints - 1))
    cost_x, cost_y = read_costs(node, 4, (joints - 1, types))
    gains = np.concatenate([node.weights(2), node.weights(3).reshape(-1).repeat(types)])
    maps = node.emit(Concat(), appearance, pairwise, suffix=".maps")
    if node.has(5):
        shifts = node.image(5)
        if shifts.shape.channels != 2 * joints:
            raise Unsupported(f"it has {joints} joints but {shifts.shape.channels} maps of shifts")
        maps = node.emit(Concat(), maps, shifts, suffix=".shifts")
        gains = np.append(gains, np.ones(2 * joints))
    heads = scale(gains, np.zeros_like(gains))
    tree = Tree(heads, _skeleton(node, joints, types), cost_x, cost_y, candidates)
    return node.emit(tree, maps, layout="poses")


def _skeleton(node: OnnxNode, joints: int, types: int) -> Skeleton:
    parents, flat = node.attribute("parents", ()), node.attribute("offsets", ())
    if len(parents) != joints or len(flat) != (joints - 1) * types * 2:
        raise Unsupported("its parents and offsets do not match its maps")
    edges = np.array(flat, int).reshape(joints - 1, types, 2).tolist()
    offsets = tuple(tuple((dx, dy) for dx, dy in edge) for edge in edges)
    radius, pairing = node.attribute("radius", 0), node.require("pairing", "tied", "cartesian")
    try:
        return Skeleton(parents, offsets, radius, pairing)
    except Refused as error:
        raise Unsupported(error.cause.rstrip("."), error.remedy) from None


@reads("PartToPart", domain="posefab")
def _refuse_part_to_part(node: OnnxNode) -> Map:
    raise Unsupported(
        "a message on its own holds minus infinity, which only a whole tree can carry",
        "Join the edges with PoseTree.",
    )
