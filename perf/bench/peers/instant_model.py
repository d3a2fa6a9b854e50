"""Writes a detector that takes no time: whatever 384x640 image it gets, it gives YOLO11's table with one box.

usage: instant_model.py OUT.onnx
"""

import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

table = np.zeros((1, 84, 5040), np.float32)
table[0, :5, 0] = 320, 192, 100, 100, 0.9
graph = helper.make_graph(
    [helper.make_node("Identity", ["table"], ["output0"])],
    "instant",
    [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 384, 640])],
    [helper.make_tensor_value_info("output0", TensorProto.FLOAT, table.shape)],
    [numpy_helper.from_array(table, "table")],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
helper.set_model_props(model, {"task": "detect"})
onnx.save(model, sys.argv[1])
