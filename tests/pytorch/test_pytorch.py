"""The server against PyTorch run directly. `make test-pytorch` runs it, in a Python that has PyTorch."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Optional

import numpy as np
import pytest
import torch
import tritonclient.grpc as grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
from conftest import ROOT, serve, write_files

PYTHON = "--python=" + sys.executable
GPU = torch.cuda.is_available()
KIND, DEVICE = ("KIND_GPU", "cuda") if GPU else ("KIND_CPU", "cpu")
A, B = np.float32([[1, 2, 3]]), np.float32([[10, 20, 40]])


def infer(server, model, **arrays):
    inputs = [grpc.InferInput(name, a.shape, np_to_triton_dtype(a.dtype)).set_data_from_numpy(a) for name, a in arrays.items()]
    with grpc.InferenceServerClient(server.grpc) as client:
        result = client.infer(model, inputs)
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


class Pair(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor):
        return a - b, a * b


class Keyed(torch.nn.Module):
    def forward(self, x: dict[str, torch.Tensor]):
        return {"difference": x["a"] - x["b"], "product": x["a"] * x["b"]}


class Defaulted(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: Optional[torch.Tensor] = None):  # noqa: UP045
        return -a if b is None else a - b


class Text(torch.nn.Module):
    def forward(self, words: list[str]) -> list[str]:
        return [word + "!" for word in words]


def config(inputs, outputs, kind="FP32", batch=4, extra=""):
    lines = [f'backend: "pytorch" max_batch_size: {batch} instance_group {{ kind: {KIND} }}']
    lines += [f'input {{ name: "{name}" data_type: TYPE_{kind} dims: -1 {extra} }}' for name in inputs]
    lines += [f'output {{ name: "{name}" data_type: TYPE_{kind} dims: -1 }}' for name in outputs]
    return "\n".join(lines)


# By model: its file, the inputs for b and a, and the outputs for the product and the difference.
PAIRS = {
    "named": ("pair.pt", ["b", "a"], ["P__1", "D__0"]),
    "indexed": ("pair.pt", ["B__1", "A__0"], ["P__1", "D__0"]),
    "keyed": ("keyed.pt", ["b", "a"], ["product", "difference"]),
    "exported": ("exported.pt2", ["b", "a"], ["RESULT[1]", "RESULT[0]"]),
    "compiled": ("compiled.pt2", ["KWARGS[b]", "ARGS[0]"], ["OUTPUT__1", "OUTPUT__0"]),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    made = tmp_path_factory.mktemp("made")
    for module in Pair, Keyed, Defaulted, Text:
        torch.jit.script(module()).save(made / f"{module.__name__.lower()}.pt")
    a, b = (torch.from_numpy(array).to(DEVICE) for array in (A, B))
    program = torch.export.export(Pair(), (a,), {"b": b})
    torch.export.save(program, made / "exported.pt2")
    torch._inductor.aoti_compile_and_package(program, package_path=str(made / "compiled.pt2"))
    models = {name: (file, config(inputs, outputs)) for name, (file, inputs, outputs) in PAIRS.items()}
    models["ordered"] = "pair.pt", config(["p", "q"], ["r"]) + " dynamic_batching { max_queue_delay_microseconds: 500000 }"
    models["defaulted"] = "defaulted.pt", config(["a", "b"], ["y"], extra="optional: true")
    models["text"] = "text.pt", config(["words"], ["y"], "STRING", 0)
    files = {f"{name}/config.pbtxt": text for name, (_, text) in models.items()}
    files |= {f"{name}/1/model{Path(file).suffix}": (made / file).read_bytes() for name, (file, _) in models.items()}
    with serve(write_files(tmp_path_factory.mktemp("models"), files), PYTHON) as server:
        yield server


@pytest.mark.parametrize("model", PAIRS)
def test_tensors_are_named_as_in_triton(server, model):
    _, (b, a), (product, difference) = PAIRS[model]
    np.testing.assert_equal(infer(server, model, **{a: A, b: B}), {product: A * B, difference: A - B})


def test_a_batch_runs_once_and_is_split_again(server):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: infer(server, "ordered", p=A + i, q=B)["r"], range(4)))
    np.testing.assert_equal(results, [A + i - B for i in range(4)])
    with grpc.InferenceServerClient(server.grpc) as client:
        assert client.get_inference_statistics("ordered").model_stats[0].execution_count < 4


def test_optional_inputs_text_and_errors(server):
    np.testing.assert_equal(infer(server, "defaulted", a=A)["y"], -A)
    assert infer(server, "text", words=np.array(["é", ""], dtype=object))["y"].tolist() == ["é!".encode(), b"!"]
    with pytest.raises(InferenceServerException, match="must match the size"):
        infer(server, "named", a=A, b=B[:, :2])


def test_yolo11n_as_a_model_py(tmp_path):
    import cv2
    from ultralytics import ASSETS, YOLO

    repository = shutil.copytree(ROOT / "model_repository/gpu", tmp_path / "models")
    data = os.environ.get("NESO_TESTDATA")
    direct = YOLO(Path(data, "yolo11n/yolo11n.pt") if data else tmp_path / "yolo11n.pt")  # which Ultralytics downloads
    shutil.copy(direct.ckpt_path, repository / "yolov11/1/weights.pt")
    settings = repository / "yolov11/config.pbtxt"
    settings.write_text(settings.read_text().replace("KIND_GPU count: 2", KIND))
    pixels = np.stack([cv2.resize(cv2.imread(str(ASSETS / name)), (640, 640)) for name in ("bus.jpg", "zidane.jpg")])
    images = np.ascontiguousarray(pixels[..., ::-1].transpose(0, 3, 1, 2), np.float32) / 255
    with torch.inference_mode():
        expected = direct.model.fuse().eval().to(DEVICE)(torch.from_numpy(images).to(DEVICE))[0].cpu().numpy()
    with serve(repository, PYTHON) as server, ThreadPoolExecutor() as pool:
        parts = pool.map(lambda batch: infer(server, "yolov11", images=batch)["output0"], [images, images[:1], images[1:]])
        actual = np.concatenate(list(parts))
    assert expected[:, 4].max(axis=1).min() > 0.7  # both pictures show people
    print("largest difference:", np.abs(actual - np.tile(expected, (2, 1, 1))).max())
    np.testing.assert_allclose(actual, np.tile(expected, (2, 1, 1)), rtol=1e-3, atol=1e-2)


class Encoder(torch.nn.Module):
    def __init__(self, bert):
        super().__init__()
        self.bert = bert

    def forward(self, input_ids, attention_mask):
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def test_bert_as_torchscript_from_a_yaml_file(tmp_path):
    from transformers import AutoModel, AutoTokenizer

    name = "google-bert/bert-base-uncased"
    texts = ["Neso is a moon of Neptune.", "It has the longest year of any moon that we know.", "Short."]
    tokens = AutoTokenizer.from_pretrained(name)(texts, padding="max_length", max_length=128, return_tensors="pt")
    ids, mask = tokens["input_ids"], tokens["attention_mask"]
    direct = Encoder(AutoModel.from_pretrained(name, attn_implementation="eager")).eval()
    with torch.no_grad():
        torch.jit.trace(direct, (ids[:2], mask[:2]), check_trace=False).save(tmp_path / "bert.pt")
        expected = direct(ids, mask).numpy()
    (tmp_path / "model.yaml").write_text("""
scheduler: lws
name: bert
model: bert.pt
inputs:
  - { name: "input_ids", data_type: "TYPE_INT64", dims: [1, 128] }
  - { name: "attention_mask", data_type: "TYPE_INT64", dims: [1, 128] }
outputs:
  - { name: "output0", data_type: "TYPE_FP32", dims: [1, 128, 768] }
max_batch_size: 32
batch_coalesce_timeout_ms: 1000
dynamic_batching: true
use_cpu: true
group_cpu_by_numa: true
pool_size: 12
""")

    def embed(i):
        return infer(server, "bert", input_ids=ids[i : i + 1].numpy(), attention_mask=mask[i : i + 1].numpy())["output0"]

    (tmp_path / "empty").mkdir()
    with serve(tmp_path / "empty", PYTHON, f"--config={tmp_path}/model.yaml") as server, ThreadPoolExecutor() as pool:
        actual = np.concatenate(list(pool.map(embed, range(len(texts)))))
    print("largest difference:", np.abs(actual - expected).max())
    np.testing.assert_allclose(actual, expected, atol=1e-4)
