package device

/*
#include <dlfcn.h>
#include <stdlib.h>

enum { NO_LIBRARY = 12, NO_FUNCTION = 13 };
static void *nvml;

// Each returns an nvmlReturn_t.
#define CALL(name, types, ...)        \
  void *function = dlsym(nvml, name); \
  return function ? ((int(*) types)function)(__VA_ARGS__) : NO_FUNCTION

static int nvml_open(void) {
  if (!(nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW))) return NO_LIBRARY;
  CALL("nvmlInit_v2", (void));
}
static int nvml_card(const char *pci, void **card) { CALL("nvmlDeviceGetHandleByPciBusId_v2", (const char *, void **), pci, card); }
static int nvml_text(const char *name, void *card, char *text, unsigned size) { CALL(name, (void *, char *, unsigned), card, text, size); }
static int nvml_get(const char *name, void *card, void *value) { CALL(name, (void *, void *), card, value); }
*/
import "C"

import (
	"fmt"
	"sync"
	"unsafe"
)

// A Meter reads a card's sensors through NVML. A reading is not ok if the card cannot give it, as some under MIG.
type Meter struct {
	Name, UUID string
	card       unsafe.Pointer
}

var openNVML = sync.OnceValue(func() C.int { return C.nvml_open() })

// Meter returns the meter of the GPU's card.
func (g GPU) Meter() (*Meter, error) {
	if status := openNVML(); status != 0 {
		return nil, fmt.Errorf("NVML (libnvidia-ml.so.1) did not start: error %d", status)
	}
	pci := C.CString(g.PCI)
	defer C.free(unsafe.Pointer(pci))
	var card unsafe.Pointer
	if status := C.nvml_card(pci, &card); status != 0 { //nolint:gocritic // it sees a 0 == 0 that cgo writes
		return nil, fmt.Errorf("NVML does not know the GPU at %s: error %d", g.PCI, status)
	}
	m := &Meter{card: card}
	m.Name, m.UUID = m.text("nvmlDeviceGetName"), m.text("nvmlDeviceGetUUID")
	return m, nil
}

func (m *Meter) text(function string) string {
	name := C.CString(function)
	defer C.free(unsafe.Pointer(name))
	var text [96]C.char
	C.nvml_text(name, m.card, &text[0], C.uint(len(text)))
	return C.GoString(&text[0])
}

// get calls a function whose result has the layout of T.
func get[T any](m *Meter, function string) (value T, ok bool) {
	name := C.CString(function)
	defer C.free(unsafe.Pointer(name))
	ok = C.nvml_get(name, m.card, unsafe.Pointer(&value)) == 0 //nolint:gocritic // it sees a 0 == 0 that cgo writes
	return value, ok
}

// Utilization returns the share of recent time in which a kernel ran, from 0 to 1.
func (m *Meter) Utilization() (float64, bool) {
	percent, ok := get[struct{ gpu, _ uint32 }](m, "nvmlDeviceGetUtilizationRates")
	return float64(percent.gpu) / 100, ok
}

// Memory returns bytes.
func (m *Meter) Memory() (used, total uint64, ok bool) {
	memory, ok := get[struct{ total, _, used uint64 }](m, "nvmlDeviceGetMemoryInfo")
	return memory.used, memory.total, ok
}

// Power returns the watts that the card draws.
func (m *Meter) Power() (float64, bool) { return thousandths[uint32](m, "nvmlDeviceGetPowerUsage") }

// PowerLimit returns the watts that the card may draw.
func (m *Meter) PowerLimit() (float64, bool) {
	return thousandths[uint32](m, "nvmlDeviceGetPowerManagementLimit")
}

// Energy returns the joules used since the driver was loaded.
func (m *Meter) Energy() (float64, bool) {
	return thousandths[uint64](m, "nvmlDeviceGetTotalEnergyConsumption")
}

func thousandths[T uint32 | uint64](m *Meter, function string) (float64, bool) {
	value, ok := get[T](m, function)
	return float64(value) / 1000, ok
}
