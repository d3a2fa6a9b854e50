# openapi.go turns this into the OpenAPI description.
routes:
  - {call: GET /v2, summary: Describe the server, reply: ServerMetadataResponse}
  - {call: GET /v2/health/live, summary: Succeed if the server answers}
  - {call: GET /v2/health/ready, summary: Succeed if the server can take requests}
  - {call: "GET /v2/models/{name}[/versions/{version}]", summary: Describe a model's tensors, reply: ModelMetadataResponse}
  - {call: "GET /v2/models/{name}[/versions/{version}]/ready", summary: Succeed if a model can take requests}
  - {call: "GET /v2/models/{name}[/versions/{version}]/config", summary: Get a model's completed config, reply: ModelConfig}
  - {call: "GET /v2/models/{name}[/versions/{version}]/stats", summary: Get a model's statistics, reply: ModelStatisticsResponse}
  - {call: GET /v2/models/stats, summary: Get every model's statistics, reply: ModelStatisticsResponse}
  - {call: "POST /v2/models/{name}[/versions/{version}]/infer", summary: Run a model, body: InferRequest, reply: InferResponse}
  - {call: "POST /v2/models/{name}[/versions/{version}]/generate", summary: Run a model on a flat object, body: Flat, reply: Flat}
  - {call: "POST /v2/models/{name}[/versions/{version}]/generate_stream", summary: Run a model and get an event for each response, body: Flat, reply: Flat, media: text/event-stream}
  - {call: POST /v2/repository/index, summary: List the models, body: IndexRequest, reply: "[]IndexEntry"}
  - {call: "POST /v2/repository/models/{name}/load", summary: Load or reload a model, body: ControlRequest}
  - {call: "POST /v2/repository/models/{name}/unload", summary: Unload a model, body: ControlRequest}
  - {call: "GET /v2/systemsharedmemory[/region/{name}]/status", summary: List shared-memory regions, reply: "[]Region"}
  - {call: "POST /v2/systemsharedmemory/region/{name}/register", summary: Register a region, body: Region}
  - {call: "POST /v2/systemsharedmemory[/region/{name}]/unregister", summary: Unregister a region or all of them}
  - {call: "GET /v2[/models/{name}]/trace/setting", summary: Get trace settings, reply: TraceSettings}
  - {call: "POST /v2[/models/{name}]/trace/setting", summary: Change trace settings, body: TraceSettings, reply: TraceSettings}
  - {call: GET /v2/logging, summary: Get log settings, reply: LogSettings}
  - {call: POST /v2/logging, summary: Change log settings, body: LogSettings, reply: LogSettings}

schemas:
  Error:
    type: object
    properties: {error: &string {type: string}}
  Parameters:
    type: object
    additionalProperties: {type: [string, number, boolean]}
  Tensor:
    type: object
    description: Its elements are in data, or follow the JSON (parameter binary_data_size), or lie in shared memory (shared_memory_region).
    required: [name, datatype, shape]
    properties:
      name: *string
      datatype: {type: string, enum: [BOOL, UINT8, UINT16, UINT32, UINT64, INT8, INT16, INT32, INT64, FP16, BF16, FP32, FP64, BYTES]}
      shape: {type: array, items: &count {type: integer, minimum: 0}}
      parameters: &parameters {$ref: "#/components/schemas/Parameters"}
      data: {type: array, items: {}, description: In row-major order; a request may nest it.}
  InferRequest:
    type: object
    description: If binary tensors follow it, the header Inference-Header-Content-Length gives its length.
    required: [inputs]
    properties:
      id: *string
      parameters: *parameters
      inputs: &tensors {type: array, items: {$ref: "#/components/schemas/Tensor"}}
      outputs:
        type: array
        items: {type: object, required: [name], properties: {name: *string, parameters: *parameters}}
  InferResponse:
    type: object
    required: [model_name, outputs]
    properties: {model_name: *string, model_version: *string, id: *string, parameters: *parameters, outputs: *tensors}
  Flat:
    type: object
    description: A key that names a tensor holds its value. Any other is a parameter.
    additionalProperties: true
  IndexRequest:
    type: object
    properties: {ready: &boolean {type: boolean}}
  IndexEntry:
    type: object
    required: [name]
    properties: {name: *string, version: *string, state: *string, reason: *string}
  ControlRequest:
    type: object
    description: A load takes the parameters config and file:PATH; an unload takes unload_dependents.
    properties: {parameters: *parameters}
  Region:
    type: object
    properties: {name: *string, key: *string, offset: *count, byte_size: *count}
  TraceSettings:
    type: object
    description: In a request, null clears a setting.
    properties:
      trace_level: {type: [array, "null"], items: {type: string, enum: ["OFF", TIMESTAMPS, TENSORS]}}
      trace_rate: &setting {type: [string, "null"]}
      trace_count: *setting
      log_frequency: *setting
      trace_file: &fixed {type: string, readOnly: true}
      trace_mode: *fixed
  LogSettings:
    type: object
    properties:
      log_file: *fixed
      log_format: {type: string, enum: [default, ISO8601, json]}
      log_info: *boolean
      log_warning: *boolean
      log_error: *boolean
      log_verbose_level: *count
