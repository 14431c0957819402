"""Small ONNX models written by hand, which is much quicker than exporting them."""

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper, shape_inference

from posefab.compile.calibrate import calibrate
from posefab.compile.quantise import quantise
from posefab.compile.reference import layers
from posefab.compile.widths import Widths


class Onnx:
    def __init__(self, *shape, seed=0, opset=20):
        self.shape, self.opset, self.rng = shape, opset, np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def random(self, *shape, scale=0.3):
        return self.rng.normal(0, scale, shape).astype(np.float32)

    def node(self, op, *inputs, name=None, **attributes):
        """Inputs are value names ("x" is the model's, "" is absent) or constants."""
        output = f"v{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(op, names, [output], name or output, **attributes))
        return output

    def conv(self, source, inputs, outputs, kernel=3, **attributes):
        weights = self.random(outputs, inputs, kernel, kernel)
        return self.node("Conv", source, weights, self.random(outputs), **attributes)

    def model(self, *outputs):
        def value(name, shape):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        ends = [value(name, None) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(
            self.nodes, "test", [value("x", self.shape)], ends, self.constants
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return shape_inference.infer_shapes(
            helper.make_model(graph, opset_imports=opsets, ir_version=10)
        )

    def _constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name


def run_onnx(model, x, optimise=True):
    options = onnxruntime.SessionOptions()
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    each = [session.run(None, {"x": sample[None]}) for sample in x]
    return [np.concatenate(outputs) for outputs in zip(*each, strict=True)]


def float_outputs(graph, x):
    x = torch.from_numpy(np.float32(x)).reshape(len(x), *graph[graph.inputs[0].node].shape.planar)
    found = {node.name: y for node, y, _ in layers(graph, [x])}
    return [found[output.node].numpy() for output in graph.outputs]


def integer_outputs(real, x, calibration=None, widths=None):
    """The integer graph of a lowered one, and its outputs as real numbers."""
    seen = x if calibration is None else calibration
    seen = seen.reshape(len(seen), *real[real.inputs[0].node].shape.planar).transpose(0, 2, 3, 1)
    graph = quantise(real, calibrate(real, [[seen]]), widths or Widths())
    source = graph[graph.inputs[0].node].numbers
    results = float_outputs(graph, source.round_(torch.tensor(x / source.step)).numpy())
    steps = [graph[output.node].numbers.step for output in graph.outputs]
    return graph, [y * step for y, step in zip(results, steps, strict=True)]


def relative_error(got, wanted):
    return np.linalg.norm(got.ravel() - wanted.ravel()) / np.linalg.norm(wanted)
