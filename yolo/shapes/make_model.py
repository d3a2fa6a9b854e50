"""Writes a tiny detector with YOLO11's tensor layout that finds red, green and blue shapes.

usage: make_model.py OUT.onnx

It has no trained weights. A pixel belongs to a colour when that channel is well
above the other two. An anchor's score is the share of its cell in that colour,
and its box spans all of that colour nearby, so shapes of one colour must keep apart.
"""

import sys
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

NAMES = {0: "red", 1: "green", 2: "blue"}
STRIDE = 8
REACH = 15  # cells on each side of an anchor
FAR = 4096.0  # beyond any coordinate, so that FAR - x is positive


class Graph:
    """Collects nodes and constants, and names them."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def const(self, value: Any, dtype: type = np.float32) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def ints(self, *values: int) -> str:
        return self.const(values, np.int64)

    def op(self, kind: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def above(self, x: str, limit: float) -> str:
        return self.op("Cast", self.op("Greater", x, self.const(limit)), to=TensorProto.FLOAT)

    def coordinates(self, axis: int, shape: tuple[int, ...]) -> str:
        size = self.op("Gather", self.op("Shape", "images"), self.const(axis, np.int64))
        count = self.op("Cast", size, to=TensorProto.FLOAT)
        return self.op("Reshape", self.op("Range", self.const(0), count, self.const(1)), self.ints(*shape))


def build() -> onnx.ModelProto:
    g = Graph()
    cell: dict[str, Any] = {"kernel_shape": [STRIDE] * 2, "strides": [STRIDE] * 2}
    contrast = (2 * np.eye(3) - 1).reshape(3, 3, 1, 1)
    mask = g.above(g.op("Conv", "images", g.const(contrast)), 0.3)
    scores = g.op("AveragePool", mask, **cell)
    # Only a cell that is mostly one colour proposes a box.
    owner = g.above(scores, 0.5)

    def nearby_max(values: str) -> str:
        x = g.op("MaxPool", g.op("Mul", mask, values), **cell)
        x = g.op("MaxPool", x, kernel_shape=[1, 2 * REACH + 1], pads=[0, REACH, 0, REACH])
        x = g.op("MaxPool", x, kernel_shape=[2 * REACH + 1, 1], pads=[REACH, 0, REACH, 0])
        return g.op("ReduceSum", g.op("Mul", x, owner), g.ints(1))

    centres, sizes = [], []
    for at in g.coordinates(3, (1, 1, 1, -1)), g.coordinates(2, (1, 1, -1, 1)):
        low = g.op("Sub", g.const(FAR), nearby_max(g.op("Sub", g.const(FAR), at)))
        high = nearby_max(g.op("Add", at, g.const(1)))
        centres.append(g.op("Mul", g.op("Add", low, high), g.const(0.5)))
        sizes.append(g.op("Sub", high, low))
    grid = g.op("Concat", *centres, *sizes, g.op("Mul", scores, owner), axis=1)

    # YOLO11 has anchors at strides 8, 16 and 32.
    fields = 4 + len(NAMES)
    levels = [g.op("Slice", grid, g.ints(0, 0), g.ints(2**31, 2**31), g.ints(2, 3), g.ints(n, n)) for n in (1, 2, 4)]
    g.op("Concat", *(g.op("Reshape", level, g.ints(0, fields, -1)) for level in levels), axis=2, name="output0")

    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, "height", "width"])
    output = helper.make_tensor_value_info("output0", TensorProto.FLOAT, ["batch", fields, "anchors"])
    graph = helper.make_graph(g.nodes, "shapes", [images], [output], g.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"task": "detect", "stride": "32", "imgsz": "[640, 640]", "names": str(NAMES)})
    onnx.checker.check_model(model)
    return model


if __name__ == "__main__":
    onnx.save(build(), sys.argv[1])
