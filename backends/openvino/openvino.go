// Package openvino runs ONNX and OpenVINO models on OpenVINO.
package openvino

// #cgo LDFLAGS: -ldl
// #include <stdlib.h>
// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/backends/native"
	"github.com/neso/neso/backends/worker"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
)

// Runtime is the openvino backend.
var Runtime = &native.Runtime{Name: "openvino", Library: "libopenvino_c.so*", Place: place, Open: open}

// Parameters that Triton's backend does not have.
const (
	// PrecisionParam is "f32" (the default), "bf16", "f16", or
	// "bf16_if_native", which is bf16 only where the processor computes in it.
	PrecisionParam = "INFERENCE_PRECISION"
	// ShapesParam is how many input shapes that repeat get a model compiled for them. The default is 0.
	ShapesParam = "COMPILED_SHAPES"
)

// A model is what a worker's sessions share.
type model struct {
	*native.Job
	inputs     []modelfile.Port // those that OpenVINO sees, in its order
	device     *C.char
	properties []*C.char
	general    *program
	special    specializer
}

// C strings made here last as long as the worker.
func open(job *native.Job) ([]worker.Session, error) {
	if job.Signature == nil {
		return nil, fmt.Errorf("%s: %w; convert it with OpenVINO's ovc", job.File, modelfile.ErrFormat)
	}
	if slices.ContainsFunc(slices.Concat(job.Signature.Inputs, job.Signature.Outputs), func(p modelfile.Port) bool { return p.Type == protocol.Bytes }) {
		return nil, errors.New("the openvino backend does not carry string tensors; use the onnxruntime backend")
	}
	if err := check(C.ov_open(C.CString(job.Library))); err != nil {
		return nil, err
	}
	if config.Param(job.Config, "CPU_EXTENSION_PATH") != "" {
		return nil, errors.New("parameter CPU_EXTENSION_PATH is not supported: the openvino backend loads no custom layers")
	}
	device := targetOf(job.Config)
	if err := checkPresent(device); err != nil {
		return nil, err
	}
	m := &model{Job: job, device: C.CString(string(device))}
	m.inputs = slices.DeleteFunc(slices.Clone(job.Signature.Inputs), func(p modelfile.Port) bool { return p.Optional })
	properties, err := propertiesFor(job, device.family())
	if err != nil {
		return nil, err
	}
	for key, value := range properties {
		m.properties = append(m.properties, C.CString(key), C.CString(value))
	}
	if m.special.capacity, err = config.IntParam(job.Config, ShapesParam, 0); err != nil {
		return nil, err
	}
	m.special.compile = m.compile
	shapes, rows, err := configuredShapes(job.Config, m.inputs)
	if err != nil {
		return nil, err
	}
	if m.general, err = m.compile(shapes); err != nil {
		return nil, err
	}
	sessions := make([]worker.Session, job.Instances)
	for i := range sessions {
		if sessions[i] = (&session{m, i}); rows > 0 {
			sessions[i] = fixedBatch{sessions[i], rows}
		}
	}
	return sessions, nil
}

func checkPresent(t target) error {
	if t == "CPU" {
		return nil // listing the devices loads every plug-in
	}
	var devices C.ov_devices
	if err := check(C.ov_available(&devices)); err != nil { //nolint:gocritic // it sees a 0 == 0 that cgo writes
		return err
	}
	var names []string
	for _, name := range unsafe.Slice(devices.names, devices.count) {
		names = append(names, C.GoString(name))
	}
	return t.check(names)
}

func propertiesFor(job *native.Job, device string) (map[string]string, error) {
	param := func(key string) string { return config.Param(job.Config, key) }
	properties := map[string]string{}
	// Left alone, OpenVINO would quietly compute an FP32 model in 16 bits. The NPU has no other way.
	switch device {
	case "CPU", "GPU":
		properties["INFERENCE_PRECISION_HINT"] = "f32"
	case "NPU":
	default:
		properties["EXECUTION_MODE_HINT"] = "ACCURACY"
	}
	if device == "CPU" {
		properties["ENABLE_CPU_PINNING"] = "NO"
		properties["INFERENCE_NUM_THREADS"] = strconv.Itoa(max(job.Device.Cores, job.Instances))
		if param("PERFORMANCE_HINT") == "" {
			properties["NUM_STREAMS"] = strconv.Itoa(job.Instances)
		}
	}
	for _, key := range []string{"PERFORMANCE_HINT", "NUM_STREAMS", "INFERENCE_NUM_THREADS", "COMPILATION_NUM_THREADS"} {
		if value := param(key); value != "" {
			properties[key] = strings.ToUpper(value)
		}
	}
	if properties["NUM_STREAMS"] == "NUMA" {
		properties["NUM_STREAMS"] = "AUTO" // OpenVINO dropped NUMA, and AUTO follows the nodes
	}
	precision := param(PrecisionParam)
	if native.Yes(job.Config, "HINT_BF16") {
		precision = "bf16"
	}
	switch precision {
	case "":
	case "f32", "f16", "bf16":
		properties["INFERENCE_PRECISION_HINT"] = precision
	case "bf16_if_native":
		if device == "CPU" && (cpu.X86.HasAVX512BF16 || cpu.X86.HasAMXBF16) {
			properties["INFERENCE_PRECISION_HINT"] = "bf16"
		}
	default:
		return nil, fmt.Errorf("parameter %s must be f32, f16, bf16 or bf16_if_native, got %q", PrecisionParam, precision)
	}
	return properties, nil
}

func check(message *C.char) error {
	if message == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(message))
	// Lines that only say where in OpenVINO's source the error passed through are of no use to users.
	lines := slices.DeleteFunc(strings.Split(C.GoString(message), "\n"), func(line string) bool {
		return strings.TrimSpace(line) == "" || strings.HasPrefix(line, "Exception from ")
	})
	return errors.New("OpenVINO: " + strings.Join(lines, " "))
}
