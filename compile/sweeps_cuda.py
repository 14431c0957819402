"""The kernels of `sweeps` in Triton. Each program takes a block of the cells of one map."""

# Triton reads a kernel's annotations as its own types.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 512
Pair = tuple[int, int]


def forward(x: Tensor, costs: Tensor, border: Pair, result: Tensor, taps: Tensor) -> None:
    sizes = x.shape[1], *x.shape[2:], *result.shape[2:], *border, *costs.shape[1:]
    with torch.cuda.device_of(x):
        forward_kernel[(_programs(result),)](x, costs, result, taps, *sizes, BLOCK)


def backward(
    given: Tensor, taps: Tensor, border: Pair, size: torch.Size, window: torch.Size
) -> tuple[Tensor, Tensor]:
    """Each cell gathers from the windows that it won: with no atomics, every run sums alike."""
    of_x = given.new_empty(size)
    blocks = triton.cdiv(size[2] * size[3], BLOCK)
    of_costs = given.new_empty((*size[:2], blocks, *window[1:]))
    sizes = *size[2:], *given.shape[2:], *border, *window[1:]
    with torch.cuda.device_of(given):
        backward_kernel[(_programs(of_x),)](given, taps, of_x, of_costs, *sizes, BLOCK)
    return of_x, of_costs.sum((0, 2))


def _programs(maps: Tensor) -> int:
    return int(maps.shape[0] * maps.shape[1] * triton.cdiv(maps.shape[2] * maps.shape[3], BLOCK))


@triton.jit
def forward_kernel(
    x, costs, result, taps, channels, height, width, result_height, result_width, top, left,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    cells = result_height * result_width
    blocks = tl.cdiv(cells, BLOCK)
    plane = (tl.program_id(0) // blocks).to(tl.int64)
    cell = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    corner_y, corner_x = cell // result_width - top, cell % result_width - left
    x += plane * height * width
    costs += plane % channels * ROWS * COLUMNS
    best, winner = tl.full([BLOCK], float("-inf"), tl.float32), tl.full([BLOCK], -1, tl.int32)
    for row in range(ROWS):
        y = corner_y + row
        for column in tl.static_range(COLUMNS):
            across, tap = corner_x + column, row * COLUMNS + column
            inside = (y >= 0) & (y < height) & (across >= 0) & (across < width)
            score = tl.load(x + y * width + across, inside, float("-inf")) - tl.load(costs + tap)
            better = (score > best) | (score != score)
            best, winner = tl.where(better, score, best), tl.where(better, tap, winner)
    tl.store(result + plane * cells + cell, best, cell < cells)
    tl.store(taps + plane * cells + cell, winner.to(tl.int16), cell < cells)


@triton.jit
def backward_kernel(
    given, taps, of_x, of_costs, height, width, result_height, result_width, top, left,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    cells, program = height * width, tl.program_id(0).to(tl.int64)
    blocks = tl.cdiv(cells, BLOCK)
    plane = program // blocks
    cell = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    last_y, last_x = cell // width + top, cell % width + left
    start, total = plane * result_height * result_width, tl.zeros([BLOCK], tl.float32)
    for row in range(ROWS):
        y = last_y - row
        for column in range(COLUMNS):
            x, tap = last_x - column, row * COLUMNS + column
            inside = (cell < cells) & (y >= 0) & (y < result_height) & (x >= 0) & (x < result_width)
            window = start + y * result_width + x
            won = tl.load(taps + window, inside, -1) == tap
            gradient = tl.load(given + window, won, 0.0)
            total += gradient
            tl.store(of_costs + program * ROWS * COLUMNS + tap, -tl.sum(gradient))
    tl.store(of_x + plane * cells + cell, total, cell < cells)
