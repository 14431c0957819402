"""Telling a post from a person who stands: the person sways, and the post's picture stays."""

from __future__ import annotations

from dataclasses import replace

from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array
from posefab.runtime.tracker.colours import Place
from posefab.runtime.tracker.views import View

BODY, SHAKEN = (22, 54), (28, 60)  # pixels: a player, and with room for the camera to tremble
UNCHANGED = 0.95  # the least correlation
GLANCE, STILL = 0.25, 1.2  # seconds between two looks, and until a thing counts as still
PLAINLY_A_PERSON = -0.3  # the detector's mean score, however still they stand


class Stillness:
    def __init__(self, picture: Array, place: Place) -> None:
        self._begin(picture, place)

    @property
    def is_scenery(self) -> bool:
        return self._looked > STILL and self._scores < PLAINLY_A_PERSON * self._seconds

    def watch(self, picture: Array, place: Place, score: float, seconds: float) -> None:
        self._seconds += seconds
        self._scores += seconds * score
        if self._seconds - self._looked < GLANCE:
            return
        cv2, self._looked = opencv(), self._seconds
        now = replace(self._view, size=SHAKEN).sample(picture)
        is_here = abs(place[0] - self._view.x) < place[2] / 4
        if (
            not is_here
            or cv2.matchTemplate(_grey(now), self._first, cv2.TM_CCOEFF_NORMED).max() < UNCHANGED
        ):
            self._begin(picture, place)

    def _begin(self, picture: Array, place: Place) -> None:
        self._view = View(place[0], place[1], place[2] / BODY[1], BODY)
        self._first = _grey(self._view.sample(picture))
        self._seconds = self._looked = self._scores = 0.0


def _grey(picture: Array) -> Array:
    cv2 = opencv()
    grey: Array = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return grey
