"""A benchmark's figure, with its label and its target."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from posefab.flow.summaries import table


class Figure(NamedTuple):
    name: str
    value: float
    evidence: str
    least: float = -np.inf
    most: float = np.inf

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    @property
    def row(self) -> tuple[str, ...]:
        limits = (("at least", self.least), ("at most", self.most))
        target = ", ".join(f"{side} {n:,.7g}" for side, n in limits if np.isfinite(n))
        verdict = ("met" if self.met else "MISSED") if target else ""
        return self.name, f"{round(self.value, 2):,.9g}", self.evidence, target, verdict


def report(title: str, figures: Iterable[Figure]) -> bool:
    """Prints them as a table, and returns whether every target is met."""
    found = list(figures)
    print(f"{title}\n{table([figure.row for figure in found], right=[1])}\n", flush=True)
    return all(figure.met for figure in found)
