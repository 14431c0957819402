"""What a kernel puts into the hls4ml model: stock layers, or a call of one of our templates."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from posefab.compile.backend import Kernel
from posefab.compile.fixed import Format, signed_bits
from posefab.compile.graph import Node
from posefab.compile.memory import Placement
from posefab.runtime.stream import Array

Placements = Mapping[str, Placement]


@dataclass(frozen=True, eq=False)
class StockLayer:
    """One of hls4ml's layers: its class, attributes, number types and per-layer settings."""

    kind: str
    attributes: Mapping[str, object]
    types: Mapping[str, Format] = field(default_factory=dict)
    settings: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class TemplateCall:
    """`posefab::function<data_T, res_T, config>(streams..., tables...)`, from `header`.

    The config struct gets each constant, a `layout` for each placed memory, and the type
    `<name>_t` of each table.
    """

    function: str
    header: str
    constants: Mapping[str, int]
    placements: Placements = field(default_factory=dict)
    tables: Mapping[str, Array] = field(default_factory=dict)


Layer = StockLayer | TemplateCall


class HlsKernel(Kernel):
    @abstractmethod
    def layers(self, placements: Placements) -> Sequence[Layer]:
        """The layers that build this kernel. Each takes the one before it, and the next input.

        The last one takes all the inputs that are left.
        """

    @property
    def between(self) -> Node:
        """What passes from one of its layers to the next."""
        return self.sources[0]


def table_bits(table: Array) -> int:
    """The width of the narrowest integer that holds a table. It has a sign only if it needs one."""
    lowest, highest = int(table.min()), int(table.max())
    return signed_bits(lowest, highest) if lowest < 0 else max(1, highest.bit_length())
