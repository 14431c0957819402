"""Following players from their first boxes, and counting their steps, on NumPy and OpenCV."""

from posefab.runtime.tracker.team import Tracker

__all__ = ["Tracker"]
