"""Pick one option from each group so that the sum fits a budget: an integer program for HiGHS."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import LinearConstraint, milp
from scipy.sparse import csr_array

from posefab.boards.board import Resources
from posefab.runtime.stream import Array

# A limit on nodes and not on time, so that the same input gives the same plan on any machine.
_NODES = 60


@dataclass(frozen=True, eq=False)
class Group:
    """Alternatives: a row of `usage` for each, and a penalty beside its share of the board."""

    usage: Array
    penalties: Array


def vector(resources: Resources) -> tuple[int, ...]:
    return tuple(vars(resources).values())


def undominated(usage: Array, penalties: Array) -> Array:
    """The rows that no other row matches or beats in every respect."""
    rows = np.column_stack([usage, penalties])
    _, distinct = np.unique(rows, axis=0, return_index=True)
    covers = (rows[distinct, None] <= rows[None, distinct]).all(axis=2)
    return np.asarray(np.sort(distinct[covers.sum(axis=0) == 1]))


def may_fit(groups: Sequence[Group], budget: Array) -> bool:
    """Whether the budget suffices when options may be mixed: quick, and never wrongly False."""
    if (sum(group.usage.min(axis=0) for group in groups) > budget).any():
        return False
    usage = np.concatenate([group.usage for group in groups])
    within = LinearConstraint(usage.T, -np.inf, budget)
    return _solve(groups, np.zeros(len(usage)), within, gap=None) is not None


def cheapest(groups: Sequence[Group], budget: Array, prices: Array, gap: float) -> list[int] | None:
    """An option of each group, within `gap` of the least cost, or None if nothing fits."""
    usage = np.concatenate([group.usage for group in groups])
    costs = usage @ prices + np.concatenate([group.penalties for group in groups])
    within = LinearConstraint(usage.T, -np.inf, budget)
    chosen = _solve(groups, costs, within, gap)
    # The solver's tolerance lets a sum pass that is a hair too large.
    return chosen if chosen is not None and (total(groups, chosen) <= budget).all() else None


def least_over(groups: Sequence[Group], budget: Array, prices: Array) -> list[int]:
    """The options that exceed the budget by least, to explain why nothing fits."""
    usage = np.concatenate([group.usage for group in groups])
    over = LinearConstraint(np.hstack([usage.T, -np.eye(len(budget))]), -np.inf, budget)
    costs = np.concatenate([usage @ prices / 100, prices])
    chosen = _solve(groups, costs, over, gap=0.01)
    return chosen or [int((group.usage @ prices).argmin()) for group in groups]


def total(groups: Sequence[Group], chosen: Sequence[int]) -> Array:
    return np.asarray(sum(group.usage[i] for group, i in zip(groups, chosen, strict=True)))


def _solve(
    groups: Sequence[Group], costs: Array, limits: LinearConstraint, gap: float | None
) -> list[int] | None:
    """One binary for each option, then any continuous variables. With no gap, all are that."""
    sizes = [len(group.usage) for group in groups]
    count, owner = sum(sizes), np.repeat(np.arange(len(groups)), sizes)
    one_each = csr_array((np.ones(count), (owner, np.arange(count))), (len(groups), len(costs)))
    result = milp(
        costs,
        integrality=np.arange(len(costs)) < (0 if gap is None else count),
        constraints=[LinearConstraint(one_each, 1, 1), limits],
        options={"mip_rel_gap": gap, "node_limit": _NODES},
    )
    if result.x is None:
        return None
    return [int(part.argmax()) for part in np.split(result.x[:count], np.cumsum(sizes)[:-1])]
