// Package onnxruntime runs ONNX models on ONNX Runtime.
//
// It calls the C API itself because the Go binding refuses empty tensors,
// cuts FP16 outputs short and copies every output twice.
package onnxruntime

// #cgo LDFLAGS: -ldl
// #include <stdlib.h>
// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/backends/native"
	"github.com/neso/neso/backends/worker"
	"github.com/neso/neso/protocol/config"
)

// Runtime is the onnxruntime backend.
var Runtime = &native.Runtime{Name: "onnxruntime", Library: "libonnxruntime.so*", Place: place, Open: open}

// open returns one session for all instances: it may be run from several threads at once.
// C strings made here last as long as the worker.
func open(job *native.Job) ([]worker.Session, error) {
	if err := check(C.ort_open(C.CString(job.Library))); err != nil {
		return nil, err
	}
	options, err := sessionOptions(job)
	if err != nil {
		return nil, err
	}
	if err := addProviders(job, options); err != nil {
		return nil, err
	}
	s := &session{outputs: config.Names(job.Config.Output)}
	var handle unsafe.Pointer
	if err := check(C.ort_session(options, C.CString(job.File), &handle)); err != nil { //nolint:gocritic // it sees a 0 == 0 that cgo writes
		return nil, err
	}
	s.handle = handle
	return slices.Repeat([]worker.Session{s}, job.Instances), nil
}

func sessionOptions(job *native.Job) (options unsafe.Pointer, err error) {
	param := func(key string, fallback int) C.int {
		n, paramErr := config.IntParam(job.Config, key, fallback)
		err = errors.Join(err, paramErr)
		return C.int(n)
	}
	// Triton's levels: -1 is basic, 1 extended, 2 none, and any other all.
	level, ok := map[int32]C.int{-1: 1, 1: 2, 2: 0}[job.Config.GetOptimization().GetGraph().GetLevel()]
	if !ok {
		level = 99
	}
	settings := C.ort_settings{
		intra_threads: param("intra_op_thread_count", 0),
		inter_threads: param("inter_op_thread_count", 0),
		parallel:      param("execution_mode", 0),
		arena:         param("enable_mem_arena", 1),
		pattern:       param("enable_mem_pattern", 1),
		graph_level:   level,
	}
	if err != nil {
		return nil, err
	}
	if settings.intra_threads == 0 {
		// The instances' own threads count too, and they share the pool's.
		settings.intra_threads = C.int(max(1, job.Device.Cores-job.Instances+1))
		if config.Param(job.Config, device.CountParam) == "" {
			settings.intra_threads = C.int(job.Device.Cores) // a lone request gets every core
		}
	}
	if settings.inter_threads == 0 {
		settings.inter_threads = C.int(job.Device.Cores) // left alone, it counts the machine's
	}
	if err := check(C.ort_options(settings, &options)); err != nil { //nolint:gocritic // it sees a 0 == 0 that cgo writes
		return nil, err
	}
	// Threads that spin between runs would take the cores from the gateway.
	entries := map[string]string{"session.force_spinning_stop": "1"}
	for key := range job.Config.Parameters {
		if strings.HasPrefix(key, "session.") {
			entries[key] = config.Param(job.Config, key)
		}
	}
	for key, value := range entries {
		err = errors.Join(err, check(C.ort_option(options, C.CString(key), C.CString(value))))
	}
	const shrink = "memory.enable_memory_arena_shrinkage"
	if arenas := config.Param(job.Config, shrink); arenas != "" {
		err = errors.Join(err, check(C.ort_run_option(C.CString(shrink), C.CString(arenas))))
	}
	return options, err
}

func addProviders(job *native.Job, options unsafe.Pointer) error {
	list, err := providers(job.Config, job.Device)
	for _, p := range list {
		var keys, values []*C.char
		for key, value := range p.options {
			keys, values = append(keys, C.CString(key)), append(values, C.CString(value))
		}
		if err := check(C.ort_provider(options, C.CString(p.name), &keys[0], &values[0], C.size_t(len(keys)))); err != nil {
			return fmt.Errorf("the %s execution provider did not start on %s: %w", p.name, job.Device.Device, err)
		}
	}
	return err
}

func check(message *C.char) error {
	if message == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(message))
	return errors.New("ONNX Runtime: " + strings.TrimSpace(C.GoString(message)))
}
