"""One athlete's joints through a video, and the same on an even clock."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posefab.runtime.joints import HEAD, LEGS, TRUNK, among
from posefab.runtime.kinematics.signals import low_pass, running_median, runs, window_mean
from posefab.runtime.stream import Array

FASTEST_CLOCK = 65  # samples a second; faster video is thinned
LONGEST_GAP = 2.0  # seconds without a frame, after which a new shot begins
LONGEST_SHOT = 6000  # frames, which bounds the memory of the analysis
LEAST_FOUND = 0.4  # of the frames within half a second, for an athlete to count as present
FARTHEST_STEP = 0.35  # body lengths in one frame; more is a stray pose or somebody else


@dataclass(frozen=True, eq=False)
class Motion:
    """A row for each frame that was looked at. `joints` is [T, J, 2], in the video's pixels.

    `found` says whether the pose reached the model's threshold, and `cuts` whether the frame
    begins a new scene. A joint may be NaN only where nothing was found. `rigid` is 1 where only
    the camera moved, 0 where more did, and NaN where that was not checked.
    """

    names: tuple[str, ...]
    frames: Array
    times: Array  # seconds
    joints: Array
    found: Array
    cuts: Array
    rigid: Array | None = None

    @classmethod
    def of(cls, names: tuple[str, ...], joints: Array, fps: float) -> Motion:
        """From the joints of every frame of one scene, with NaN where there is nobody."""
        frames, found = np.arange(len(joints)), np.isfinite(joints).all(axis=(1, 2))
        return cls(tuple(names), frames, frames / fps, joints, found, np.zeros_like(found))

    @cached_property
    def step(self) -> float:
        """The usual time from frame to frame."""
        return max(float(np.median(np.diff(self.times))), 1e-4) if len(self.times) > 1 else 0.0

    @cached_property
    def present(self) -> Array:
        """A weak pose among good ones is still the athlete, and a good one alone is chance."""
        share = window_mean(self.found.astype(float), self.times, 0.5)
        return np.asarray((share >= LEAST_FOUND) & np.isfinite(self.joints).all(axis=(1, 2)))

    @property
    def is_rigid(self) -> bool:
        """A network's errors on a picture that sways repeat as well as any stroke."""
        checked = np.empty(0) if self.rigid is None else self.rigid[np.isfinite(self.rigid)]
        return len(checked) > 0 and float(np.mean(checked)) > 0.6

    @cached_property
    def shots(self) -> list[Shot]:
        """The stretches that show one athlete with no cut."""
        rows = np.flatnonzero(self.present)
        if len(rows) < 2:
            return []
        scenes = np.cumsum(self.cuts)[rows]
        starts = np.append(True, (np.diff(self.times[rows]) > LONGEST_GAP) | (np.diff(scenes) > 0))
        parts = [rows[part] for part in runs(np.ones(len(rows), bool), starts)]
        kept = [own for part in parts for own in _of_one_athlete(self, part)]
        pieces = (p for own in kept for p in np.array_split(own, 1 + len(own) // LONGEST_SHOT))
        return [_on_clock(self, piece) for piece in pieces if len(piece) > 1]


@dataclass(frozen=True, eq=False)
class Shot:
    """Joints [T, J, 2] every `step` seconds, in pixels. A sample is whole, or all NaN."""

    names: tuple[str, ...]
    times: Array
    joints: Array
    step: float

    def __getitem__(self, part: slice) -> Shot:
        return Shot(self.names, self.times[part], self.joints[part], self.step)

    @cached_property
    def known(self) -> Array:
        return np.asarray(np.isfinite(self.joints[:, 0, 0]))

    @cached_property
    def length(self) -> float:
        """The body's, in pixels."""
        return body_length(self.joints[self.known])

    @cached_property
    def trunk(self) -> Array:
        """Its middle, [T, 2]."""
        return self.middle(TRUNK)

    @cached_property
    def heading(self) -> Array:
        """The unit vector from the legs towards the head, [T, 2], averaged over seconds."""
        along = low_pass(self.middle(HEAD) - self.middle(LEGS), self.times, 2.0)
        return np.asarray(along / np.maximum(np.hypot(*along.T), 1e-9)[:, None])

    @property
    def is_lying(self) -> bool:
        """As a swimmer is, seen from the side."""
        return bool(np.nanmedian(np.abs(self.heading[:, 0])) > 0.8)

    def middle(self, part: frozenset[str]) -> Array:
        """Of the joints of a part, or of all if the skeleton names none."""
        return np.asarray(self.joints[:, among(self.names, part) or slice(None)].mean(axis=1))


def body_length(joints: Array) -> float:
    """The longer side of the box round poses [T, J, 2], when they are fairly stretched."""
    return max(float(np.percentile(np.ptp(joints, axis=1).max(axis=1), 75)), 1.0)


def _of_one_athlete(motion: Motion, rows: Array) -> list[Array]:
    """Leaves out poses that stray from the athlete, and splits where another is taken up."""
    centres = np.median(motion.joints[rows], axis=1)
    course = running_median(centres, 5)
    limit = FARTHEST_STEP * body_length(motion.joints[rows])
    near = np.hypot(*(centres - course).T) < limit
    leaps = np.append(True, np.hypot(*np.diff(course, axis=0).T) > 2 * limit)
    return [rows[part][near[part]] for part in runs(np.ones(len(rows), bool), leaps)]


def _on_clock(motion: Motion, rows: Array) -> Shot:
    """Takes the nearest frame. Interpolation would merge limbs whose sides were swapped."""
    given, step = motion.times[rows], motion.step * math.ceil(1 / (FASTEST_CLOCK * motion.step))
    times = given[0] + step * np.arange(round((given[-1] - given[0]) / step) + 1)
    nearest = np.rint(np.interp(times, given, np.arange(len(rows)))).astype(int)
    joints = motion.joints[rows[nearest]].astype(np.float64)
    joints[np.abs(given[nearest] - times) > 0.75 * step] = np.nan
    return Shot(motion.names, times, joints, step)
