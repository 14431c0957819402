"""Telling a post from a person: the post still looks just as it did in the first frame."""

from __future__ import annotations

import math

from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array
from posefab.runtime.tracker.colours import Place
from posefab.runtime.tracker.views import View

BODY, SHAKEN = (22, 54), (28, 60)  # pixels: a player, and with room for the camera to tremble
UNCHANGED = 0.95  # the least correlation. People who stand sway, and mostly stay below 0.9
GLANCE, STILL = 0.25, 1.2  # seconds between two looks, and that a person may keep as still
PLAINLY_A_PERSON = -0.4  # the detector's mean score, however still they stand
AWAY = 0.3  # heights from the first box


class Scenery:
    """`first` is the first frame, which must not change, and `start` the player's place in it."""

    def __init__(self, first: Array, start: Place) -> None:
        self._first, self._start = first, start
        self._seconds = self._looked = self._scores = 0.0
        self.is_followed = False

    def watch(self, picture: Array, place: Place, score: float, seconds: float) -> None:
        self._seconds += seconds
        self._scores += seconds * score
        if self._seconds - self._looked < GLANCE:
            return
        self._looked = self._seconds
        if not self._is_unchanged(picture, place):
            self._seconds = self._looked = self._scores = 0.0
            self.is_followed = False
        elif math.dist(place[:2], self._start[:2]) > AWAY * place[2]:
            self.is_followed = True  # it was here while the player was elsewhere
        else:
            is_doubtful = self._scores < PLAINLY_A_PERSON * self._seconds
            self.is_followed = is_doubtful and self._seconds > STILL

    def _is_unchanged(self, picture: Array, place: Place) -> bool:
        cv2, (x, y, height) = opencv(), place
        now, then = (
            cv2.cvtColor(View(x, y, height / BODY[1], size).sample(frame), cv2.COLOR_RGB2GRAY)
            for frame, size in ((picture, SHAKEN), (self._first, BODY))
        )
        # OpenCV has anything match a patch of one grey.
        return bool(
            then.std() > 1 and cv2.matchTemplate(now, then, cv2.TM_CCOEFF_NORMED).max() > UNCHANGED
        )
