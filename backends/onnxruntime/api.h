// The few calls of ONNX Runtime's C API that we make. Each function returns
// NULL, or an error message that the caller frees.
#include <stddef.h>
#include <stdint.h>

enum { ORT_MAX_RANK = 64 };

typedef struct {
  int type;
  size_t rank;
  int64_t dims[ORT_MAX_RANK];
  void *data;
} ort_view;

typedef struct {
  int intra_threads, inter_threads, parallel, graph_level, arena, pattern;
} ort_settings;

char *ort_open(const char *library);
char *ort_options(ort_settings settings, void **options);
char *ort_option(void *options, const char *key, const char *value);
char *ort_run_option(const char *key, const char *value);
// ort_provider appends "cuda", "tensorrt" or "openvino" to a session's execution providers.
char *ort_provider(void *options, const char *name, char **keys, char **values, size_t count);
char *ort_session(void *options, const char *file, void **session);
char *ort_run(void *session, char **input_names, void **inputs, size_t input_count, char **output_names, void **outputs, size_t output_count);

// ort_tensor wraps data, which must outlive the value, or makes a tensor of empty strings.
char *ort_tensor(int type, const int64_t *dims, size_t rank, void *data, size_t size, void **value);
char *ort_set_string(void *value, size_t index, const void *text, size_t size);
char *ort_view_of(void *value, ort_view *view);
char *ort_string_size(void *value, size_t index, size_t *size);
char *ort_get_string(void *value, size_t index, void *text, size_t size);
void ort_release(void *value);
