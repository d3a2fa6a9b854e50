import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests):
        (request,) = requests
        x, twin = (pb.get_input_tensor_by_name(request, name).as_numpy() for name in ("X", "TWIN"))
        x[-1] += 1
        return [pb.InferenceResponse([pb.Tensor("Y", x), pb.Tensor("TWIN_OUT", twin)])]
