"""From a float graph and its calibration to the integer graph."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from posefab.compile.calibrate import Calibration
from posefab.compile.fixed import Format
from posefab.compile.graph import WIDEST_WORD, Graph, Hint, Node, Precision, Unsupported
from posefab.compile.ops.concat import Concat
from posefab.compile.ops.conv import Conv
from posefab.compile.ops.source import Input
from posefab.compile.ops.table import WIDEST_INDEX, Pointwise
from posefab.compile.ops.tree import TERM_BITS, Tree
from posefab.compile.widths import USUAL, WIDEST, Widths
from posefab.errors import Refused

# An output costs little to widen while its pixel keeps the DMA at most this wide.
_CHEAP_OUTPUT_BITS = 256
# An input of numbers gets bits for values that calibration did not show.
_NUMBER_BITS = 12
# The error of a lone weight does not average out, and it costs next to no memory.
_GAIN_BITS = 12


def quantise(graph: Graph, calibration: Calibration, widths: Widths) -> Graph:
    widths.check_names(
        [node.name for node in graph.nodes if node.op.has_weights],
        [node.name for node in graph.nodes if is_calibrated(node)],
    )
    done: dict[str, Node] = {}
    for node in graph.nodes:
        inputs = tuple(done[name].numbers for name in node.inputs)
        result = _format(graph, node, inputs, calibration, widths)
        op = node.op.heads if isinstance(node.op, Tree) else node.op
        usual = _GAIN_BITS if isinstance(op, Conv) and op.is_scale else USUAL
        precision = Precision(inputs, result, widths.weight_bits(node.name, usual))
        try:
            done[node.name] = _quantised(node, precision)
        except Unsupported as problem:
            raise Refused(f"The layer {node.name!r} cannot be quantised: {problem}") from None
    return replace(graph, nodes=tuple(done.values())).validate(after="quantise")


def is_calibrated(node: Node) -> bool:
    """Whether calibration and widths decide the format of a float node's result."""
    return not (node.pinned or _keeps_format(node))


def _keeps_format(node: Node) -> bool:
    return node.op.copies and not (node.relu or node.pinned)


def _quantised(node: Node, precision: Precision) -> Node:
    op, format = node.op.quantised(precision)
    result = replace(node, op=op, format=format, hint=Hint())
    if result.word_bits > WIDEST_WORD:
        raise Unsupported(
            f"a pixel of {node.shape.channels} channels of {format.bits} bits is wider than the "
            f"{WIDEST_WORD} bits that a stream can carry",
            "Give it fewer channels or narrower activations.",
        )
    return result


def _format(
    graph: Graph, node: Node, inputs: tuple[Format, ...], calibration: Calibration, widths: Widths
) -> Format:
    if _keeps_format(node):
        return inputs[0]
    if node.hint.format is not None:
        return node.hint.format.within(most_bits(graph, node))
    if node.name not in calibration:
        raise Refused(
            f"The model's stored calibration has nothing for the layer {node.name!r}.",
            "Give --calibration.",
        )
    spread = calibration[node.name]
    if isinstance(node.op, Tree):
        return spread.format(widths.activations.get(node.name, TERM_BITS), True, clip=False)
    signed = not (node.relu or node.op.never_negative([not source.signed for source in inputs]))
    readers = list(_readers(graph, node))
    leaves, fine = None in readers, any(reader and reader.hint.fine for reader in readers)
    numbers = isinstance(node.op, Input) or _joins_score_maps(graph, node)
    usual = WIDEST if fine else _NUMBER_BITS if numbers else _usual_bits(node, leaves)
    bits = min(widths.activation_bits(node.name, usual), most_bits(graph, node))
    # Users see an output's values, so they are never clipped, and spare bits become headroom.
    whole = leaves or fine or numbers
    format = spread.format(bits, signed, clip=not whole)
    headroom = max(0, bits - USUAL) // 3 if whole else 0
    return _no_wider_than_read(replace(format, exponent=format.exponent + headroom), readers)


def _joins_score_maps(graph: Graph, node: Node) -> bool:
    """The maps of a tree without heads share one scale, and their peaks are what it looks for."""
    return isinstance(node.op, Concat) and any(
        reader.op.selects if isinstance(reader.op, Tree) else _joins_score_maps(graph, reader)
        for reader in graph.readers[node.name]
    )


def _usual_bits(node: Node, leaves: bool) -> int:
    return WIDEST if leaves and node.shape.channels * WIDEST <= _CHEAP_OUTPUT_BITS else USUAL


def most_bits(graph: Graph, node: Node) -> int:
    """The widest result that the streams and tables behind a node can take."""
    channels = max(copy.shape.channels for copy in _copies(graph, node))
    tabled = any(reader and isinstance(reader.op, Pointwise) for reader in _readers(graph, node))
    return min(WIDEST_INDEX if tabled else WIDEST, max(USUAL, WIDEST_WORD // channels))


def reach(graph: Graph, node: Node) -> float:
    """The magnitude beyond which a node's values make no difference to anything."""
    return _reach(list(_readers(graph, node)))


def _reach(readers: list[Node | None]) -> float:
    ops = [reader and reader.op for reader in readers]
    return max(op.flat_beyond if isinstance(op, Pointwise) else math.inf for op in ops)


def _no_wider_than_read(format: Format, readers: list[Node | None]) -> Format:
    """Before a ReLU6, say, a range beyond 6 would only waste bits."""
    if not 0 < (limit := _reach(readers)) < math.inf:
        return format
    enough = math.ceil(math.log2(limit / format.highest))
    return replace(format, exponent=min(format.exponent, enough))


def _copies(graph: Graph, node: Node) -> list[Node]:
    """A node, and those that pass its integers on unchanged."""
    found = [node]
    for holder in found:
        found += [reader for reader in graph.readers[holder.name] if _keeps_format(reader)]
    return found


def _readers(graph: Graph, node: Node) -> Iterator[Node | None]:
    """The layers that compute with a node's integers, and None for each output that shows them."""
    for holder in _copies(graph, node):
        readers = graph.readers[holder.name]
        yield from (reader for reader in readers if not _keeps_format(reader))
        yield from [None] * (graph.uses(holder.name) - len(readers))
