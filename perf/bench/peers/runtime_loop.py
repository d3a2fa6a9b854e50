"""Calls a runtime in a loop on one thread, with inputs of ones, and prints runs a second.

usage: runtime_loop.py onnxruntime|openvino MODEL.onnx SECONDS NAME:DTYPE:1,2,3...
The first line of output is the folder of the runtime's libraries.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def load(runtime: str, path: str, inputs: dict[str, np.ndarray]) -> tuple[Callable[[], object], Path]:
    if runtime == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        return lambda: session.run(None, inputs), Path(onnxruntime.__file__).parent / "capi"

    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True), Path(openvino.__file__).parent / "libs"


def main() -> None:
    runtime, path, seconds, *specs = sys.argv[1:]
    fields = (spec.split(":") for spec in specs)
    run, libraries = load(
        runtime, path, {name: np.ones([int(n) for n in dims.split(",")], dtype) for name, dtype, dims in fields}
    )
    run()
    start, runs = time.perf_counter(), 0
    while time.perf_counter() - start < float(seconds):
        run()
        runs += 1
    print(libraries, runs / (time.perf_counter() - start), sep="\n")


if __name__ == "__main__":
    main()
