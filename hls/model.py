"""A plan as an hls4ml ModelGraph."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hls4ml.backends import get_backend
from hls4ml.model.graph import HLSConfig, ModelGraph

from posefab.compile.fixed import Format
from posefab.compile.graph import Node
from posefab.compile.plan import Plan
from posefab.compile.schedule import Link
from posefab.hls.extension import PosefabLayer, register
from posefab.hls.layers import HlsKernel, Layer, StockLayer, TemplateCall

NETWORK = "network"


@dataclass(frozen=True)
class _Entry:
    """An hls4ml layer, with the names of the values that it reads and writes."""

    name: str
    layer: Layer
    node: Node
    inputs: Sequence[str]
    outputs: Sequence[str]


def build_model(plan: Plan, folder: Path) -> tuple[Any, dict[Link, Any]]:
    """The model, and the stream variable of each of the plan's links."""
    register()
    names = {node.name: _identifier(i, node.name) for i, node in enumerate(plan.graph.nodes)}
    leaving: dict[str, list[Link]] = {name: [] for name in names}
    for fifo in plan.fifos:
        leaving[fifo.link.source].append(fifo.link)
    values = {
        link: names[name] + (f"_copy{i}" if len(links) > 1 else "")
        for name, links in leaving.items()
        for i, link in enumerate(links)
    }
    entries = list(_entries(plan, names, leaving, values))
    model = ModelGraph(
        HLSConfig(_config(plan, folder, entries)),
        [names[terminal.node] for terminal in plan.graph.inputs],
        [values[Link(end.node, None, slot)] for slot, end in enumerate(plan.graph.outputs)],
    )
    for entry in entries:
        kind, attributes = _kind(entry)
        ends = list(entry.inputs), list(entry.outputs)
        model.graph[entry.name] = model.make_node(kind, entry.name, attributes, *ends)
    for flow in model.config.flows:
        model.apply_flow(flow)
    return model, {link: model.get_layer_output_variable(value) for link, value in values.items()}


def _identifier(index: int, name: str) -> str:
    """A layer's name can hold any characters, so only its letters and digits reach the C++."""
    return "_".join([f"l{index}", *re.findall("[A-Za-z0-9]+", name)])[:48].rstrip("_")


def _entries(
    plan: Plan, names: dict[str, str], leaving: dict[str, list[Link]], values: dict[Link, str]
) -> Iterator[_Entry]:
    for terminal in plan.graph.inputs:
        node, name = plan.graph[terminal.node], names[terminal.node]
        layer = StockLayer("InputLayer", {"input_shape": list(node.shape)})
        yield _Entry(name, layer, node, ["input"], [name])
    for stage in plan.stages:
        assert isinstance(stage.kernel, HlsKernel)
        node, name = stage.kernel.node, names[stage.name]
        inputs = [values[Link(source, node.name, slot)] for slot, source in enumerate(node.inputs)]
        *leading, last = stage.kernel.layers(stage.placements)
        for step, first in enumerate(leading):
            inner, taken = f"{name}_in{step}", 2 if step else 1
            yield _Entry(inner, first, stage.kernel.between, inputs[:taken], [inner])
            inputs = [inner, *inputs[taken:]]
        yield _Entry(name, last, node, inputs, [values[link] for link in leaving[node.name]])


def _kind(entry: _Entry) -> tuple[str, dict[str, object]]:
    if isinstance(entry.layer, TemplateCall):
        return PosefabLayer.__name__, {"call": entry.layer, "shape": entry.node.shape}
    return entry.layer.kind, dict(entry.layer.attributes)


def _config(plan: Plan, folder: Path, entries: Sequence[_Entry]) -> dict[str, Any]:
    period = round(1000 / plan.design.clock_mhz, 3)
    config: dict[str, Any] = get_backend("Vitis").create_initial_config(
        part=plan.design.board.part, clock_period=period, io_type="io_stream"
    )
    # hls4ml stamps each project with a random name for its library.
    config |= {"Backend": "Vitis", "ProjectName": NETWORK, "Stamp": "posefab"}
    config["OutputDir"] = str(folder)
    config["HLSConfig"] = {
        "Model": {"Precision": "fixed<16,6>", "ReuseFactor": 1, "PipelineStyle": "dataflow"},
        "LayerName": {entry.name: _settings(entry) for entry in entries},
    }
    return config


def _settings(entry: _Entry) -> dict[str, object]:
    # Casting to this type is the layer's one rounding, and its ReLU if the type has no sign.
    precision = {"result": _fixed(entry.node.numbers, ",RND,SAT")}
    if isinstance(entry.layer, TemplateCall):
        return {"Precision": precision}
    precision |= {name: _fixed(format) for name, format in entry.layer.types.items()}
    return {"Precision": precision, **entry.layer.settings}


def _fixed(format: Format, modes: str = "") -> str:
    sign = "" if format.signed else "u"
    return f"{sign}fixed<{format.bits},{format.bits + format.exponent}{modes}>"
