"""How often the cycle counter is right, silent or wrong, on made-up joint tracks.

python -m posefab.bench.rhythms [--seeds 40]
"""

from __future__ import annotations

import argparse
from collections import Counter

from posefab.bench import athletes
from posefab.flow.summaries import table
from posefab.runtime.kinematics.cycles import find_rhythm

FRAME_RATES = (15, 25, 30, 50, 24)
CYCLES = (4.5, 8, 20)
SECONDS = (4, 10, 30)
OUTCOMES = ("right", "null", "wrong")


def outcome(found: float | None, truth: float | None) -> str:
    """A rate is right within 5%."""
    if found is None:
        return "null"
    return "right" if truth and abs(found / truth - 1) <= 0.05 else "wrong"


def trial(name: str, seed: int) -> tuple[float | None, float | None]:
    """The rate that is found, and the true one."""
    fps, truth = FRAME_RATES[seed % 5], None
    if name in athletes.MOVES:
        joints, truth = athletes.cyclic(name, seed, CYCLES[seed % 3], fps)
    else:
        joints = athletes.fidgeting(seed, SECONDS[seed % 3], fps)
    return find_rhythm(athletes.as_detected(joints, seed, fps)).per_minute, truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40, help="tracks of each movement")
    parser.add_argument("--first", type=int, default=2_000_000, help="the first seed")
    options = parser.parse_args()
    rows: list[tuple[object, ...]] = [("movement (synthetic)", *OUTCOMES)]
    for name, times in {**dict.fromkeys(athletes.MOVES, 1), "no cycle": 5}.items():
        seeds = range(options.first, options.first + times * options.seeds)
        counts = Counter(outcome(*trial(name, seed)) for seed in seeds)
        rows.append((name, *(counts[kind] for kind in OUTCOMES)))
    print(table(rows, right=(1, 2, 3)))


if __name__ == "__main__":
    main()
