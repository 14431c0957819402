"""Drawn people who walk across a field, seen from the side, with known joints and cadence."""

from dataclasses import dataclass

import cv2
import numpy as np

FPS = 25
SKIN, HAIR = (214, 160, 128), (50, 34, 24)
RED, BLUE, WHITE, BLACK = (200, 40, 44), (36, 84, 190), (238, 238, 240), (28, 28, 36)


@dataclass(frozen=True)
class Walker:
    """`speed` is in pixels a frame, `growth` a share a frame, and `cadence` in steps a minute."""

    x: float
    y: float
    height: float = 90
    speed: tuple = (3, 0)
    growth: float = 0
    cadence: float = 120
    shirt: tuple = RED
    shorts: tuple = WHITE

    def size(self, frame):
        return self.height * (1 + self.growth) ** frame

    def pelvis(self, frame):
        return np.array([self.x, self.y]) + frame * np.array(self.speed)

    def box(self, frame=0):
        (x, y), height = self.pelvis(frame), self.size(frame)
        return x - height / 5, y - height / 2, 0.4 * height, height

    def limbs(self, frame):
        """Each side's arm and leg, from the body outward, in heights from the pelvis."""
        ahead = -1 if self.speed[0] < 0 else 1
        for side in (0, np.pi):
            phase = np.pi * self.cadence / 60 * frame / FPS + side
            swing, bend = 0.45 * np.sin(phase), 0.1 + 0.4 * max(0, np.cos(phase))
            arm = _chain((0, -0.3), [(0.17, -swing), (0.15, 0.4 - swing)], ahead)
            yield arm, _chain((0, 0), [(0.25, swing), (0.23, swing - bend), (0.06, 1.4)], ahead)

    def draw(self, picture, frame):
        height = self.size(frame)

        def line(a, b, width, colour):
            ends = (16 * (self.pelvis(frame) + height * np.array([a, b]))).round().astype(int)
            cv2.line(picture, *ends.tolist(), colour, round(width * height), cv2.LINE_AA, 4)

        for arm, leg in self.limbs(frame):
            line(leg[1], leg[2], 0.06, self.shirt)
            line(leg[2], leg[3], 0.04, BLACK)
            line(leg[0], leg[1], 0.08, SKIN)
            line(leg[0], 0.55 * leg[1], 0.11, self.shorts)
            line((0, -0.27), (0, -0.09), 0.16, self.shirt)
            line(arm[0], arm[1], 0.05, self.shirt)
            line(arm[1], arm[2], 0.04, SKIN)
        line((0, -0.45), (0, -0.44), 0.1, HAIR)
        line((0, -0.42), (0, -0.39), 0.08, SKIN)


def _chain(start, bones, ahead):
    steps = [(ahead * size * np.sin(angle), size * np.cos(angle)) for size, angle in bones]
    return np.cumsum([start, *steps], axis=0)


def field(width=480, height=270, seed=0):
    """Grass, mottled at two sizes, with a white line across it."""
    rng = np.random.default_rng(seed)
    coarse = cv2.resize(rng.normal(0, 7, (height // 20, width // 20)), (width, height))
    shade = coarse + rng.normal(0, 3, (height, width))
    grass = (np.array([74, 118, 62]) + shade[..., None]).astype(np.uint8)
    return cv2.line(grass, (0, height - 20), (width, 30), (225, 230, 225), 2, cv2.LINE_AA)


def film(walkers, frames, ground=None, walls=()):
    """RGB frames. Later walkers are nearer, and grey walls (left, right) are nearest."""
    ground = field() if ground is None else ground
    for frame in range(frames):
        picture = ground.copy()
        for walker in walkers:
            walker.draw(picture, frame)
        for left, right in walls:
            picture[:, left:right] = 130
        yield picture


def save(path, pictures):
    pictures = list(pictures)
    size = pictures[0].shape[1::-1]
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), FPS, size)
    for picture in pictures:
        video.write(np.ascontiguousarray(picture[..., ::-1]))
    video.release()
    return path
