#include "api.h"

#include <dlfcn.h>
#include <string.h>

typedef struct {
  int64_t rank, *dims;
} shape_t;
typedef struct {
  int64_t min, max;
} dimension_t;
typedef struct {
  dimension_t rank, *dims;
} partial_shape_t;

// The library is loaded at run time, so each function is a pointer: F(name, parameter types).
#define FUNCTIONS(F)                                                                          \
  F(core_create, (void **))                                                                   \
  F(core_get_available_devices, (void *, ov_devices *))                                       \
  F(core_read_model, (void *, const char *, const char *, void **))                           \
  F(core_compile_model, (void *, void *, const char *, size_t, void **, ...))                 \
  F(model_reshape_by_port_indexes, (void *, const size_t *, const partial_shape_t *, size_t)) \
  F(model_free, (void *))                                                                     \
  F(compiled_model_input_by_index, (void *, size_t, void **))                                 \
  F(compiled_model_output_by_index, (void *, size_t, void **))                                \
  F(compiled_model_create_infer_request, (void *, void **))                                   \
  F(compiled_model_free, (void *))                                                            \
  F(const_port_get_shape, (void *, shape_t *))                                                \
  F(port_get_element_type, (void *, int *))                                                   \
  F(output_const_port_free, (void *))                                                         \
  F(infer_request_set_tensor_by_const_port, (void *, void *, void *))                         \
  F(infer_request_get_output_tensor_by_index, (void *, size_t, void **))                      \
  F(infer_request_infer, (void *))                                                            \
  F(infer_request_start_async, (void *))                                                      \
  F(infer_request_wait, (void *))                                                             \
  F(infer_request_free, (void *))                                                             \
  F(tensor_create_from_host_ptr, (int, shape_t, void *, void **))                             \
  F(tensor_get_shape, (void *, shape_t *))                                                    \
  F(tensor_get_byte_size, (void *, size_t *))                                                 \
  F(tensor_data, (void *, void **))                                                           \
  F(tensor_free, (void *))                                                                    \
  F(shape_free, (shape_t *))

static struct {
#define DECLARE(name, types) int(*name) types;
  FUNCTIONS(DECLARE)
  const char *(*get_last_err_msg)(void);
} ov;
static void *core;

static char *error_of(int status) {
  if (!status) return NULL;
  const char *message = ov.get_last_err_msg();
  return strdup(message ? message : "unknown error");
}

char *ov_open(const char *library) {
  void *handle = dlopen(library, RTLD_NOW);
  if (!handle) return strdup(dlerror());
#define LOAD(name, types) \
  if (!(ov.name = dlsym(handle, "ov_" #name))) return strdup(dlerror());
  FUNCTIONS(LOAD)
  LOAD(get_last_err_msg, )
  return error_of(ov.core_create(&core));
}

char *ov_available(ov_devices *devices) { return error_of(ov.core_get_available_devices(core, devices)); }

static int reshape(void *model, const ov_dims *shapes, size_t count) {
  size_t indexes[count];
  partial_shape_t partial[count];
  dimension_t dims[count][OV_MAX_RANK];
  for (size_t i = 0; i < count; i++) {
    indexes[i] = i;
    partial[i] = (partial_shape_t){{shapes[i].rank, shapes[i].rank}, dims[i]};
    for (int64_t d = 0; d < shapes[i].rank; d++) dims[i][d] = (dimension_t){shapes[i].dims[d], shapes[i].dims[d]};
  }
  return ov.model_reshape_by_port_indexes(model, indexes, partial, count);
}

char *ov_compile(const char *file, const ov_dims *shapes, size_t shape_count, const char *device, char **properties, size_t property_count, void **compiled) {
  char *p[2 * OV_MAX_PROPERTIES] = {0};
  if (property_count > 2 * OV_MAX_PROPERTIES) return strdup("too many properties");
  for (size_t i = 0; i < property_count; i++) p[i] = properties[i];
  void *model;
  int status = ov.core_read_model(core, file, NULL, &model);
  if (status) return error_of(status);
  if (shape_count) status = reshape(model, shapes, shape_count);
  if (!status)
    status = ov.core_compile_model(core, model, device, property_count, compiled, p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8], p[9], p[10], p[11], p[12], p[13], p[14], p[15]);
  char *error = error_of(status);
  ov.model_free(model);
  return error;
}

// take moves a shape that OpenVINO allocated into dims.
static void take(shape_t *shape, ov_dims *dims) {
  dims->rank = shape->rank < OV_MAX_RANK ? shape->rank : OV_MAX_RANK;
  for (int64_t d = 0; d < dims->rank; d++) dims->dims[d] = shape->dims[d];
  ov.shape_free(shape);
}

char *ov_output_dims(void *compiled, size_t index, ov_dims *dims) {
  void *port;
  shape_t shape = {0};
  int status = ov.compiled_model_output_by_index(compiled, index, &port);
  if (status) return error_of(status);
  dims->rank = -1;
  if (!ov.const_port_get_shape(port, &shape)) take(&shape, dims);
  ov.output_const_port_free(port);
  return NULL;
}

char *ov_request(void *compiled, void **request) { return error_of(ov.compiled_model_create_infer_request(compiled, request)); }

void ov_free_request(void *request) { ov.infer_request_free(request); }

void ov_free_compiled(void *compiled) { ov.compiled_model_free(compiled); }

// The element type comes from the port, since its numbers differ between releases.
char *ov_bind(void *request, void *compiled, int output, size_t index, const ov_dims *dims, void *data) {
  void *port, *tensor = NULL;
  int type, status = (output ? ov.compiled_model_output_by_index : ov.compiled_model_input_by_index)(compiled, index, &port);
  if (status) return error_of(status);
  status = ov.port_get_element_type(port, &type);
  if (!status) status = ov.tensor_create_from_host_ptr(type, (shape_t){dims->rank, (int64_t *)dims->dims}, data, &tensor);
  if (!status) status = ov.infer_request_set_tensor_by_const_port(request, port, tensor);
  char *error = error_of(status);
  ov.tensor_free(tensor);
  ov.output_const_port_free(port);
  return error;
}

char *ov_run(void *request, int own_thread) {
  if (!own_thread) return error_of(ov.infer_request_infer(request));
  int status = ov.infer_request_start_async(request);
  return error_of(status ? status : ov.infer_request_wait(request));
}

char *ov_result(void *request, size_t index, ov_dims *dims, void **data, size_t *size) {
  void *tensor;
  shape_t shape = {0};
  int status = ov.infer_request_get_output_tensor_by_index(request, index, &tensor);
  if (status) return error_of(status);
  if (!(status = ov.tensor_get_shape(tensor, &shape))) take(&shape, dims);
  if (!status) status = ov.tensor_get_byte_size(tensor, size);
  if (!status && *size) status = ov.tensor_data(tensor, data);
  char *error = error_of(status);
  ov.tensor_free(tensor);
  return error;
}
