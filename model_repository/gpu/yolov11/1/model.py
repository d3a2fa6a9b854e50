"""An Ultralytics detector in PyTorch, on whichever device its instance group names."""

from pathlib import Path

import numpy as np
import torch
import triton_python_backend_utils as pb_utils
from ultralytics import YOLO


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        on_gpu = args["model_instance_kind"] == "GPU"
        self.device = torch.device(f"cuda:{args['model_instance_device_id']}" if on_gpu else "cpu")
        weights = Path(pb_utils.get_model_dir(), "weights.pt").resolve(strict=True)
        self.network = YOLO(weights).model.fuse(verbose=False).eval().to(self.device)

    def execute(self, requests: list[pb_utils.InferenceRequest]) -> list[pb_utils.InferenceResponse]:
        images = [torch.from_numpy(pb_utils.get_input_tensor_by_name(request, "images").as_numpy()) for request in requests]
        with torch.inference_mode():
            predictions = self.network(torch.cat([part.to(self.device) for part in images]))[0].cpu().numpy()
        parts = np.split(predictions, np.cumsum([len(part) for part in images[:-1]], dtype=int))
        return [pb_utils.InferenceResponse([pb_utils.Tensor("output0", part)]) for part in parts]
