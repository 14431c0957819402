"""What became of each player over a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posefab.runtime.tracker.gait import Pedometer
from posefab.runtime.tracker.players import Player


@dataclass(frozen=True)
class PlayerSummary:
    """`seen` and `hidden` count frames, and `lost_at` is the first frame without the player.

    `steps` and `cadence` (steps a minute) cover the `stepping` frames in which the legs kept a
    rhythm, and are None if there were none.
    """

    id: int
    seen: int
    hidden: int
    lost_at: int | None
    stepping: int
    steps: int | None
    cadence: float | None


class Tally:
    def __init__(self, players: int) -> None:
        self._pedometers = [Pedometer() for _ in range(players)]
        self._states: Counter[tuple[int, str]] = Counter()
        self._lost_at: dict[int, int] = {}

    def add(self, frame: int, time: float, players: Sequence[Player]) -> None:
        for player in players:
            self._states[player.id, player.state] += 1
            if player.state == "tracked":
                legs = np.array(list(player.joints.values())) / player.height
                self._pedometers[player.id].add(time, legs)
        for missing in set(range(len(self._pedometers))) - {player.id for player in players}:
            self._lost_at.setdefault(missing, frame)

    def summaries(self, timed: bool = True) -> list[PlayerSummary]:
        """Unless `timed`, the times were only a guess, and give no cadence."""
        found = []
        for number, gait in enumerate(pedometer.gait() for pedometer in self._pedometers):
            frames = self._states[number, "tracked"], self._states[number, "hidden"]
            steps = round(gait.steps) if gait else None
            cadence = round(gait.cadence, 1) if gait and timed else None
            lost_at, stepping = self._lost_at.get(number), gait.frames if gait else 0
            found.append(PlayerSummary(number, *frames, lost_at, stepping, steps, cadence))
        return found
