package openvino

// #include <stdlib.h>
// #include "api.h"
import "C"

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/backends/worker"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
)

// A program is the model compiled for some input shapes.
type program struct {
	compiled unsafe.Pointer
	requests []unsafe.Pointer // one an instance
	outputs  []protocol.Shape // nil where the shape depends on the inputs
}

// compile builds a program for the given input shapes or, with none, for those of the file.
// The program is freed once nothing refers to it.
func (m *model) compile(shapes []protocol.Shape) (*program, error) {
	file := C.CString(m.File)
	defer C.free(unsafe.Pointer(file))
	dims := make([]C.ov_dims, len(shapes))
	for i, shape := range shapes {
		dims[i] = toDims(shape)
	}
	var compiled unsafe.Pointer
	err := check(C.ov_compile(file, unsafe.SliceData(dims), C.size_t(len(dims)), m.device, unsafe.SliceData(m.properties), C.size_t(len(m.properties)), &compiled)) //nolint:gocritic // it sees a 0 == 0 that cgo writes
	if err != nil {
		return nil, err
	}
	p := &program{compiled, make([]unsafe.Pointer, m.Instances), make([]protocol.Shape, len(m.Signature.Outputs))}
	runtime.AddCleanup(p, program.free, *p)
	for i := range p.requests {
		if err := check(C.ov_request(compiled, &p.requests[i])); err != nil {
			return nil, err
		}
	}
	for i := range p.outputs {
		var out C.ov_dims
		if err := check(C.ov_output_dims(compiled, C.size_t(i), &out)); err != nil {
			return nil, err
		}
		if out.rank > 0 {
			p.outputs[i] = fromDims(&out)
		}
	}
	return p, nil
}

func (p program) free() {
	for _, request := range p.requests {
		C.ov_free_request(request)
	}
	C.ov_free_compiled(p.compiled)
}

func toDims(shape protocol.Shape) (dims C.ov_dims) {
	dims.rank = C.int64_t(copy(unsafe.Slice((*int64)(&dims.dims[0]), len(dims.dims)), shape))
	return dims
}

func fromDims(dims *C.ov_dims) protocol.Shape {
	return slices.Clone(unsafe.Slice((*int64)(&dims.dims[0]), dims.rank))
}

type session struct {
	*model
	index int
}

// Run implements worker.Session.
func (s *session) Run(inputs []protocol.Tensor, wanted []string, alloc worker.Alloc) ([]protocol.Tensor, error) {
	ordered, shapes := make([]*protocol.Tensor, len(s.inputs)), make([]protocol.Shape, len(s.inputs))
	for i := range inputs {
		if at := modelfile.Index(s.inputs, inputs[i].Name); at >= 0 {
			ordered[at], shapes[at] = &inputs[i], inputs[i].Shape
		}
	}
	if at := slices.Index(ordered, nil); at >= 0 {
		return nil, protocol.InvalidArgument.Errorf("the model needs input '%s'", s.inputs[at].Name)
	}
	p := s.general
	if slices.ContainsFunc(p.outputs, func(shape protocol.Shape) bool { return shape == nil }) {
		if special := s.special.programFor(shapes); special != nil {
			p = special
		}
	}
	defer runtime.KeepAlive(p)
	results, err := s.run(p, ordered, alloc)
	if err != nil {
		return nil, err
	}
	if len(wanted) == 0 {
		wanted = config.Names(s.Config.Output)
	}
	outputs := make([]protocol.Tensor, len(wanted))
	for i, name := range wanted {
		at := modelfile.Index(s.Signature.Outputs, name)
		if outputs[i] = results[at]; p.outputs[at] == nil {
			if err := s.fetch(p, at, &outputs[i], alloc); err != nil {
				return nil, fmt.Errorf("output '%s': %w", name, err)
			}
		}
		outputs[i].Name = name
	}
	return outputs, nil
}

// run computes straight into the outputs whose shapes are known. The others have only their type.
func (s *session) run(p *program, inputs []*protocol.Tensor, alloc worker.Alloc) (outputs []protocol.Tensor, err error) {
	request := p.requests[s.index]
	var pinner runtime.Pinner
	defer pinner.Unpin()
	bind := func(output C.int, index int, t *protocol.Tensor) error {
		dims, data := toDims(t.Shape), new(byte) // OpenVINO wants a pointer even for no bytes
		if len(t.Data) > 0 {
			data = &t.Data[0]
		}
		pinner.Pin(data)
		return check(C.ov_bind(request, p.compiled, output, C.size_t(index), &dims, unsafe.Pointer(data)))
	}
	for i, t := range inputs {
		if err := bind(0, i, t); err != nil {
			return nil, fmt.Errorf("input '%s': %w", t.Name, err)
		}
	}
	outputs = make([]protocol.Tensor, len(p.outputs))
	for i, shape := range p.outputs {
		t := &outputs[i]
		if t.Type, t.Shape = s.Signature.Outputs[i].Type, shape; shape == nil {
			continue
		}
		count, _ := shape.Count()
		if t.Data, err = alloc(count * t.Type.Size()); err != nil {
			return nil, err
		}
		if err := bind(1, i, t); err != nil {
			return nil, err
		}
	}
	// Callers that compute on their own threads can collide on one stream.
	return outputs, check(C.ov_run(request, C.int(min(s.Instances-1, 1))))
}

func (s *session) fetch(p *program, index int, t *protocol.Tensor, alloc worker.Alloc) (err error) {
	var (
		dims C.ov_dims
		data unsafe.Pointer
		size C.size_t
	)
	if err := check(C.ov_result(p.requests[s.index], C.size_t(index), &dims, &data, &size)); err != nil { //nolint:gocritic // it sees a 0 == 0 that cgo writes
		return err
	}
	t.Shape = fromDims(&dims)
	t.Data, err = alloc(int(size))
	copy(t.Data, unsafe.Slice((*byte)(data), size))
	return err
}
