"""The passes that bring an imported graph into the form that is quantised."""

from __future__ import annotations

from posefab.compile.graph import Graph
from posefab.compile.passes.centre_pixels import centre_pixels
from posefab.compile.passes.fold_pads import fold_pads
from posefab.compile.passes.fold_scales import fold_scales
from posefab.compile.passes.fuse_heads import fuse_heads
from posefab.compile.passes.fuse_relu import fuse_relu
from posefab.compile.passes.keep_pixels import keep_pixels
from posefab.compile.passes.split_wide import split_wide
from posefab.compile.passes.take_pixels import take_pixels
from posefab.compile.preprocessing import Preprocessing


def lower(graph: Graph, preprocessing: Preprocessing | None) -> Graph:
    """Fold and fuse. With `preprocessing`, the result takes 8-bit pixels."""
    if preprocessing is not None:
        graph = take_pixels(graph, preprocessing)
    for step in (
        fold_pads,
        fold_scales,
        keep_pixels,
        centre_pixels,
        fuse_relu,
        fuse_heads,
        split_wide,
    ):
        graph = step(graph)
    return graph
