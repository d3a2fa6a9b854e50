package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

const fakeDriver = `#include <stdio.h>
int cuInit(unsigned flags) { return COUNT ? 0 : 100; }
int cuDeviceGetCount(int *count) { *count = COUNT; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetPCIBusId(char *id, int size, int device) { snprintf(id, size, "FFFF:%02X:00.0", device); return 0; }
`

// FakeCUDA makes the servers that the test starts from now on count that many GPUs. Nothing can run on them.
func FakeCUDA(t testing.TB, gpus int) {
	t.Helper()
	dir := Files(t, map[string]string{"cuda.c": fakeDriver})
	Run(t, "cc", "-shared", "-fPIC", fmt.Sprint("-DCOUNT=", gpus), "-o", filepath.Join(dir, "libcuda.so.1"), filepath.Join(dir, "cuda.c"))
	t.Setenv("LD_LIBRARY_PATH", dir+":"+os.Getenv("LD_LIBRARY_PATH"))
}
