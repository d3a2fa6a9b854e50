"""The pytorch backend: TorchScript, and .pt2 files from torch.export or AOTInductor."""

from __future__ import annotations

import json
import os
import zipfile
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from . import binding
from .errors import TritonModelException
from .request import InferenceRequest, InferenceResponse
from .server import get_model_dir
from .tensor import BYTES, Tensor


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        parameters = {key: value["string_value"].strip() for key, value in config["parameters"].items()}
        if count := parameters.get("INTRA_OP_THREAD_COUNT"):
            torch.set_num_threads(int(count))
        if count := parameters.get("INTER_OP_THREAD_COUNT"):
            torch.set_num_interop_threads(int(count))
        self._optimize = not _flag(parameters, "DISABLE_OPTIMIZED_EXECUTION", False)
        self._no_gradients = torch.inference_mode if _flag(parameters, "INFERENCE_MODE", True) else torch.no_grad
        self._device = _device(args["model_instance_kind"], int(args["model_instance_device_id"]))
        self._types = binding.output_types(config)
        self._outputs: dict[Any, dict[str, int]] = {}  # by the structure of the result
        file = os.path.join(get_model_dir(), config["default_model_filename"])
        load = _load_pt2 if file.endswith(".pt2") or config["platform"] == "torch_aoti" else _load_script
        self._forward = load(file, self._device, binding.input_names(config))

    def execute(self, requests: list[InferenceRequest]) -> list[InferenceResponse]:
        with self._no_gradients(), torch.jit.optimized_execution(self._optimize):
            return [self._run(request) for request in requests]

    def _run(self, request: InferenceRequest) -> InferenceResponse:
        result = self._forward({tensor.name(): _to_torch(tensor, self._device) for tensor in request.inputs()})
        leaves = pytree.tree_flatten_with_path(result, is_leaf=_is_text)[0]
        paths = tuple(path for path, _ in leaves)
        if paths not in self._outputs:
            self._outputs[paths] = binding.positions("output", self._types, [_names("RESULT", path) for path in paths])
        outputs = [_from_torch(name, leaves[i][1]) for name, i in self._outputs[paths].items()]
        return InferenceResponse(binding.check_types(outputs, self._types))


def _flag(parameters: dict[str, str], name: str, default: bool) -> bool:
    text = parameters.get(name, str(default)).lower()
    if text not in ("true", "on", "1", "false", "off", "0"):
        raise TritonModelException(f"parameter {name} must be true or false, got '{text}'")
    return text in ("true", "on", "1")


def _device(kind: str, id: int) -> Any:
    """Returns None for a model that places its own parts."""
    if kind != "GPU":
        return torch.device("cpu") if kind == "CPU" else None
    if id >= torch.cuda.device_count():
        raise TritonModelException(
            f"the instance is on GPU {id}, but PyTorch {torch.__version__} sees {torch.cuda.device_count()} GPUs"
        )
    torch.cuda.set_device(id)
    return torch.device("cuda", id)


def _load_script(file: str, device: Any, inputs: list[str]) -> Any:
    """Returns a function of the inputs by name."""
    module = torch.jit.load(file, map_location=device).eval()
    arguments = module.forward.schema.arguments[1:]
    if len(arguments) == 1 and arguments[0].type.kind() == "DictType":
        return module
    found = binding.positions("input", inputs, [[argument.name] for argument in arguments])
    if missing := [a.name for i, a in enumerate(arguments) if i not in found.values() and not a.has_default_value()]:
        raise TritonModelException(f"the config has no input for forward's {missing}")
    keywords = {name: arguments[i].name for name, i in found.items()}
    return lambda values: module(**{keywords[name]: value for name, value in values.items()})


def _load_pt2(file: str, device: Any, inputs: list[str]) -> Any:
    """Returns a function of the inputs by name."""
    with zipfile.ZipFile(file) as archive:
        compiled = any("/aotinductor/" in "/" + name for name in archive.namelist())
    if compiled:
        module = torch._inductor.aoti_load_package(file)
        built_for = module.get_metadata()["AOTI_DEVICE_KEY"]
        if device and not built_for.startswith(device.type):
            raise TritonModelException(f"{file} was compiled for {built_for}, but the instance is on {device}")
        spec = pytree.treespec_loads(module.loader.get_call_spec()[0])
        own = [""] * spec.num_leaves
    else:
        from torch.export.passes import move_to_device_pass

        program = torch.export.load(file)
        module = (move_to_device_pass(program, device) if device else program).module()
        spec, own = program.call_spec.in_spec, program.graph_signature.user_inputs
    paths = [path for path, _ in pytree.tree_flatten_with_path(pytree.tree_unflatten(range(spec.num_leaves), spec))[0]]
    found = binding.positions(
        "input", inputs, [[name, *_names(("ARGS", "KWARGS")[p[0].idx], p[1:])] for name, p in zip(own, paths)]
    )
    if len(found) < len(paths):
        raise TritonModelException(f"the model has {len(paths)} inputs, but the config lists {len(found)}")
    order = sorted(found, key=found.__getitem__)

    def forward(values: dict[str, Any]) -> Any:
        args, kwargs = pytree.tree_unflatten([values[name] for name in order], spec)
        return module(*args, **kwargs)

    return forward


def _names(root: str, path: Any) -> list[str]:
    """Returns what a config may call a part of a nested value: ROOT[a][0], or its key alone if it is not nested."""
    keys = [str(next(getattr(step, field) for field in ("key", "name", "idx") if hasattr(step, field))) for step in path]
    return [root + "".join(f"[{key}]" for key in keys), *(keys if len(keys) == 1 else ())]


def _is_text(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(element, str) for element in value)


def _to_torch(tensor: Tensor, device: Any) -> Any:
    if tensor.triton_dtype() == BYTES:
        return tensor.as_numpy().ravel().tolist()
    return torch.from_dlpack(tensor.to_dlpack()).to(device)


def _from_torch(name: str, value: Any) -> Tensor:
    if isinstance(value, torch.Tensor):
        return Tensor.from_dlpack(name, value.detach().cpu())
    if _is_text(value):
        return Tensor(name, np.array(value, dtype=object))
    raise TritonModelException(f"output '{name}' is a {type(value).__name__}, not a tensor or a list of strings")
