"""A Kalman filter for one coordinate that moves at a nearly constant speed."""

from __future__ import annotations

from typing import NamedTuple

USUAL_MISS = 1.5  # standard deviations


class Motion(NamedTuple):
    """A position and a speed, with their variances and their covariance."""

    position: float
    speed: float
    position_variance: float
    speed_variance: float
    covariance: float = 0.0

    def predicted(self, seconds: float, agility: float) -> Motion:
        """After `seconds`, in each of which the speed's variance grows by `agility` squared."""
        position, speed, pp, ss, ps = self
        t, noise = seconds, agility**2 * seconds
        return Motion(
            position + t * speed,
            speed,
            pp + 2 * t * ps + t * t * (ss + noise / 3),
            ss + noise,
            ps + t * (ss + noise / 2),
        )

    def corrected(self, measured: float, error: float) -> Motion:
        """After a measurement of the position whose standard deviation is `error`."""
        position, speed, pp, ss, ps = self
        miss = measured - position
        # A miss that the model cannot explain is taken for a jolt, which says little about speed.
        pp = max(pp, (miss / USUAL_MISS) ** 2 - error**2)
        total = pp + error**2
        kept = error**2 / total
        return Motion(
            position + pp / total * miss,
            speed + ps / total * miss,
            pp * kept,
            ss - ps * ps / total,
            ps * kept,
        )
