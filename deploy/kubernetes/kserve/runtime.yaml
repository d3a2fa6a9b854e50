# An InferenceService moves from Triton by naming `runtime: neso`.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: neso
spec:
  annotations: {prometheus.kserve.io/port: "8002", prometheus.kserve.io/path: /metrics}
  protocolVersions: [v2, grpc-v2]
  supportedModelFormats:
    - {name: triton, version: "2"}
    - {name: onnx, version: "1"}
    - {name: openvino}
  containers:
    - name: kserve-container
      image: neso
      args: [serve, --model-repository=/mnt/models, --http-port=8080, --grpc-port=9000, --exit-delay-secs=5, --exit-timeout-secs=20]
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
