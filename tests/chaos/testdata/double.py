"""Writes an ONNX model that doubles its input to each path given."""

import sys

import onnx.parser

MODEL = """<ir_version: 8, opset_import: ["": 17]>
double (float[rows, width] INPUT0) => (float[rows, width] OUTPUT0) { OUTPUT0 = Add(INPUT0, INPUT0) }"""

for path in sys.argv[1:]:
    onnx.save(onnx.parser.parse_model(MODEL), path)
