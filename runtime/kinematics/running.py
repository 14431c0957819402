"""The figures of the last few cycles, while a camera runs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from posefab.runtime.kinematics.figures import Figures
from posefab.runtime.kinematics.motion import Motion
from posefab.runtime.kinematics.recording import Recording

EVERY_SECONDS = 2.0
WINDOW_SECONDS = 15.0


class RunningFigures:
    """Works them out in a thread, so that no frames are lost meanwhile, and hands them on."""

    def __init__(
        self, analyse: Callable[[Motion], Figures], update: Callable[[Figures], None]
    ) -> None:
        self._analyse, self._update = analyse, update
        self._thread = ThreadPoolExecutor(1)
        self._job: Future[None] | None = None
        self._due = EVERY_SECONDS

    def offer(self, recording: Recording) -> None:
        """Begins the next update if it is due, and the last is done."""
        if recording.time < self._due or (self._job and not self._job.done()):
            return
        if self._job:
            self._job.result()  # its errors belong to the caller
        self._due, motion = recording.time + EVERY_SECONDS, recording.motion(WINDOW_SECONDS)
        self._job = self._thread.submit(lambda: self._update(self._analyse(motion)))

    def __enter__(self) -> RunningFigures:
        return self

    def __exit__(self, *exception: object) -> None:
        self._thread.shutdown()
