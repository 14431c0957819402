"""The stroke report: one page, with its plots in SVG and its pictures inside."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from posefab.flow.report import PAGES
from posefab.flow.stroke_pictures import Album, close_up
from posefab.runtime.drawing import LEFT, RIGHT, side_colour
from posefab.runtime.joints import ARMS, LEGS, among, pairs
from posefab.runtime.kinematics.figures import Cycle, Figures
from posefab.runtime.kinematics.follower import Network
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.stream import Array

if TYPE_CHECKING:
    from posefab.flow.stroke_files import Strokes

WIDTH, HEIGHT = 1000, 150  # of a plot's inside
TRACK_SECONDS = 12.0
PLAIN_PICTURES = 4  # where there are no key poses
COLOURS = {LEFT: "#e07b00", RIGHT: "#1d9bd1"}


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Array, least: float) -> Axis:
        middle, half = (values.min() + values.max()) / 2, max(0.6 * np.ptp(values), least / 2)
        return cls(float(middle - half), float(middle + half))

    def share(self, values: Array | float) -> Array:
        return np.asarray((np.asarray(values) - self.low) / (self.high - self.low))

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Round numbers, each with its share of the way along."""
        least = (self.high - self.low) / most
        unit = 10 ** math.floor(math.log10(least))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(float(self.share(value)), f"{value:g}") for value in values]


@dataclass(frozen=True)
class Plot:
    """`dots` are SVG paths by colour, and `marks` the times of upright lines."""

    title: str
    x: Axis
    y: Axis
    dots: dict[str, str]
    is_joined: bool
    marks: tuple[float, ...] = ()


@dataclass(frozen=True)
class Picture:
    title: str
    frame: int
    seconds: float
    address: str


def page(
    result: Strokes,
    figures: Sequence[tuple[str, str, str]],
    motion: Motion,
    network: Network,
    album: Album,
) -> str:
    return PAGES.get_template("strokes.html").render(
        result=result,
        figures=figures,
        rates=_rates(result.cycles),
        tracks=_tracks(result, motion),
        pictures=_pictures(result, motion, network, album),
        width=WIDTH,
        height=HEIGHT,
    )


def _rates(cycles: Sequence[Cycle]) -> list[Plot]:
    titles = {
        "cycles_per_minute": "Stroke rate, cycles a minute",
        "kicks_per_minute": "Kick rate, kicks a minute",
        "stroke_length_m": "Stroke length, metres a cycle",
    }
    plots = []
    for name, title in titles.items():
        points = [(c.start_s + c.seconds / 2, getattr(c, name)) for c in cycles if getattr(c, name)]
        if points:
            times, values = np.array(points).T
            x = Axis(cycles[0].start_s, cycles[-1].start_s + cycles[-1].seconds)
            y = Axis.around(values, 0.1 * float(values.mean()))
            joined = np.append(False, np.diff(times) < 1.5 * max(c.seconds for c in cycles))
            plots.append(
                Plot(title, x, y, {"var(--bar)": _path(x, y, times, values, joined)}, True)
            )
    return plots


def _tracks(figures: Figures, motion: Motion) -> list[Plot]:
    """The raw joints, so that the reader can check the count by eye."""
    times = motion.times[motion.present]
    start = figures.cycles[0].start_s - 1 if figures.cycles else times[0] if len(times) else 0
    rows = motion.present & (motion.times >= start) & (motion.times <= start + TRACK_SECONDS)
    if rows.sum() < 2:
        return []
    times, heights = motion.times[rows], -motion.joints[rows, :, 1]
    x, plots = Axis(float(times[0]), float(times[-1])), []
    marks = tuple(cycle.start_s for cycle in figures.cycles if x.low <= cycle.start_s <= x.high)
    for joints in _liveliest(motion.names, heights):
        values = heights[:, joints] - np.median(heights[:, joints])
        y = Axis.around(np.percentile(values, (1, 99)), 10)
        names = [motion.names[joint] for joint in joints]
        dots = {
            COLOURS.get(side_colour(name), "var(--bar)"): _path(x, y, times, own)
            for name, own in zip(names, values.T, strict=True)
        }
        plots.append(Plot(f"Height of {' and '.join(names)}, pixels", x, y, dots, False, marks))
    return plots


def _liveliest(names: Sequence[str], heights: Array) -> list[list[int]]:
    """The left and right joint of the arms that move most, and those of the legs."""
    spread = heights.std(axis=0)
    limbs = ([p for p in pairs(names) if p[0] in among(names, part)] for part in (ARMS, LEGS))
    found = [list(max(own, key=lambda pair: spread[list(pair)].sum())) for own in limbs if own]
    return found or [[int(spread.argmax())]]


def _path(x: Axis, y: Axis, times: Array, values: Array, joined: Array | None = None) -> str:
    """Each point is a line of no length, which a round cap makes a dot."""
    xs, ys = WIDTH * x.share(times), HEIGHT * (1 - y.share(values).clip(0, 1))
    moves = np.where(np.zeros(len(xs), bool) if joined is None else joined, "L", "M")
    return "".join(f"{m}{a:.1f} {b:.1f}h0" for m, a, b in zip(moves, xs, ys, strict=True))


def _pictures(figures: Figures, motion: Motion, network: Network, album: Album) -> list[Picture]:
    wanted = _moments(figures, motion, album)
    rows = [int(np.abs(motion.times - seconds).argmin()) for _, seconds in wanted]
    frames = [int(motion.frames[row]) for row in rows]
    photos, around = album.photos(set(frames)), motion.joints[rows]
    return [
        Picture(title, frame, seconds, close_up(photos[frame], joints, around, network))
        for (title, seconds), frame, joints in zip(wanted, frames, around, strict=True)
        if frame in photos
    ]


def _moments(figures: Figures, motion: Motion, album: Album) -> list[tuple[str, float]]:
    """The key poses of the fullest cycle, or else even steps through a cycle or the video."""
    shown = motion.times[motion.present & (motion.frames >= album.first)]
    cycles = [cycle for cycle in figures.cycles if len(shown) and cycle.start_s >= shown[0]]
    if not cycles:
        return [("", float(time)) for time in shown[:: 1 + len(shown) // PLAIN_PICTURES]]
    cycle = max(cycles, key=lambda cycle: len(cycle.key_poses))
    steps = np.arange(PLAIN_PICTURES) / PLAIN_PICTURES
    plain = [(f"{step:.0%} of a cycle", cycle.start_s + step * cycle.seconds) for step in steps]
    return list(cycle.key_poses.items()) or plain
