"""Finding an athlete in a picture of any size and framing, and keeping them in view.

The network knows people of one size. The view changes seldom, so that it adds no rhythm.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from posefab.runtime.decoding import Pose
from posefab.runtime.kinematics.motion import body_length
from posefab.runtime.kinematics.views import Size, View
from posefab.runtime.stream import Array

SEARCH_ZOOMS = (0.6, 1.0, 1.5, 2.2, 3.2)  # times the view of the whole picture
FINE_ZOOMS = (1.0, 0.85, 1.18, 0.72, 1.39)
FULLEST = 0.82  # the share of a view's side that the joints may span
MOST_TILES = 24  # at one zoom
SAMPLES, SAMPLE_SECONDS = 4, 0.3  # the pictures on which views are compared
MEMORY_SECONDS = 1.5
LOST_SECONDS = 0.6
LONGEST_PAUSE = 2.0  # seconds between searches of an empty scene


@dataclass(frozen=True, eq=False)
class Sighting:
    """A pose in the picture's own pixels."""

    score: float
    joints: Array

    @property
    def centre(self) -> Array:
        return np.asarray((self.joints.min(axis=0) + self.joints.max(axis=0)) / 2)


@dataclass(frozen=True)
class Network:
    """`poses` takes an RGB picture of the size `frame`, and gives all its poses, best first."""

    poses: Callable[[Array], Sequence[Pose]]
    frame: Size
    joints: tuple[str, ...]
    parents: tuple[int, ...]
    threshold: float

    def look(self, picture: Array, view: View) -> list[Sighting]:
        """At least one sighting, though it may be of nothing."""
        found = [
            Sighting(pose.score, view.to_picture(np.array(list(pose.joints.values()))))
            for pose in self.poses(view.cut(picture))
        ]
        return found or [Sighting(-math.inf, np.tile(view.centre, (len(self.joints), 1)))]

    def accepts(self, sighting: Sighting) -> bool:
        return sighting.score >= self.threshold and sighting.score > -math.inf


class Follower:
    """Gives the athlete's pose in each picture. `ahead` are samples of the first second."""

    def __init__(self, network: Network, ahead: Iterable[Array] = ()) -> None:
        self._network = network
        self._samples = deque(list(ahead)[::-1], SAMPLES)  # the present one comes last
        self._recent: deque[tuple[float, Sighting]] = deque()
        self._view: View | None = None
        self._length: float | None = None  # the athlete's, soon after the zoom was chosen
        self._sampled = self._found = self._searched = self._zoomed = -math.inf
        self._pause = LOST_SECONDS

    def __call__(self, picture: Array, time: float, is_cut: bool = False) -> Sighting:
        size = picture.shape[1], picture.shape[0]
        if self._view and (is_cut or self._view.picture != size):
            self._samples.clear()
            self._recent.clear()
            self._view = self._view if self._view.picture == size else None
        if not self._samples or (self._view and time - self._sampled >= SAMPLE_SECONDS):
            self._samples.append(picture)
            self._sampled = time
        self._view = self._view or self._search(picture, time)
        sighting = self._nearest(self._network.look(picture, self._view))
        if self._network.accepts(sighting):
            self._view = self._kept_in(self._view, sighting, time)
        elif time - self._found > LOST_SECONDS and time - self._searched > self._pause:
            self._pause = min(2 * self._pause, LONGEST_PAUSE)
            self._view = self._search(picture, time)
        return sighting

    def _nearest(self, sightings: list[Sighting]) -> Sighting:
        """Of several people, the one who was followed so far."""
        good = list(filter(self._network.accepts, sightings))
        if len(good) < 2 or not self._recent:
            return sightings[0]
        last = np.median([seen.centre for _, seen in list(self._recent)[-5:]], axis=0)
        reach = 0.3 * body_length(good[0].joints[None])
        return min(good, key=lambda seen: max(float(np.hypot(*(seen.centre - last))), reach))

    def _kept_in(self, view: View, sighting: Sighting, time: float) -> View:
        self._found, self._pause = time, LOST_SECONDS
        self._recent.append((time, sighting))
        while self._recent[0][0] < time - MEMORY_SECONDS:
            self._recent.popleft()
        latest = np.array([seen.joints for _, seen in list(self._recent)[-5:]])
        low, high = np.median(latest.min(axis=1), axis=0), np.median(latest.max(axis=1), axis=0)
        if (np.abs([low, high] - view.centre) > 0.45 * view.size).any():
            centred = view.moved((low + high) / 2)
            view = (
                centred if (np.abs(centred.centre - view.centre) > view.size / 25).any() else view
            )
        is_cramped = ((high - low > 0.88 * view.size) & (view.size < view.picture)).any()
        if time - self._zoomed < SAMPLE_SECONDS:
            return view
        self._zoomed = time
        return view.moved(view.centre, FINE_ZOOMS[1]) if is_cramped else self._rezoomed(view)

    def _rezoomed(self, view: View) -> View:
        """Looks for a better zoom once the athlete has grown or shrunk in the picture."""
        length = body_length(np.array([seen.joints for _, seen in self._recent]))
        self._length = self._length or length
        if 0.8 < length / self._length < 1.25:
            return view
        self._length, shown = length, self._shown(view)
        return self._best_zoom(view, shown)[1] if shown else view

    def _search(self, picture: Array, time: float) -> View:
        """The whole picture, if that is about as good as any, since it needs no cutting."""
        self._recent.clear()
        self._searched, self._zoomed, self._length = time, time, None
        whole = View.whole((picture.shape[1], picture.shape[0]), self._network.frame)
        levels = (tiles for tiles in map(whole.tiles, SEARCH_ZOOMS) if len(tiles) <= MOST_TILES)
        seen = [(self._network.look(picture, view)[0], view) for tiles in levels for view in tiles]
        best, view = max(seen, key=lambda pair: pair[0].score)
        if not self._network.accepts(best):
            return whole
        shown = self._shown(view.moved(best.centre)) or [(picture, best)]
        score, view = self._best_zoom(view, shown)
        plain = [self._network.look(sample, whole)[0].score for sample, _ in shown]
        is_close = 0.8 < view.zoom / whole.zoom < 1.3 and min(plain) >= self._network.threshold
        return whole if is_close or sum(plain) >= score else view

    def _shown(self, view: View) -> list[tuple[Array, Sighting]]:
        """The samples in which a view finds the athlete."""
        seen = ((sample, self._network.look(sample, view)[0]) for sample in self._samples)
        return [(sample, best) for sample, best in seen if self._network.accepts(best)]

    def _best_zoom(self, view: View, shown: list[tuple[Array, Sighting]]) -> tuple[float, View]:
        """Its total score, and the view. It leaves room round the athlete."""
        filled = np.median([(np.ptp(seen.joints, axis=0) / view.size).max() for _, seen in shown])
        tried = []
        for factor in [f for f in FINE_ZOOMS if f * filled <= FULLEST] or [min(FINE_ZOOMS)]:
            looks = [self._network.look(p, view.moved(seen.centre, factor)) for p, seen in shown]
            score = sum(found[0].score for found in looks)
            tried.append((score, view.moved(shown[-1][1].centre, factor)))
        return max(tried, key=lambda pair: pair[0])
