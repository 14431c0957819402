"""From ONNX to a project by qonnx's clean-up and stock hls4ml: MODEL.onnx FOLDER."""

import sys

import hls4ml
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.transformation.channels_last import ConvertToChannelsLastAndClean
from qonnx.transformation.gemm_to_matmul import GemmToMatMul
from qonnx.util.cleanup import cleanup_model


def main(source: str, folder: str) -> None:
    model = cleanup_model(ModelWrapper(source))
    model = model.transform(ConvertToChannelsLastAndClean(make_input_channels_last=True))
    model = cleanup_model(model.transform(GemmToMatMul()))
    config = hls4ml.utils.config_from_onnx_model(model, granularity="name", backend="Vitis")
    config["Model"]["Strategy"] = "Resource"
    hls4ml.converters.convert_from_onnx_model(
        model, output_dir=folder, hls_config=config, backend="Vitis", io_type="io_stream"
    ).write()


if __name__ == "__main__":
    main(*sys.argv[1:])
