"""Following a team from its first boxes: predict, detect nearby, share out, and read the legs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from posefab.runtime.label_grid import REGION, REGION_SCALES, WINDOW
from posefab.runtime.legs import Legs
from posefab.runtime.stream import Array
from posefab.runtime.tracker.boxes import as_boxes, check_inside
from posefab.runtime.tracker.cuts import Shot
from posefab.runtime.tracker.players import Player
from posefab.runtime.tracker.search import Search, from_pelvis
from posefab.runtime.tracker.tracks import Detection, Track

# Between two pelvises in x and y, in heights.
SAME_PLACE = 0.1, 0.15
CROWDED = 0.35, 0.7
HEAD_START = 0.3  # in merit, over a player who was never seen
SETTLING = 3  # searches of the first frame, before the one that is reported


class Tracker:
    """Call it with each RGB frame and its time in seconds. `boxes` are in the first one.

    It returns the players who are not lost, best first. A lost player does not come back.
    """

    def __init__(self, legs: Legs, boxes: Sequence[Sequence[float]]) -> None:
        self._legs, self._boxes = legs, as_boxes(boxes)
        self._tracks: list[Track] = []
        self._shot: Shot | None = None
        self._time = 0.0

    def __call__(self, picture: Array, time: float) -> list[Player]:
        if self._shot is None:
            self._tracks, self._shot, self._time = self._first_tracks(picture), Shot(picture), time
        seconds, self._time = max(0.0, time - self._time), time
        for track in self._tracks:
            track.predict(seconds)
        tracks = [track for track in self._tracks if not track.is_lost(picture)]
        in_shot = bool(tracks) and self._shot.shows(picture, seconds)
        searches, found = self._look(tracks if in_shot else [], picture)
        if self._shot.is_over or (in_shot and self._shot.may_have_jumped and _broke(tracks, found)):
            tracks = []
        for track, crowded in zip(tracks, _crowded(tracks), strict=True):
            track.update(found.get(track), picture, seconds, crowded)
        self._tracks = [track for track in tracks if not track.is_lost(picture)]
        self._read_legs({track: searches[track] for track in self._tracks if track.is_seen})
        players = [track.player() for track in self._tracks]
        return sorted(players, key=lambda player: (player.state == "hidden", -player.score))

    def warm_up(self) -> None:
        """Run both passes once, since a device's first call can take seconds."""
        self._legs.detect(np.zeros((1, *REGION[::-1], REGION_SCALES), np.uint8))
        self._legs.joints(np.zeros((1, *WINDOW[::-1]), np.uint8))

    def _first_tracks(self, picture: Array) -> list[Track]:
        """A box is rough, so the detector moves it onto the player before colours are kept."""
        for box in self._boxes:
            check_inside(box, picture.shape[1], picture.shape[0])
        picture = picture.copy()  # the tracks keep it, and the caller may draw on it or refill it
        tracks = [Track(n, picture, box.place) for n, box in enumerate(self._boxes)]
        for _ in range(SETTLING):
            for track, at in self._look(tracks, picture)[1].items():
                height = track.height * math.exp(at.growth)
                tracks[track.id] = Track(track.id, picture, (at.x, at.y, height))
        return tracks

    def _look(
        self, tracks: Sequence[Track], picture: Array
    ) -> tuple[dict[Track, Search], dict[Track, Detection]]:
        if not tracks:
            return {}, {}
        searches = {track: Search(track, picture) for track in tracks}
        scores = self._legs.detect(np.stack([search.regions() for search in searches.values()]))
        offers = [
            (track, detection)
            for track, own in zip(tracks, scores, strict=True)
            for detection in searches[track].detections(own)
        ]
        return searches, _share_out(offers)

    def _read_legs(self, seen: Mapping[Track, Search]) -> None:
        if seen:
            windows = np.stack([search.window(track.place) for track, search in seen.items()])
            for track, legs in zip(seen, from_pelvis(self._legs.joints(windows)), strict=True):
                track.legs = legs


def _share_out(offers: Sequence[tuple[Track, Detection]]) -> dict[Track, Detection]:
    """Non-maximum suppression across the team: one detection a player, and one player a place."""
    taken: dict[Track, Detection] = {}
    for track, offer in sorted(offers, key=_claim, reverse=True):
        across, down = SAME_PLACE[0] * track.height, SAME_PLACE[1] * track.height
        rivals = (abs(offer.x - o.x) < across and abs(offer.y - o.y) < down for o in taken.values())
        if track not in taken and not any(rivals):
            taken[track] = offer
    return taken


def _claim(offer: tuple[Track, Detection]) -> float:
    """Two boxes on one player would take turns, if the first to see them had no head start."""
    track, detection = offer
    return detection.merit + HEAD_START * track.was_seen


def _broke(tracks: Sequence[Track], found: Mapping[Track, Detection]) -> bool:
    """Whether most of the players who were in sight fail to go on as they were."""
    going_on = [track.goes_on(found.get(track)) for track in tracks if track.is_seen]
    return 2 * sum(going_on) < len(going_on)


def _crowded(tracks: Sequence[Track]) -> list[bool]:
    """Whether each player overlaps another."""
    places = np.array([track.place for track in tracks]).reshape(-1, 3)
    reach = (places[:, None, 2:] + places[:, 2:]) / 2 * CROWDED
    overlaps = (np.abs(places[:, None, :2] - places[:, :2]) < reach).all(axis=2)
    return list(overlaps.sum(axis=1) > 1)
