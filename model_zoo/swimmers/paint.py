"""The loops over pixels. Each takes lengths in frame pixels, and draws `shrink` times smaller.

Edges are covered by area, so that a small drawing looks like a large one averaged down.
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from posefab.compile.tuned.jit import jit
from posefab.model_zoo.swimmers.crawl import Floats

Canvas = NDArray[np.float32]  # [H, W, 3]; a layer adds its cover and its nearness

SIZE = 512  # of the noise, which repeats


@cache
def noise() -> Canvas:
    """Smooth noise of unit spread, with features from about 8 to 40 texels wide."""
    white = np.random.default_rng(0).standard_normal((SIZE, SIZE), np.float32)
    wrapped = np.pad(white, 32, "wrap")
    blurs = (size * cv2.GaussianBlur(wrapped, (0, 0), size) for size in (2, 4, 8))
    smooth = np.sum(list(blurs), 0)[32:-32, 32:-32]
    return np.asarray(smooth / smooth.std(), np.float32)


@jit
def _at(texture: Canvas, x: float, y: float) -> float:
    value: float = texture[int(y + 64 * SIZE) & (SIZE - 1), int(x + 64 * SIZE) & (SIZE - 1)]
    return value


@jit
def _share(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@jit
def _span(low: float, high: float, shrink: int, count: int) -> range:
    return range(max(int(low / shrink), 0), min(int(high / shrink) + 2, count))


@jit
def _place(index: int, shrink: int) -> float:
    return (index + 0.5) * shrink - 0.5


@jit
def _mix(canvas: Canvas, y: int, x: int, r: float, g: float, b: float, cover: float) -> None:
    canvas[y, x, 0] += cover * (r - canvas[y, x, 0])
    canvas[y, x, 1] += cover * (g - canvas[y, x, 1])
    canvas[y, x, 2] += cover * (b - canvas[y, x, 2])


@jit
def boxes(canvas: Canvas, table: Floats, shrink: int) -> None:
    """Each row: left, top, width, height, slant, opacity and colour."""
    for row in table:
        left, top, width, height, slant, opacity, r, g, b = row
        for y in _span(top, top + height, shrink, canvas.shape[0]):
            tall = _share(min((top + height) / shrink, y + 1) - max(top / shrink, y))
            start = left + slant * (_place(y, shrink) - top)
            for x in _span(start, start + width, shrink, canvas.shape[1]):
                wide = _share(min((start + width) / shrink, x + 1) - max(start / shrink, x))
                _mix(canvas, y, x, r, g, b, opacity * tall * wide)


@jit
def ripple(
    canvas: Canvas, still: Canvas, rows: Floats, texture: Canvas, travel: float, shrink: int
) -> None:
    """The backdrop through moving water.

    Each row: texels a pixel, the texture's row, displacement, glitter, and caustics.
    """
    height, width, _ = still.shape
    for y in range(height):
        pitch, v, bend, glitter, caustics = rows[y]
        step, first, push = pitch * shrink, -pitch * shrink * width / 2, bend / shrink
        for x in range(width):
            u = first + step * x
            wave = _at(texture, u + travel, v + 0.1 * travel)
            wave += _at(texture, u + 0.6 * travel + 200, v - 0.15 * travel + 90)
            source = min(max(int(y + 0.5 + push * wave), 0), height - 1)
            gain = 1 + glitter * max(wave * abs(wave), -4)
            gain += caustics * (max(1 - 1.5 * abs(wave), 0) - 0.2)
            for c in range(3):
                canvas[y, x, c] = still[source, x, c] * np.float32(gain)


@jit
def solids(
    layer: Canvas, table: Floats, light: Floats, water: Floats, texture: Canvas, shrink: int
) -> None:
    """Lit, round-ended cones, the nearer hiding the farther and melting into those they touch.

    Each row: x, y, nearness and radius at either end; blur; where the first colour gives way to
    the second; and for each of the two, RGB and the strength of its pattern.
    """
    lx, ly, lz, ambient, gloss, dapple, travel, haze, fading, glass = light
    for index in range(len(table)):
        x0, y0, z0, r0, x1, y1, z1, r1, blur, cut = table[index, :10]
        first, second = table[index, 10:14], table[index, 14:]
        dx, dy, soft = x1 - x0, y1 - y0, np.hypot(shrink, blur)
        length, reach = np.sqrt(dx * dx + dy * dy) + 1e-3, max(r0, r1) + soft
        ax, ay, per_length, sharp = dx / length, dy / length, 1 / length, 1 / soft
        for y in _span(min(y0, y1) - reach, max(y0, y1) + reach, shrink, layer.shape[0]):
            py = _place(y, shrink) - y0
            murk = 1.0 if py + y0 > glass else 0.3
            for x in _span(min(x0, x1) - reach, max(x0, x1) + reach, shrink, layer.shape[1]):
                px = _place(x, shrink) - x0
                along = px * ax + py * ay
                t = _share(along * per_length)
                u, v, radius = px - t * dx, py - t * dy, r0 + t * (r1 - r0)
                square = u * u + v * v
                if square >= (radius + 0.5 * soft) ** 2:
                    continue
                bulge = np.sqrt(max(radius * radius - square, 0.1 * radius * radius))
                near = z0 + t * (z1 - z0) + bulge
                front = _share(0.5 + 0.2 * (near - layer[y, x, 4]))
                behind = 1 - layer[y, x, 3]
                if front == 0 and behind < 0.01:
                    continue
                edge = _share((radius - np.sqrt(square)) * sharp + 0.5)
                cover = edge * max(front, behind)
                facing = max(0.8 * (lx * u + ly * v + lz * bulge) / radius + 0.2, 0)
                wave = _at(texture, 1.3 * (px + x0) + travel, 0.6 * (py + y0) + 0.3 * travel)
                shade = ambient + (1.15 - ambient) * facing * (1 + dapple * (0.7 - abs(wave)))
                other = _share((along - cut * length) * sharp + 0.5)
                mark = _at(texture, 1.5 * along + 37 * index, 2 * (px * ay - py * ax))
                shade *= 1 + mark * (first[3] + other * (second[3] - first[3]))
                shine, mist = gloss * facing**6, murk * min(max(haze - fading * near, 0), 0.85)
                for c in range(3):
                    colour = max(shade, 0) * (first[c] + other * (second[c] - first[c])) + shine
                    layer[y, x, c] += cover * (colour + mist * (water[c] - colour) - layer[y, x, c])
                layer[y, x, 3] += edge * behind
                if edge > 0.5:
                    layer[y, x, 4] = max(near, layer[y, x, 4])


@jit
def immerse(
    canvas: Canvas, layer: Canvas, surface: Floats, air: Floats, texture: Canvas, shrink: int
) -> None:
    """Lays the body into the water: as it is below, mirrored in the surface, and untinted above."""
    line, glass, swell, mirror, clear, squash, travel = surface
    small = 1 / shrink
    for y in range(len(layer)):
        py = _place(y, shrink)
        is_far = py > line + 4 * swell or py < glass - 2 * swell - shrink  # from any mirror image
        for x in range(layer.shape[1]):
            if is_far and layer[y, x, 3] == 0:
                continue
            px = _place(x, shrink)
            lift = swell * _at(texture, 0.12 * px + travel, 0.2 * travel)
            wave = _at(texture, 0.45 * px + travel, 2.2 * py + 0.4 * travel)
            above = _share((line + lift - py) / (2 + shrink) + 0.5)
            dry = _share((glass + 0.5 * lift - py) * small + 0.5) if glass > 0 else 0.0
            if above > dry:
                rise = line + lift - py
                v = int((line + squash * rise + (2 + 0.22 * rise) * wave) * small)
                u = min(max(int((px + 4 * wave) * small), 0), layer.shape[1] - 1)
                if 0 <= v < len(layer) and layer[v, u, 3] > 0:
                    seen = (above - dry) * mirror * _share(1.3 + 0.5 * wave - rise / 70)
                    for c in range(3):
                        canvas[y, x, c] += seen * (
                            layer[v, u, c] - layer[v, u, 3] * canvas[y, x, c]
                        )
            if layer[y, x, 3] > 0:
                seen = 1 - above + above * max(dry, _share(clear * (1 + 0.7 * wave)))
                for c in range(3):
                    colour = layer[y, x, c] * (1 + dry * (air[c] - 1))
                    canvas[y, x, c] += seen * (colour - layer[y, x, 3] * canvas[y, x, c])


@jit
def puffs(canvas: Canvas, table: Floats, colour: Floats, texture: Canvas, shrink: int) -> None:
    """Ragged clouds of air, or single bubbles. Each row: x, y, radius, opacity, key."""
    r, g, b = colour
    for row in table:
        cx, cy, radius, opacity, key = row
        spread = radius * radius + shrink * shrink / 2
        reach, fall, opacity = np.sqrt(spread), 1 / spread, opacity * radius * radius / spread
        for y in _span(cy - reach, cy + reach, shrink, canvas.shape[0]):
            v = _place(y, shrink) - cy
            daylight = 1 - 0.12 * v / reach
            for x in _span(cx - reach, cx + reach, shrink, canvas.shape[1]):
                u = _place(x, shrink) - cx
                core = 1 - (u * u + v * v) * fall
                if core > 0:
                    grain = _at(texture, 1.6 * u + key, 1.6 * v + 7 * key)
                    lit = daylight + 0.06 * grain
                    cover = opacity * _share(core * (core + 0.4 * grain))
                    _mix(canvas, y, x, r * lit, g * lit, b * lit, cover)
