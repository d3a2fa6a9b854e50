# The REST routes that grpc-gateway serves. Of two that match a path, the later wins.
type: google.api.Service
config_version: 3
http:
  rules:
    - selector: inference.GRPCInferenceService.ServerLive
      get: /v2/health/live
    - selector: inference.GRPCInferenceService.ServerReady
      get: /v2/health/ready
    - selector: inference.GRPCInferenceService.ServerMetadata
      get: /v2
    - selector: inference.GRPCInferenceService.ModelMetadata
      get: /v2/models/{name}
      additional_bindings:
        - get: /v2/models/{name}/versions/{version}
    - selector: inference.GRPCInferenceService.ModelReady
      get: /v2/models/{name}/ready
      additional_bindings:
        - get: /v2/models/{name}/versions/{version}/ready
    - selector: inference.GRPCInferenceService.ModelConfig
      get: /v2/models/{name}/config
      additional_bindings:
        - get: /v2/models/{name}/versions/{version}/config
    - selector: inference.GRPCInferenceService.ModelStatistics
      get: /v2/models/stats
      additional_bindings:
        - get: /v2/models/{name}/stats
        - get: /v2/models/{name}/versions/{version}/stats
    - selector: inference.GRPCInferenceService.RepositoryIndex
      post: /v2/repository/index
      body: "*"
    - selector: inference.GRPCInferenceService.RepositoryModelLoad
      post: /v2/repository/models/{model_name}/load
      body: "*"
    - selector: inference.GRPCInferenceService.RepositoryModelUnload
      post: /v2/repository/models/{model_name}/unload
      body: "*"
    - selector: inference.GRPCInferenceService.SystemSharedMemoryStatus
      get: /v2/systemsharedmemory/status
      additional_bindings:
        - get: /v2/systemsharedmemory/region/{name}/status
    - selector: inference.GRPCInferenceService.SystemSharedMemoryRegister
      post: /v2/systemsharedmemory/region/{name}/register
      body: "*"
    - selector: inference.GRPCInferenceService.SystemSharedMemoryUnregister
      post: /v2/systemsharedmemory/unregister
      body: "*"
      additional_bindings:
        - post: /v2/systemsharedmemory/region/{name}/unregister
          body: "*"
    - selector: inference.GRPCInferenceService.CudaSharedMemoryStatus
      get: /v2/cudasharedmemory/status
      additional_bindings:
        - get: /v2/cudasharedmemory/region/{name}/status
    - selector: inference.GRPCInferenceService.CudaSharedMemoryRegister
      post: /v2/cudasharedmemory/region/{name}/register
      body: "*"
    - selector: inference.GRPCInferenceService.CudaSharedMemoryUnregister
      post: /v2/cudasharedmemory/unregister
      body: "*"
      additional_bindings:
        - post: /v2/cudasharedmemory/region/{name}/unregister
          body: "*"
    - selector: inference.GRPCInferenceService.TraceSetting
      get: /v2/trace/setting
      additional_bindings:
        - post: /v2/trace/setting
          body: "*"
        - get: /v2/models/{model_name}/trace/setting
        - post: /v2/models/{model_name}/trace/setting
          body: "*"
    - selector: inference.GRPCInferenceService.LogSettings
      get: /v2/logging
      additional_bindings:
        - post: /v2/logging
          body: "*"
