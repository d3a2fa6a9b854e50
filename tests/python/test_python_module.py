"""triton_python_backend_utils with no server, as in a model's own unit tests."""

import runpy
import sys

import numpy as np
import pytest
from conftest import ROOT

sys.path.insert(0, str(ROOT / "backends/python/lib"))
import triton_python_backend_utils as pb
from neso_worker.binding import positions


def example(name):
    return runpy.run_path(ROOT / f"model_repository/{name}/1/model.py")["TritonPythonModel"]()


def test_a_plain_model():
    request = pb.InferenceRequest(inputs=[pb.Tensor("A", np.float32([3])), pb.Tensor("B", np.float32([1]))])
    (response,) = example("add_sub").execute([request])
    assert pb.get_output_tensor_by_name(response, "SUM").as_numpy() == [4]


def test_a_decoupled_model():
    request = pb.InferenceRequest(inputs=[pb.Tensor("text_input", np.array([b"a b"], dtype=object))])
    example("words").execute([request])
    assert [response.output_tensors()[0].as_numpy()[0] for response in request.get_response_sender().sent] == [b"a", b"b"]


def test_logs_and_metrics_work_and_calls_say_why_not(capsys):
    pb.Logger.log_info("hello")
    gauge = pb.MetricFamily("g", "", pb.MetricFamily.GAUGE).Metric()
    gauge.increment(2)
    assert (gauge.value(), capsys.readouterr().err) == (2, "hello\n")
    with pytest.raises(pb.TritonModelException, match="needs the server"):
        pb.InferenceRequest(model_name="other").exec()


def test_a_metric_refuses_what_its_kind_cannot_do():
    counter, histogram = pb.MetricFamily("c", "", "counter").Metric(), pb.MetricFamily("h", "", "histogram")
    for misuse in lambda: counter.increment(-1), lambda: counter.set(1), histogram.Metric, histogram.Metric(buckets=[1]).value:
        with pytest.raises(pb.TritonModelException):
            misuse()


def test_dlpack_keeps_strides_and_outlives_its_source():
    source = np.arange(12, dtype=np.int16).reshape(3, 4)
    tensor = pb.Tensor.from_dlpack("t", source.T[::2].copy(order="F").__dlpack__())
    assert np.from_dlpack(tensor).tolist() == [[0, 4, 8], [2, 6, 10]]
    assert pb.Tensor.from_dlpack("t", source[1:, ::-2]).as_numpy().tolist() == [[7, 5], [11, 9]]
    assert pb.triton_to_numpy_type(tensor.triton_dtype()) is np.int16


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["b", "a"], [1, 0]), (["x__2", "y__0"], [2, 0]), (["b", "z"], [0, 1]), (["x__1", "0"], [0, 1])],
)
def test_tensors_bind_by_name_then_index_then_order(names, expected):
    assert list(positions("input", names, [["a"], ["b"], []]).values()) == expected


@pytest.mark.parametrize("names", [["x__2"], ["x__0", "y__0"], ["p", "q", "r"]])
def test_a_tensor_that_cannot_bind_is_an_error(names):
    with pytest.raises(pb.TritonModelException):
        positions("input", names, [["a"], ["b"]])
