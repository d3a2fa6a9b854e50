package device

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>

enum { NO_DRIVER = -1, NO_DEVICE = 100 };
static void *cuda;

// Each returns a CUresult.
static int cuda_count(int *count) {
  if (!(cuda = dlopen("libcuda.so.1", RTLD_NOW))) return NO_DRIVER;
  int status = ((int (*)(unsigned))dlsym(cuda, "cuInit"))(0);
  return status ? status : ((int (*)(int *))dlsym(cuda, "cuDeviceGetCount"))(count);
}

static int cuda_bus_id(int ordinal, char *id, int size) {
  int device, status = ((int (*)(int *, int))dlsym(cuda, "cuDeviceGet"))(&device, ordinal);
  return status ? status : ((int (*)(char *, int, int))dlsym(cuda, "cuDeviceGetPCIBusId"))(id, size, device);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"sync"
)

// A GPU is a CUDA device.
type GPU struct {
	PCI string // its bus address, as sysfs spells it
}

// GPUs asks the CUDA driver, once, for the devices that a worker will see. Only the driver knows their
// order, which follows CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER and MIG. It takes no memory on them.
var GPUs = sync.OnceValues(func() ([]GPU, error) {
	var count C.int
	switch status := C.cuda_count(&count); {
	case status == C.NO_DRIVER:
		return nil, errors.New("none is available: NVIDIA's driver (libcuda.so.1) is not installed")
	case status == C.NO_DEVICE || (status == 0 && count == 0):
		return nil, errors.New("none is available: the CUDA driver sees no device; check CUDA_VISIBLE_DEVICES")
	case status != 0:
		return nil, fmt.Errorf("none is available: the CUDA driver failed to start, with error %d", status)
	}
	gpus := make([]GPU, count)
	for i := range gpus {
		var id [32]C.char
		if status := C.cuda_bus_id(C.int(i), &id[0], C.int(len(id))); status != 0 {
			return nil, fmt.Errorf("the CUDA driver cannot describe GPU %d: error %d", i, status)
		}
		gpus[i].PCI = strings.ToLower(C.GoString(&id[0]))
	}
	return gpus, nil
})
