"""What is known of one player from frame to frame. Lengths are in heights, and times in seconds."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from posefab.runtime.label_grid import JOINTS
from posefab.runtime.stream import Array
from posefab.runtime.tracker.colours import Colours, Place, portrait
from posefab.runtime.tracker.kalman import Motion
from posefab.runtime.tracker.players import Player
from posefab.runtime.tracker.scenery import Scenery
from posefab.runtime.tracker.tones import Tones, tones_of

AGILITY = 0.9, 0.5  # how far the speed in x and y wanders in a second
FIRST_SPEED, FIRST_ERROR = (1.5, 0.6), 0.1  # standard deviations
ERROR, CROWDED_ERROR = 0.025, 0.08  # of a measured pelvis
# Belief is the mean of the detector's recent scores, raised by colours that stand out.
CONTRAST_WEIGHT, USUAL_CONTRAST, MEMORY = 3.0, 0.4, 0.7
SOMEBODY, STILL_SOMEBODY, NOBODY = -1.0, -1.25, -1.7  # to be seen, to stay so, and to be kept
PATIENCE, FIRST_PATIENCE = 2.5, 1.5  # with a hidden player, and with one who was never seen
ON_COURSE = 0.15  # the widest miss of a prediction that is no surprise
SAME_LOOK = 0.6  # the least likeness across a jump in time
SHORTEST_LESSON = 0.09  # a look changes too slowly to be worth its cost in every frame
LONGEST_LESSON = 0.2  # that one frame counts for
GROWING = 3.0  # how fast the height follows the colours and the detector
SMALLEST = 12  # pixels
_STANDING = np.array([(-0.05, 0.24), (0.05, 0.24), (-0.05, 0.46), (0.05, 0.46)])


class Detection(NamedTuple):
    """A pelvis in the frame's pixels. `merit` weighs `likeness`, `score` and the motion."""

    merit: float
    x: float
    y: float
    likeness: float  # of the colours: 1 is as usual
    score: float  # the detector's
    growth: float  # the logarithm of how much taller the detector would have the player
    has_rival: bool  # something close by has like colours


class Track:
    def __init__(self, number: int, picture: Array, place: Place) -> None:
        x, y, height = place
        self.id, self.height = number, height
        self.x, self.y = (
            Motion(at, 0.0, (FIRST_ERROR * height) ** 2, (speed * height) ** 2)
            for at, speed in zip((x, y), FIRST_SPEED, strict=True)
        )
        first = portrait(picture, place)
        self.colours = Colours(first.bins)
        self._tones = Tones(tones_of(first.colours, self.colours.own(first.bins)))
        self._scenery = Scenery(picture, place)
        self.legs = _STANDING  # from the pelvis
        self.is_coasting = self.is_seen = self.was_seen = False
        self._score = self._belief = 0.0
        self._sightings, self._unseen, self._unstudied = 0, 0.0, 0.0

    @property
    def place(self) -> Place:
        return self.x.position, self.y.position, self.height

    def is_lost(self, picture: Array) -> bool:
        (x, y, height), (rows, columns) = self.place, picture.shape[:2]
        inside = -1 < x < columns and -1 < y < rows and SMALLEST <= height <= 2 * rows
        patience = PATIENCE if self.was_seen else FIRST_PATIENCE
        return not inside or self._unseen > patience or self._belief < NOBODY

    def predict(self, seconds: float) -> None:
        self.x = self.x.predicted(seconds, AGILITY[0] * self.height)
        self.y = self.y.predicted(seconds, AGILITY[1] * self.height)

    def goes_on(self, found: Detection | None) -> bool:
        """Whether the player is where they were expected, and looks the same."""
        if found is None or found.likeness < SAME_LOOK:
            return False
        return self._miss(found) < ON_COURSE + math.sqrt(self.x.position_variance) / self.height

    def update(
        self, found: Detection | None, picture: Array, seconds: float, crowded: bool
    ) -> None:
        self._tones.beware(self.is_coasting or (found is not None and found.has_rival), seconds)
        self.is_coasting = found is None or not self._take(found, picture, seconds, crowded)
        self._scenery.watch(picture, self.place, self._score, seconds)
        needed = STILL_SOMEBODY if self.was_seen else SOMEBODY
        self.is_seen = (
            not self.is_coasting and self._belief > needed and not self._scenery.is_followed
        )
        self.was_seen |= self.is_seen
        self._unseen = 0.0 if self.is_seen else self._unseen + seconds

    def _take(self, found: Detection, picture: Array, seconds: float, crowded: bool) -> bool:
        """Next to another player, a detection is trusted less and nothing is learnt from it."""
        trust = min(1.0, found.likeness) ** 2
        self._unstudied += seconds
        is_due = self._tones.is_wary or self._unstudied > SHORTEST_LESSON
        if is_due and not self._study(found, picture, 0.0 if crowded else trust):
            if self._miss(found) < ON_COURSE:  # most likely the player, partly covered
                self._correct(found, CROWDED_ERROR)
            return False
        self._correct(found, (CROWDED_ERROR if crowded else ERROR) / trust)
        self._believe(found.score, min(seconds, LONGEST_LESSON))
        return True

    def _study(self, found: Detection, picture: Array, trust: float) -> bool:
        """Learn the player's look and height, unless this may be somebody else."""
        seconds, self._unstudied = min(self._unstudied, LONGEST_LESSON), 0.0
        look = portrait(picture, (found.x, found.y, self.height))
        tones = tones_of(look.colours, self.colours.own(look.bins))
        if self._tones.doubts(tones, seconds, again=self.is_coasting):
            return False
        if lesson := trust * seconds:
            self._tones.learn(tones, lesson)
            growth = self.colours.learn(look.bins, lesson) + found.growth
            self.height *= math.exp(GROWING * lesson * growth)
        return True

    def _miss(self, found: Detection) -> float:
        return math.hypot(found.x - self.x.position, found.y - self.y.position) / self.height

    def _correct(self, found: Detection, error: float) -> None:
        self.x = self.x.corrected(found.x, error * self.height)
        self.y = self.y.corrected(found.y, error * self.height)

    def _believe(self, score: float, seconds: float) -> None:
        self._score, self._sightings = score, self._sightings + 1
        evidence = score + CONTRAST_WEIGHT * (self.colours.contrast - USUAL_CONTRAST)
        self._belief += max(seconds / MEMORY, 1 / self._sightings) * (evidence - self._belief)

    def player(self) -> Player:
        x, y, height = self.place
        points = (self.legs * height + (x, y)).tolist()
        joints = {name: (point[0], point[1]) for name, point in zip(JOINTS, points, strict=True)}
        score = round(self._score, 3)
        return Player(
            score, joints, self.id, "tracked" if self.is_seen else "hidden", (x, y), height
        )
