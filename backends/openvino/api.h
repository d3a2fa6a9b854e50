// The few calls of OpenVINO's C API that we make. Each function that returns
// a string returns NULL, or an error message that the caller frees.
#include <stddef.h>
#include <stdint.h>

enum { OV_MAX_RANK = 64, OV_MAX_PROPERTIES = 8 };

typedef struct {
  int64_t rank, dims[OV_MAX_RANK];
} ov_dims;

typedef struct {
  char **names;
  size_t count;
} ov_devices;

char *ov_open(const char *library);
char *ov_available(ov_devices *devices);

// ov_compile fixes input i to shapes[i], for each of shape_count; a dimension of -1 stays free.
// Properties are keys and values in turn.
char *ov_compile(const char *file, const ov_dims *shapes, size_t shape_count, const char *device, char **properties, size_t property_count, void **compiled);
// ov_output_dims gives a rank of -1 for an output whose shape depends on the inputs.
char *ov_output_dims(void *compiled, size_t index, ov_dims *dims);
char *ov_request(void *compiled, void **request);
void ov_free_request(void *request);
void ov_free_compiled(void *compiled);

// ov_bind makes data, which must last until the run is over, an input or output of the request.
char *ov_bind(void *request, void *compiled, int output, size_t index, const ov_dims *dims, void *data);
// With own_thread, ov_run computes on the thread of a free stream instead of the caller's.
char *ov_run(void *request, int own_thread);
// ov_result's data lasts until the request runs again.
char *ov_result(void *request, size_t index, ov_dims *dims, void **data, size_t *size);
