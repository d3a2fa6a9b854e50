package onnxruntime

// #include <stdlib.h>
// #include "api.h"
import "C"

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/backends/worker"
	"github.com/neso/neso/protocol"
)

var typeNumbers = func() map[protocol.DataType]C.int {
	numbers := map[protocol.DataType]C.int{}
	for number, dataType := range modelfile.ONNXTypes {
		numbers[dataType] = C.int(number)
	}
	return numbers
}()

type session struct {
	handle  unsafe.Pointer
	outputs []string
}

// Run implements worker.Session.
func (s *session) Run(inputs []protocol.Tensor, wanted []string, alloc worker.Alloc) (outputs []protocol.Tensor, err error) {
	if len(wanted) == 0 {
		wanted = s.outputs
	}
	// Both slices hold the inputs, then the outputs.
	n := len(inputs)
	names, values := make([]*C.char, n+len(wanted)), make([]unsafe.Pointer, n+len(wanted))
	var pinner runtime.Pinner
	defer func() {
		for i := range names {
			C.ort_release(values[i])
			C.free(unsafe.Pointer(names[i]))
		}
		pinner.Unpin()
	}()
	for i := range inputs {
		names[i] = C.CString(inputs[i].Name)
		pinner.Pin(unsafe.SliceData(inputs[i].Data))
		if err := toValue(&inputs[i], &values[i]); err != nil {
			return nil, fmt.Errorf("input '%s': %w", inputs[i].Name, err)
		}
	}
	for i, name := range wanted {
		names[n+i] = C.CString(name)
	}
	if err := check(C.ort_run(s.handle, &names[0], &values[0], C.size_t(n), &names[n], &values[n], C.size_t(len(wanted)))); err != nil {
		return nil, err
	}
	outputs = make([]protocol.Tensor, len(wanted))
	for i, name := range wanted {
		outputs[i].Name = name
		if err := fromValue(values[n+i], &outputs[i], alloc); err != nil {
			return nil, fmt.Errorf("output '%s': %w", name, err)
		}
	}
	return outputs, nil
}

func pointer[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

func toValue(t *protocol.Tensor, value *unsafe.Pointer) error {
	err := check(C.ort_tensor(typeNumbers[t.Type], (*C.int64_t)(pointer(t.Shape)), C.size_t(len(t.Shape)), pointer(t.Data), C.size_t(len(t.Data)), value))
	if err != nil || t.Type != protocol.Bytes {
		return err
	}
	var index C.size_t
	for element := range protocol.Elements(t.Data) {
		if err := check(C.ort_set_string(*value, index, pointer(element), C.size_t(len(element)))); err != nil {
			return err
		}
		index++
	}
	return nil
}

func fromValue(value unsafe.Pointer, t *protocol.Tensor, alloc worker.Alloc) (err error) {
	var view C.ort_view
	if err := check(C.ort_view_of(value, &view)); err != nil { //nolint:gocritic // it sees a 0 == 0 that cgo writes
		return err
	}
	t.Type = modelfile.ONNXTypes[int(view._type)]
	t.Shape = slices.Clone(unsafe.Slice((*int64)(&view.dims[0]), view.rank))
	count, _ := t.Shape.Count()
	if t.Type == protocol.Bytes {
		t.Data, err = stringsOf(value, count, alloc)
	} else if t.Data, err = alloc(count * t.Type.Size()); len(t.Data) > 0 {
		copy(t.Data, unsafe.Slice((*byte)(view.data), len(t.Data)))
	}
	return err
}

func stringsOf(value unsafe.Pointer, count int, alloc worker.Alloc) ([]byte, error) {
	sizes, total := make([]C.size_t, count), 0
	for i := range sizes {
		if err := check(C.ort_string_size(value, C.size_t(i), &sizes[i])); err != nil {
			return nil, err
		}
		total += 4 + int(sizes[i])
	}
	data, err := alloc(total)
	for i, rest := 0, data; i < count && err == nil; i++ {
		binary.LittleEndian.PutUint32(rest, uint32(sizes[i]))
		err = check(C.ort_get_string(value, C.size_t(i), pointer(rest[4:]), sizes[i]))
		rest = rest[4+sizes[i]:]
	}
	return data, err
}
