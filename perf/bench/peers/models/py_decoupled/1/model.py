import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            array = pb_utils.get_input_tensor_by_name(request, "INPUT0").as_numpy()
            sender = request.get_response_sender()
            for flags in 0, 0, 0, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL:
                sender.send(pb_utils.InferenceResponse([pb_utils.Tensor("OUTPUT0", array)]), flags)
