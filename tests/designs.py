"""Small integer graphs with random weights, and a check of any back end against the reference."""

import json
from dataclasses import dataclass, replace

import numpy as np

from posefab.boards.board import Board, Resources
from posefab.compile.calibrate import calibrate
from posefab.compile.graph import Graph, Node, Shape, Terminal, Unsupported
from posefab.compile.lower import lower
from posefab.compile.maxsum import Skeleton
from posefab.compile.ops.conv import Conv, scale
from posefab.compile.ops.source import Input
from posefab.compile.ops.tree import Tree
from posefab.compile.planner import make_plan
from posefab.compile.quantise import quantise
from posefab.compile.reference import Reference
from posefab.compile.widths import Widths
from posefab.compile.window import Window
from posefab.runtime.bundle import Bundle, Camera, Manifest

ROOMY = Board(
    "roomy", "xczu7ev-ffvc1156-2-e", "zynqmp", 100.0, Resources(*[10**7] * 3, 10**4, 100, 10**5)
)


class Sketch:
    """Builds a float graph. Every node that nothing reads becomes an output."""

    def __init__(self, seed=0):
        self.rng, self.nodes = np.random.default_rng(seed), {}

    def add(self, op, *inputs, relu=False, name=None):
        name = name or f"{type(op).__name__.lower()}{len(self.nodes)}"
        shape = op.shape(*(self.nodes[source].shape for source in inputs))
        self.nodes[name] = Node(name, op, inputs, shape, relu)
        return name

    def input(self, height, width, channels):
        return self.add(Input((height, width, channels)))

    def shape(self, name) -> Shape:
        return self.nodes[name].shape

    def weights(self, outputs, window, inputs, groups=1):
        """Channels differ in scale, so that their shifts do."""
        shape = outputs, *window.kernel, inputs // groups
        scales = 2 ** self.rng.uniform(-1.5, 1, (outputs, 1, 1, 1)) / np.prod(shape[1:]) ** 0.5
        bias = self.rng.normal(0, 0.2, outputs)
        return Conv(self.rng.normal(size=shape) * scales, bias, window, groups)

    def conv(self, source, outputs, window=None, groups=1, relu=True, name=None):
        window = window or Window((3, 3), before=(1, 1), after=(1, 1))
        op = self.weights(outputs, window, self.shape(source).channels, groups)
        return self.add(op, source, relu=relu, name=name)

    def tree(
        self, source, parents, types, radius, pairing="tied", candidates=3, reach=3, extras=()
    ):
        """`extras` are any of "tables", "shifts" and "maps", for which no heads are fused."""
        edges = len(parents) - 1
        offsets = self.rng.integers(-reach, reach + 1, (edges, types, 2)).tolist()
        offsets = tuple(tuple(map(tuple, edge)) for edge in offsets)
        rows = len(parents) * (3 if "shifts" in extras else 1) + 2 * edges * types
        if "maps" in extras:
            source = self.conv(source, rows, Window((1, 2), after=(0, 1)), relu=False)
            heads = scale(self.rng.normal(size=rows), np.zeros(rows))
        else:
            heads = self.weights(rows, Window(), self.shape(source).channels)
        steps = np.arange(-radius, radius + 1)
        w = self.rng.uniform(0, 0.1, (4, edges, types, 1))
        costs = (w[0] - 0.05) * steps + w[1] * steps**2, (w[2] - 0.05) * steps + w[3] * steps**2
        if "tables" in extras:
            costs = self.tables(edges, types, radius=radius)
        skeleton = Skeleton(tuple(parents), offsets, radius, pairing)
        return self.add(Tree(heads, skeleton, *costs, candidates), source)

    def tables(self, *kernels, radius):
        side = 2 * radius + 1
        return self.rng.uniform(-0.3, 1, (*kernels, side, side)), np.zeros((*kernels, side))

    def graph(self, *also):
        read = {name for node in self.nodes.values() for name in node.inputs}
        ends = [name for name in self.nodes if name not in read] + list(also)
        starts = [name for name, node in self.nodes.items() if not node.inputs]
        layouts = ["poses" if isinstance(self.nodes[name].op, Tree) else "CHW" for name in ends]
        return Graph(
            tuple(self.nodes.values()),
            tuple(Terminal(name, name, "CHW") for name in starts),
            tuple(Terminal(f"out_{n}", n, layout) for n, layout in zip(ends, layouts, strict=True)),
        )

    def integer(self, *also, widths=None, preprocessing=None):
        real = lower(self.graph(*also), preprocessing)
        shapes = [(2, *real[terminal.node].shape) for terminal in real.inputs]
        data = [
            self.rng.integers(0, 256, shape) if preprocessing else self.rng.normal(size=shape)
            for shape in shapes
        ]
        return quantise(real, calibrate(real, [data]), widths or Widths(activations={"*": 8}))


def random_window(rng, dilate=True):
    def pair(low, high):
        return tuple(rng.integers(low, high + 1, 2).tolist())

    return Window(pair(1, 4), pair(1, 3), pair(1, 2 if dilate else 1), pair(0, 3), pair(0, 3))


def fan(sketch, count, grow):
    """`count` branches off one input. Windows that do not suit its size are drawn again."""
    x = sketch.input(*sketch.rng.integers(3, 10, 2).tolist(), 6)
    while len(sketch.nodes) <= count:
        try:
            grow(x)
        except Unsupported:
            continue


def random_convolutions(sketch, count):
    rng = sketch.rng

    def grow(x):
        groups = int(rng.choice([1, 1, 2, 3, 6]))
        outputs = groups * int(rng.integers(1, 6))
        sketch.conv(x, outputs, random_window(rng), groups, relu=bool(rng.integers(2)))

    fan(sketch, count, grow)


def random_trees(sketch):
    """Between them: both pairings, tables, shifts and finished maps, at borders and on ties."""
    x = sketch.input(*sketch.rng.integers(4, 9, 2).tolist(), 5)
    choices = [(), ("tables", "shifts"), ("maps", "tables"), ("maps", "shifts")]
    extras = (choices[i] for i in np.roll(np.arange(4), sketch.rng.integers(4)))
    sketch.tree(x, [2, 2, -1, 0, 0, 3], types=3, radius=2, extras=next(extras))
    sketch.tree(x, [-1, 0, 1], 3, 1, "cartesian", candidates=9, extras=next(extras))
    # Offsets this long leave most roots, or all, with no place for a child.
    sketch.tree(x, [1, -1, 1], types=1, radius=0, reach=6, candidates=1, extras=next(extras))
    cell = sketch.conv(x, 2, Window(sketch.shape(x)[:2]))
    sketch.tree(cell, [-1, 0], types=2, radius=3, extras=next(extras))
    sketch.tree(x, [1, -1], types=2, radius=1, reach=1, extras=("maps", "tables", "shifts"))


def random_widths(sketch):
    rounded = [name for name, node in sketch.nodes.items() if node.op.rounds]
    weighted = [name for name, node in sketch.nodes.items() if node.op.has_weights]
    return Widths(*({n: int(sketch.rng.integers(4, 17)) for n in ns} for ns in (weighted, rounded)))


@dataclass
class Restricted:
    """A back end that offers, for each node, only `choose(its kernels)`."""

    backend: object
    choose: object

    def kernels(self, node, graph, board):
        return [self.choose(list(self.backend.kernels(node, graph, board)))]

    def __getattr__(self, name):
        return getattr(self.backend, name)


def at_random(backend, seed):
    rng = np.random.default_rng(seed)
    return Restricted(backend, lambda kernels: kernels[rng.integers(len(kernels))])


def project(plan, backend, folder):
    """Enough of a bundle to simulate."""
    backend.write(plan, folder / "project")
    (folder / "plan.json").write_text(json.dumps(plan.summary()))
    (folder / "board.toml").write_text(plan.design.board.to_toml())
    camera = Camera(1, plan.inputs.ports[0].shape[:2], "rgb", pictures=False)
    ends = plan.inputs, plan.outputs, camera, None
    return Bundle(folder, Manifest(plan.design.board.name, backend.name, 100.0, *ends))


def frames(packet, seed=0):
    """Noise over the whole range, only its extremes, mild noise, and a flat frame full of ties."""
    rng = np.random.default_rng(seed)
    return [
        np.stack(
            [
                rng.integers(port.lowest, port.highest + 1, port.shape),
                rng.choice([port.lowest, port.highest], port.shape),
                rng.integers(port.lowest // 3, port.highest // 3 + 1, port.shape),
                np.ones(port.shape, int),
            ]
        )
        for port in packet.ports
    ]


def packets(packet, inputs):
    return [packet.pack(x, counter=n).tobytes() for n, x in enumerate(zip(*inputs, strict=True))]


def assert_exact(graph, backend, folder, board=ROOMY):
    """Every layer and every packet, on frames back to back through the planned FIFOs."""
    plan = make_plan(graph, board, backend)
    inputs, reference = frames(plan.inputs), Reference(plan.graph)
    bundle = project(plan, backend, folder)
    assert getattr(backend, "lint", lambda _: [])(bundle) == []
    with backend.simulate(bundle) as core:
        trace = core.trace(packets(plan.inputs, inputs))
    assert trace.fault is None, trace.fault
    labels = {stage.name: stage.kernel.label for stage in plan.stages}
    for name, wanted in reference.trace(inputs).items():
        if name in trace.layers:
            got = trace.layers[name][: wanted.size].reshape(wanted.shape)
            np.testing.assert_array_equal(got, wanted, f"{name}: {labels.get(name)}")
    assert trace.packets[:4] == packets(plan.outputs, reference.run_batch(inputs))
    return plan


def with_depth(plan, name, depth):
    fifos = [replace(fifo, depth=depth) if fifo.name == name else fifo for fifo in plan.fifos]
    return replace(plan, fifos=tuple(fifos))
