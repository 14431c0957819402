"""From a source's frame to the integers of the input port, and from there back to its pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from posefab.errors import Refused
from posefab.runtime.frames import Frame
from posefab.runtime.manifest import Camera
from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array, Port

SLIGHT = 0.875  # from this scale on, bilinear is all but an average, and five times as fast


@dataclass(frozen=True)
class Placement:
    """Where a source lies in a frame. All pairs are (x, y), and pixel centres are whole numbers."""

    source_size: tuple[int, int]
    size: tuple[int, int]
    corner: tuple[int, int]

    def cells_to_source(self, cells: list[float], cell_size: int, axis: int) -> list[float]:
        """The source's x (axis 0) or y at the centre of cells. The padding maps to its edge."""
        scale, last = self.source_size[axis] / self.size[axis], self.source_size[axis] - 1.0
        step, first = cell_size * scale, (cell_size / 2 - self.corner[axis]) * scale - 0.5
        return [
            0.0 if (at := first + step * cell) < 0 else last if at > last else at for cell in cells
        ]

    def to_frame(self, points: Array) -> Array:
        return np.asarray((points + 0.5) * self.size / self.source_size - 0.5 + self.corner)


def fit_picture(picture: Array, height: int, width: int) -> tuple[Array, Placement]:
    """Scale a picture [H, W, 3] to fill a frame with its aspect kept, centred on black."""
    rows, columns = picture.shape[:2]
    if (rows, columns) == (height, width):
        return picture, Placement((width, height), (width, height), (0, 0))
    scale = min(width / columns, height / rows)
    size = max(1, round(columns * scale)), max(1, round(rows * scale))
    left, top = (width - size[0]) // 2, (height - size[1]) // 2
    cv2 = opencv()
    shrinking = cv2.INTER_AREA if scale < SLIGHT else cv2.INTER_LINEAR
    interpolation = shrinking if scale < 1 else cv2.INTER_CUBIC
    fitted = np.zeros((height, width, 3), np.uint8)
    scaled = cv2.resize(np.ascontiguousarray(picture), size, interpolation=interpolation)
    fitted[top : top + size[1], left : left + size[0]] = scaled
    return fitted, Placement((columns, rows), size, (left, top))


def to_channels(picture: Array, channels: int, order: Literal["rgb", "bgr"]) -> Array:
    """An RGB picture as [H, W, channels]: grey for one channel, else in the given order."""
    if channels == 3 and order == "rgb":
        return picture
    cv2 = opencv()
    code = cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_RGB2BGR
    converted: Array = cv2.cvtColor(np.ascontiguousarray(picture), code)
    return converted.reshape(*picture.shape[:2], channels)


def encode(frame: Frame, port: Port, camera: Camera, cut: bool = False) -> tuple[Array, Placement]:
    """The integers [H, W, C] that the input port takes for a picture or a sample."""
    if not frame.is_picture:
        return _encode_sample(frame, port, camera, cut)
    if not camera.pictures:
        raise Refused(
            f"{frame.source} gives pictures, but the input {port.name!r} does not take pixels.",
            f"Give an .npy file of shape {_npy_shape(port, camera)}.",
        )
    height, width, channels = port.shape
    fitted, placement = fit_picture(frame.data, height, width)
    return to_channels(fitted, channels, camera.channel_order), placement


def _encode_sample(frame: Frame, port: Port, camera: Camera, cut: bool) -> tuple[Array, Placement]:
    if frame.data.shape != _sample_shape(port, camera):
        raise Refused(
            f"{frame.source} has samples of shape {frame.data.shape}, "
            f"but the input {port.name!r} takes {_sample_shape(port, camera)}.",
            f"Give an array of shape {_npy_shape(port, camera)}, with the samples along axis 0.",
        )
    rows, columns = camera.model_size
    integers = port.to_integers(frame.data.reshape(-1, rows, columns).transpose(1, 2, 0))
    placement = Placement((columns, rows), (columns * camera.shrink, rows * camera.shrink), (0, 0))
    inside = _without_padding(integers, frame, port, camera, cut)
    return _enlarge(inside, port, camera.shrink), placement


def _without_padding(integers: Array, frame: Frame, port: Port, camera: Camera, cut: bool) -> Array:
    """Cut off the part that the fabric fills with black."""
    rows, columns = port.shape[0] // camera.shrink, port.shape[1] // camera.shrink
    if not cut and (integers[rows:].any() or integers[:, columns:].any()):
        raise Refused(
            f"Sample {frame.index} of {frame.source} is not black outside its top left "
            f"{columns}x{rows} pixels, which are all that the bundle's frame covers.",
            "Compile with a --frame that covers the model's whole input.",
        )
    return integers[:rows, :columns]


def _enlarge(integers: Array, port: Port, shrink: int) -> Array:
    """The frame that the fabric averages down to exactly these integers."""
    repeated = integers.repeat(shrink, axis=1).repeat(shrink, axis=0)
    enlarged = np.zeros(port.shape, port.dtype)
    enlarged[: repeated.shape[0], : repeated.shape[1]] = repeated
    return enlarged


def _sample_shape(port: Port, camera: Camera) -> tuple[int, ...]:
    return (port.shape[2], *camera.model_size) if port.layout == "CHW" else port.onnx_shape


def _npy_shape(port: Port, camera: Camera) -> str:
    return f"(N, {', '.join(map(str, _sample_shape(port, camera)))})"
