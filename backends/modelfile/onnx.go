package modelfile

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/neso/neso/protocol"
)

// ONNXTypes maps ONNX's element type numbers, which ONNX Runtime shares, to ours.
var ONNXTypes = map[int]protocol.DataType{
	1: protocol.FP32, 2: protocol.Uint8, 3: protocol.Int8, 4: protocol.Uint16, 5: protocol.Int16,
	6: protocol.Int32, 7: protocol.Int64, 8: protocol.Bytes, 9: protocol.Bool, 10: protocol.FP16,
	11: protocol.FP64, 12: protocol.Uint32, 13: protocol.Uint64, 16: protocol.BF16,
}

// Field numbers from onnx.proto.
const (
	modelGraph, modelMetadata                 = 7, 14
	graphInitializer, graphInput, graphOutput = 5, 11, 12
	tensorName, tensorExternalData            = 8, 13
	valueName, valueType                      = 1, 2
	typeTensor, tensorElement, tensorShape    = 1, 1, 2
	shapeDim, dimValue                        = 1, 1
	entryKey, entryValue                      = 1, 2
)

// readONNX maps the file, so that the weights are never read.
func readONNX(path string) (*Signature, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	defer unix.Munmap(data) //nolint:errcheck // it was mapped just above
	s, err := parseMapped(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a whole ONNX model (%d bytes): %w", path, len(data), err)
	}
	return s, nil
}

// parseMapped survives a file that shrinks under it, as one does when it is copied over.
func parseMapped(data []byte) (s *Signature, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch fault := recover(); fault.(type) {
		case nil:
		case interface{ Addr() uintptr }:
			s, err = nil, errors.New("it changed while it was being read")
		default:
			panic(fault)
		}
	}()
	return parseONNX(data)
}

func parseONNX(model []byte) (*Signature, error) {
	var r onnxReader
	s := &Signature{Metadata: r.entries(model, modelMetadata)}
	graph := r.last(model, modelGraph)
	weights := map[string]bool{}
	for tensor := range r.all(graph, graphInitializer) {
		weights[string(r.last(tensor, tensorName))] = true
		if name := r.entries(tensor, tensorExternalData)["location"]; name != "" {
			s.Companions = append(s.Companions, name)
		}
	}
	s.Companions = slices.Compact(slices.Sorted(slices.Values(s.Companions)))
	for value := range r.all(graph, graphInput) {
		p := r.port(value)
		p.Optional = weights[p.Name]
		s.Inputs = append(s.Inputs, p)
	}
	for value := range r.all(graph, graphOutput) {
		s.Outputs = append(s.Outputs, r.port(value))
	}
	if r.err == nil && len(s.Outputs) == 0 {
		return nil, errors.New("it has no outputs")
	}
	return s, r.err
}

// An onnxReader picks fields out of protobuf messages and keeps the first error.
type onnxReader struct{ err error }

// all yields each occurrence of a field: its contents, or a number's encoding.
func (r *onnxReader) all(message []byte, want protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(message) > 0 && r.err == nil {
			number, wireType, n := protowire.ConsumeField(message)
			if r.err = protowire.ParseError(n); r.err != nil {
				return
			}
			_, _, tag := protowire.ConsumeTag(message)
			value := message[tag:n]
			if wireType == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			if message = message[n:]; number == want && !yield(value) {
				return
			}
		}
	}
}

func (r *onnxReader) last(message []byte, want protowire.Number) (value []byte) {
	for value = range r.all(message, want) {
		continue
	}
	return value
}

func (r *onnxReader) number(message []byte, want protowire.Number) int64 {
	n, _ := protowire.ConsumeVarint(r.last(message, want))
	return int64(n)
}

func (r *onnxReader) entries(message []byte, want protowire.Number) map[string]string {
	entries := map[string]string{}
	for entry := range r.all(message, want) {
		entries[string(r.last(entry, entryKey))] = string(r.last(entry, entryValue))
	}
	return entries
}

func (r *onnxReader) port(value []byte) Port {
	tensor := r.last(r.last(value, valueType), typeTensor)
	p := Port{Name: string(r.last(value, valueName)), Type: ONNXTypes[int(r.number(tensor, tensorElement))]}
	if shape := r.last(tensor, tensorShape); shape != nil {
		p.Shape = protocol.Shape{}
		for dim := range r.all(shape, shapeDim) {
			size := r.number(dim, dimValue)
			if size <= 0 {
				size = -1
			}
			p.Shape = append(p.Shape, size)
		}
	}
	return p
}
