"""`posefab eval` for label-grid: how far its knees and feet are from the labels."""

from __future__ import annotations

from dataclasses import dataclass

from posefab.compile.graph import Graph
from posefab.compile.reference import Reference
from posefab.errors import Refused
from posefab.flow.summaries import table
from posefab.model_zoo.datasets import Dataset
from posefab.model_zoo.label_grid.leg_errors import Leaves, LegErrors, leg_errors
from posefab.model_zoo.label_grid.players import players_of
from posefab.runtime.label_grid import FILL, LEVELS, pyramid


@dataclass(frozen=True)
class LegEvaluation:
    """In window pixels, measured with the integer model. The float one gives the same leaves."""

    error: float
    everybody: LegErrors
    upright: LegErrors  # those who stand, walk or run, as in training
    data: str
    evidence: str = "measured"

    def __str__(self) -> str:
        rows = [("Mean error, window pixels", "everybody", "upright")]
        ours, theirs = ({"all": e.mean} | e.figures for e in (self.everybody, self.upright))
        rows += [(name, f"{ours[name]:.2f}", f"{theirs[name]:.2f}") for name in ours]
        return (
            f"{table(rows, right=(1, 2))}\nMeasured in integers on {self.everybody.people:,} "
            f"people of {self.data}, {self.upright.people:,} of them upright, with the true "
            f"pelvis and {FILL} of the window from head to ankle."
        )


def finds_legs(graph: Graph) -> bool:
    shapes = {end.name: graph[end.node].shape for end in graph.inputs}
    takes = all(shapes.get(name) == (*size[::-1], 1) for name, size in LEVELS.items())
    return takes and any(end.name == "leaves" for end in graph.outputs)


def evaluate_legs(graph: Graph, dataset: Dataset, device: str = "cpu") -> LegEvaluation:
    players, predict = players_of(dataset), leaves_of(graph, device)
    upright = [player for player in players if player.is_upright]
    if not upright:
        raise Refused(
            f"Nobody in {dataset.source} is upright, with torso and legs labelled.",
            "label-grid is for people who stand, walk or run: use another data set.",
        )
    everybody = leg_errors(predict, players)
    return LegEvaluation(
        everybody.mean, everybody, leg_errors(predict, upright), str(dataset.source)
    )


def leaves_of(graph: Graph, device: str = "cpu") -> Leaves:
    """The pose pass of an integer graph, with the host's pyramid before it."""
    reference = Reference(graph, device)
    step = next(graph[end.node].numbers.step for end in graph.outputs if end.name == "leaves")
    return lambda windows: reference.run_pass(pyramid(windows))["leaves"] * step
