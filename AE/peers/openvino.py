"""Runs an ONNX model in OpenVINO, set for latency. It keeps float32, where its default may be bfloat16."""

import sys

from supersonic_tasks.tvm.measure.runtimes import Run


def opened(file: str, threads: int) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses a stub that sends nothing.
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(file, "CPU", settings).create_infer_request()
    return lambda inputs: list(request.infer(list(inputs), share_inputs=True, share_outputs=True).values())
