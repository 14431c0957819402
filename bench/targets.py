"""A benchmark's figure, with its label and its target."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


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
