"""Where the camera stands, and so where the swimmer falls in the frame."""

from __future__ import annotations

import numpy as np

from posefab.model_zoo.swimmers.crawl import Floats

FRAME = 720, 576


class Camera:
    """Beside the swimmer, just below the surface, whose underside shows as a band."""

    def __init__(self, rng: np.random.Generator, submerged: bool) -> None:
        self.heading = int(rng.choice([-1, 1]))  # 1 swims to the right, and shows the right side
        self.height = rng.uniform(315, 425)  # of the body, in pixels
        self.water_line = rng.uniform(150, 310)
        slack = max(FRAME[0] / 2 - 0.74 * self.height, 0)
        self.middle = FRAME[0] / 2 + rng.uniform(-slack, slack)
        self.distance = rng.uniform(1.6, 3.2)  # in body heights
        band, tilt = rng.uniform(8, 32), rng.uniform(0, 0.12)
        self.glass_line = -1.0 if submerged else self.water_line - band  # air shows above it
        self._tilt = 2 * tilt if submerged else tilt

    def project(self, points: Floats) -> Floats:
        """x and y in the frame, nearness in pixels, and the pixels in one body height there."""
        near = self.heading * points[..., 2]
        size = self.height / (1 - near / self.distance)
        x = self.middle + self.heading * points[..., 0] * size
        y = self.water_line + (points[..., 1] - self._tilt * near) * size
        return np.stack([x, y, near * self.height, size], -1)
