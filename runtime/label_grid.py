"""What the host does round the label-grid network: its picture pyramid and its forests' votes."""

from __future__ import annotations

import numpy as np

from posefab.runtime.opencv import opencv
from posefab.runtime.stream import Array

JOINTS = ("left_knee", "right_knee", "left_foot", "right_foot")  # the picture's left and right
WINDOW = (64, 128)  # width, height
REGION = (96, 160)
REGION_SCALES = 3
LEVELS = {"windows": WINDOW, "windows_48x64": (48, 64), "windows_24x32": (24, 32)}
PELVIS = (31.5, 63.5)  # in a window, whose top left pixel has its centre at (0, 0)
FILL = 0.85  # the share of a window's height that the detector expects a player to take
CELL = 8
COLUMNS = WINDOW[0] // CELL  # class c is the cell in row c // COLUMNS and column c % COLUMNS
CELLS = COLUMNS * WINDOW[1] // CELL


def pyramid(windows: Array) -> dict[str, Array]:
    """The pose pass's inputs, each [N, H, W, 1], from grey windows [N, 128, 64]."""
    cv2, levels = opencv(), {}
    # Each level halves the rows, so windows that are stacked in one tall picture do not mix.
    stack = np.ascontiguousarray(windows).reshape(-1, WINDOW[0])
    for name, (width, height) in LEVELS.items():
        if len(windows) and stack.shape[1] != width:
            stack = cv2.resize(stack, (width, len(windows) * height))
        levels[name] = stack.reshape(len(windows), height, width, 1)
    return levels


def joints(leaves: Array) -> Array:
    """Window pixels [N, 4, 2], from each tree's class, x and y: [N, 4, trees, 3]."""
    places = np.asarray(leaves[..., 1:], np.float32)
    return np.asarray(np.einsum("njtc->njc", places) / np.float32(leaves.shape[2]))


def cell_of(points: Array) -> Array:
    """The class of each point [..., 2]. One outside the window has the nearest cell's."""
    cells = np.clip((points + 0.5) // CELL, 0, np.floor_divide(WINDOW, CELL) - 1)
    return np.asarray(cells @ [1, COLUMNS], np.int64)


def cell_centres(leaves: Array) -> Array:
    """The paper's answer: the centre of the cell that most trees vote for."""
    votes = (leaves[..., :1] == np.arange(CELLS)).sum(axis=2)
    rows, columns = np.divmod(votes.argmax(axis=2), COLUMNS)
    return np.asarray(np.stack([columns, rows], axis=-1) * CELL + (CELL - 1) / 2)
