"""Has no config.pbtxt. It returns each input, of any type."""

import triton_python_backend_utils as pb

TYPES = [*pb.TRITON_STRING_TO_NUMPY, "TYPE_BF16"]


class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config):
        for name in TYPES:
            config.add_input({"name": name, "data_type": name, "dims": [-1], "optional": True})
            config.add_output({"name": name + "_OUT", "data_type": name, "dims": [-1]})
        config.set_max_batch_size(4)
        config.set_dynamic_batching()
        config.set_model_transaction_policy({"decoupled": False})
        return config

    def execute(self, requests):
        return [pb.InferenceResponse([mirror(tensor) for tensor in request.inputs()]) for request in requests]


def mirror(tensor):
    name = tensor.name() + "_OUT"
    return pb.Tensor.from_dlpack(name, tensor.to_dlpack()) if "BF16" in name else pb.Tensor(name, tensor.as_numpy())
