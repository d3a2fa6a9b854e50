"""Ragged batches, implicit state, warm-up and the cache, on real ONNX models."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as grpc
from conftest import NESO, serve, write_files
from onnx import parser


def onnx(text):
    return parser.parse_model('<ir_version: 8, opset_import: ["": 17]> ' + text).SerializeToString()


SUM_AND_DIFFERENCE = onnx(
    "g (int32[n,1] X, int32[n,1] S) => (int32[n,1] SUM, int32[n,1] DIFF) { SUM = Add(X, S) DIFF = Sub(X, S) }"
)
X = 'input { name: "X" data_type: TYPE_INT32 dims: [1] }'
MODELS = {
    "ragged/1/model.onnx": onnx("g (int32[k] X, int32[n] E) => (int32[k] Y, int32[n] END) { Y = Neg(X) END = Identity(E) }"),
    "ragged/config.pbtxt": """max_batch_size: 8
        dynamic_batching { preferred_batch_size: 3 max_queue_delay_microseconds: 9000000 }
        input { name: "X" data_type: TYPE_INT32 dims: [-1] allow_ragged_batch: true }
        output { name: "Y" data_type: TYPE_INT32 dims: [-1] }
        output { name: "END" data_type: TYPE_INT32 dims: [1] reshape {} }
        batch_input { kind: BATCH_ACCUMULATED_ELEMENT_COUNT target_name: "E" data_type: TYPE_INT32 source_input: "X" }
        batch_output { kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "Y" source_input: "X" }""",
    "total/1/model.onnx": SUM_AND_DIFFERENCE,
    "total/initial_state/hundred": np.int32([100]).tobytes(),
    "total/config.pbtxt": f"""max_batch_size: 4 {X} output {{ name: "DIFF" data_type: TYPE_INT32 dims: [1] }}
        sequence_batching {{ max_sequence_idle_microseconds: 60000000 state {{
            input_name: "S" output_name: "SUM" data_type: TYPE_INT32 dims: [1]
            initial_state {{ name: "start" data_type: TYPE_INT32 dims: [1] data_file: "hundred" }} }} }}""",
    "pair/1/model.onnx": SUM_AND_DIFFERENCE,
    "pair/config.pbtxt": "max_batch_size: 2 dynamic_batching { max_queue_delay_microseconds: 60000000 }",
    "cached/1/model.onnx": SUM_AND_DIFFERENCE,
    "cached/warmup/five": np.int32([5]).tobytes(),
    "cached/config.pbtxt": """response_cache { enable: true } model_warmup { name: "w" batch_size: 2 count: 2
        inputs { key: "X" value { data_type: TYPE_INT32 dims: [1] random_data: true } }
        inputs { key: "S" value { data_type: TYPE_INT32 dims: [1] input_data_file: "five" } } }""",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serve(write_files(tmp_path_factory.mktemp("models"), MODELS), "--cache-config", "local,size=1000000") as server:
        yield grpc.InferenceServerClient(server.grpc)


def infer(client, model, tensors, outputs=(), **options):
    inputs = [grpc.InferInput(k, [1, len(v)], "INT32").set_data_from_numpy(np.int32([v])) for k, v in tensors.items()]
    result = client.infer(model, inputs, outputs=[grpc.InferRequestedOutput(name) for name in outputs], **options)
    return {out.name: result.as_numpy(out.name)[0].tolist() for out in result.get_response().outputs}


def test_a_ragged_batch_is_laid_end_to_end_and_scattered_back(client):
    rows = [[1, 2], [3, 4, 5, 6, 7], [8]]
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda row: infer(client, "ragged", {"X": row}), rows))
    assert [reply["Y"] for reply in replies] == [[-v for v in row] for row in rows]
    replies.sort(key=lambda reply: reply["END"])
    assert [reply["END"][0] for reply in replies] == np.cumsum([len(reply["Y"]) for reply in replies]).tolist()


def test_state_starts_from_its_file_and_stays_hidden(client):
    assert infer(client, "total", {"X": [1]}, sequence_id=1, sequence_start=True) == {"DIFF": [-99]}
    assert infer(client, "total", {"X": [7]}, sequence_id="b", sequence_start=True) == {"DIFF": [-93]}
    assert infer(client, "total", {"X": [0]}, sequence_id=1, sequence_end=True) == {"DIFF": [-101]}
    assert infer(client, "total", {"X": [0]}, sequence_id="b", sequence_end=True) == {"DIFF": [-107]}


def test_callers_in_one_batch_get_only_the_outputs_they_named(client):
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda name: infer(client, "pair", {"X": [5], "S": [3]}, [name]), ["SUM", "DIFF"])
    assert list(replies) == [{"SUM": [8]}, {"DIFF": [2]}]


def test_the_cache_answers_repeats_and_warm_up_is_not_counted(client):
    for parameters in None, None, {"mode": "other"}:
        assert infer(client, "cached", {"X": [5], "S": [3]}, parameters=parameters) == {"SUM": [8], "DIFF": [2]}
    stats = client.get_inference_statistics("cached").model_stats[0]
    assert (stats.execution_count, stats.inference_stats.cache_hit.count, stats.inference_stats.cache_miss.count) == (2, 1, 2)


def test_a_warm_up_that_the_model_rejects_fails_the_load(tmp_path):
    write_files(
        tmp_path,
        {
            "m/1/model.onnx": onnx("g (int32[k] X) => (int32[2] Y) <int64[1] s = {2}> { Y = Reshape(X, s) }"),
            "m/config.pbtxt": """model_warmup { name: "three" batch_size: 1
                inputs { key: "X" value { data_type: TYPE_INT32 dims: [3] zero_data: true } } }""",
        },
    )
    result = subprocess.run(
        [*NESO, "--model-repository", tmp_path, "--allow-metrics=false"], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1 and "sample 'three'" in result.stderr and "Reshape" in result.stderr
