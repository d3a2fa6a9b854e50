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

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, char **card) {
  static char cards[256];
  unsigned bus;
  return sscanf(id, "ffff:%x", &bus) == 1 ? (cards[bus] = bus, *card = &cards[bus], 0) : 6;
}
int nvmlDeviceGetName(char *card, char *text, unsigned size) { snprintf(text, size, "Stand-in"); return 0; }
int nvmlDeviceGetUUID(char *card, char *text, unsigned size) { snprintf(text, size, "GPU-%d", *card); return 0; }
// Only the first card measures its use.
int nvmlDeviceGetUtilizationRates(char *card, unsigned *rates) { rates[0] = 25, rates[1] = 1; return *card ? 3 : 0; }
int nvmlDeviceGetMemoryInfo(char *card, unsigned long long *m) { m[0] = 80ULL << 30, m[1] = 60ULL << 30, m[2] = 20ULL << 30; return 0; }
int nvmlDeviceGetPowerUsage(char *card, unsigned *milliwatts) { *milliwatts = 70500; return 0; }
int nvmlDeviceGetPowerManagementLimit(char *card, unsigned *milliwatts) { *milliwatts = 700000; return 0; }
int nvmlDeviceGetTotalEnergyConsumption(char *card, unsigned long long *millijoules) {
  static unsigned long long reads[256];
  *millijoules = 9000000 + 2000 * reads[(int)*card]++;
  return 0;
}
`

// FakeCUDA makes the servers that the test starts from now on count and meter that many GPUs. Nothing can run on them.
func FakeCUDA(t testing.TB, gpus int) {
	t.Helper()
	dir := Files(t, map[string]string{"cuda.c": fakeDriver})
	Run(t, "cc", "-shared", "-fPIC", fmt.Sprint("-DCOUNT=", gpus), "-o", filepath.Join(dir, "libcuda.so.1"), filepath.Join(dir, "cuda.c"))
	if err := os.Symlink("libcuda.so.1", filepath.Join(dir, "libnvidia-ml.so.1")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("LD_LIBRARY_PATH", dir+":"+os.Getenv("LD_LIBRARY_PATH"))
}
