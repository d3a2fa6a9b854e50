#include "api.h"

#include <dlfcn.h>
#include <string.h>

// OrtApi is a table of functions that only ever grows, so positions in it are
// a stable ABI, and we need no header. A test checks them against the real one.
enum {
  API_VERSION = 17,
  GetErrorMessage = 2,
  CreateEnv = 3,
  DisableTelemetryEvents = 6,
  CreateSession = 7,
  Run = 9,
  CreateSessionOptions = 10,
  SetSessionExecutionMode = 13,
  DisableMemPattern = 17,
  DisableCpuMemArena = 19,
  SetSessionGraphOptimizationLevel = 23,
  SetIntraOpNumThreads = 24,
  SetInterOpNumThreads = 25,
  CreateRunOptions = 39,
  CreateTensorAsOrtValue = 48,
  CreateTensorWithDataAsOrtValue = 49,
  GetTensorMutableData = 51,
  GetTensorElementType = 60,
  GetDimensionsCount = 61,
  GetDimensions = 62,
  GetTensorTypeAndShape = 65,
  CreateCpuMemoryInfo = 69,
  GetAllocatorWithDefaultOptions = 78,
  ReleaseStatus = 93,
  ReleaseValue = 96,
  ReleaseTensorTypeAndShapeInfo = 99,
  GetStringTensorElementLength = 127,
  GetStringTensorElement = 128,
  AddSessionConfigEntry = 130,
  AddRunConfigEntry = 165,
  SessionOptionsAppendExecutionProvider_TensorRT_V2 = 170,
  CreateTensorRTProviderOptions = 171,
  UpdateTensorRTProviderOptions = 172,
  SessionOptionsAppendExecutionProvider_CUDA_V2 = 204,
  CreateCUDAProviderOptions = 205,
  UpdateCUDAProviderOptions = 206,
  GetResizedStringTensorElementBuffer = 252,
  SessionOptionsAppendExecutionProvider_OpenVINO_V2 = 275,
};
enum { LOG_ERROR = 3, TYPE_STRING = 8 };

static void **api, *env, *cpu_memory, *allocator, *run_options;

// CALL(Name, (parameter types), arguments) calls an entry that returns a pointer or nothing.
#define CALL(name, types, ...) ((void *(*)types)api[name])(__VA_ARGS__)
#define TRY(...)                           \
  do {                                     \
    void *status = CALL(__VA_ARGS__);      \
    if (status) return message_of(status); \
  } while (0)

static char *message_of(void *status) {
  char *message = strdup(CALL(GetErrorMessage, (void *), status));
  CALL(ReleaseStatus, (void *), status);
  return message;
}

char *ort_open(const char *library) {
  struct base {
    void **(*get_api)(uint32_t);
  } *(*get_base)(void);
  void *handle = dlopen(library, RTLD_NOW);
  if (!handle || !(get_base = dlsym(handle, "OrtGetApiBase"))) return strdup(dlerror());
  if (!(api = get_base()->get_api(API_VERSION))) return strdup("ONNX Runtime 1.17 or later is needed");
  TRY(CreateEnv, (int, const char *, void **), LOG_ERROR, "neso", &env);
  TRY(DisableTelemetryEvents, (void *), env);
  TRY(CreateCpuMemoryInfo, (int, int, void **), 0, 0, &cpu_memory);
  TRY(GetAllocatorWithDefaultOptions, (void **), &allocator);
  TRY(CreateRunOptions, (void **), &run_options);
  return NULL;
}

char *ort_options(ort_settings s, void **options) {
  TRY(CreateSessionOptions, (void **), options);
  TRY(SetIntraOpNumThreads, (void *, int), *options, s.intra_threads);
  TRY(SetInterOpNumThreads, (void *, int), *options, s.inter_threads);
  TRY(SetSessionExecutionMode, (void *, int), *options, s.parallel);
  TRY(SetSessionGraphOptimizationLevel, (void *, int), *options, s.graph_level);
  if (!s.arena) TRY(DisableCpuMemArena, (void *), *options);
  if (!s.pattern) TRY(DisableMemPattern, (void *), *options);
  return NULL;
}

char *ort_option(void *options, const char *key, const char *value) {
  TRY(AddSessionConfigEntry, (void *, const char *, const char *), options, key, value);
  return NULL;
}

char *ort_run_option(const char *key, const char *value) {
  TRY(AddRunConfigEntry, (void *, const char *, const char *), run_options, key, value);
  return NULL;
}

char *ort_provider(void *options, const char *name, char **keys, char **values, size_t count) {
  if (!strcmp(name, "openvino")) {
    TRY(SessionOptionsAppendExecutionProvider_OpenVINO_V2, (void *, char **, char **, size_t), options, keys, values, count);
    return NULL;
  }
  void *provider;
  int cuda = !strcmp(name, "cuda");
  TRY(cuda ? CreateCUDAProviderOptions : CreateTensorRTProviderOptions, (void **), &provider);
  TRY(cuda ? UpdateCUDAProviderOptions : UpdateTensorRTProviderOptions, (void *, char **, char **, size_t), provider, keys, values, count);
  TRY(cuda ? SessionOptionsAppendExecutionProvider_CUDA_V2 : SessionOptionsAppendExecutionProvider_TensorRT_V2, (void *, void *), options, provider);
  return NULL;
}

char *ort_session(void *options, const char *file, void **session) {
  TRY(CreateSession, (void *, const char *, void *, void **), env, file, options, session);
  return NULL;
}

char *ort_run(void *session, char **input_names, void **inputs, size_t input_count, char **output_names, void **outputs, size_t output_count) {
  TRY(Run, (void *, void *, char **, void **, size_t, char **, size_t, void **), session, run_options, input_names, inputs, input_count, output_names, output_count, outputs);
  return NULL;
}

char *ort_tensor(int type, const int64_t *dims, size_t rank, void *data, size_t size, void **value) {
  if (type == TYPE_STRING || size == 0)
    TRY(CreateTensorAsOrtValue, (void *, const int64_t *, size_t, int, void **), allocator, dims, rank, type, value);
  else
    TRY(CreateTensorWithDataAsOrtValue, (void *, void *, size_t, const int64_t *, size_t, int, void **), cpu_memory, data, size, dims, rank, type, value);
  return NULL;
}

char *ort_set_string(void *value, size_t index, const void *text, size_t size) {
  char *buffer;
  TRY(GetResizedStringTensorElementBuffer, (void *, size_t, size_t, char **), value, index, size, &buffer);
  if (size) memcpy(buffer, text, size);
  return NULL;
}

static char *describe(void *info, ort_view *view) {
  TRY(GetTensorElementType, (void *, int *), info, &view->type);
  TRY(GetDimensionsCount, (void *, size_t *), info, &view->rank);
  if (view->rank > ORT_MAX_RANK) return strdup("the tensor has too many dimensions");
  TRY(GetDimensions, (void *, int64_t *, size_t), info, view->dims, view->rank);
  return NULL;
}

char *ort_view_of(void *value, ort_view *view) {
  void *info;
  TRY(GetTensorTypeAndShape, (void *, void **), value, &info);
  char *error = describe(info, view);
  CALL(ReleaseTensorTypeAndShapeInfo, (void *), info);
  if (!error && view->type != TYPE_STRING) TRY(GetTensorMutableData, (void *, void **), value, &view->data);
  return error;
}

char *ort_string_size(void *value, size_t index, size_t *size) {
  TRY(GetStringTensorElementLength, (void *, size_t, size_t *), value, index, size);
  return NULL;
}

char *ort_get_string(void *value, size_t index, void *text, size_t size) {
  if (size) TRY(GetStringTensorElement, (void *, size_t, size_t, void *), value, size, index, text);
  return NULL;
}

void ort_release(void *value) {
  if (value) CALL(ReleaseValue, (void *), value);
}
