// Package protocol defines the values that KServe v2 clients and servers
// exchange, whatever the transport: tensors, requests, responses and errors.
package protocol

import (
	"encoding/binary"
	"iter"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"unsafe"

	"github.com/neso/neso/protocol/slab"
)

// Limits on one request or response.
const (
	MaxRank    = 64   // dimensions of a tensor
	MaxTensors = 4096 // inputs, or outputs
	MaxParams  = 4096
)

// The errors for a message past those limits.
var (
	ErrRank           = InvalidArgument.Errorf("a shape has more than %d dimensions", MaxRank)
	ErrTooManyTensors = InvalidArgument.Errorf("the message lists more than %d tensors", MaxTensors)
	errTooManyParams  = InvalidArgument.Errorf("the message has more than %d parameters", MaxParams)
)

// ErrDataType is the error for a tensor whose datatype has an unknown name.
func ErrDataType(tensor string, name []byte) error {
	return InvalidArgument.Errorf("tensor '%s' has the unknown datatype '%.40s'; expected one such as FP32, INT64 or BYTES", tensor, name)
}

// A Tensor is a named array in row-major order. It owns its Buffer.
type Tensor struct {
	Name  string
	Type  DataType
	Shape Shape
	slab.Buffer
	// Region, if set, says that the data is in a client's shared memory instead.
	Region *Region
}

// A Region is a range of a registered shared-memory region.
type Region struct {
	Name         string
	Offset, Size int64
}

// Share returns a copy of t that holds its own reference to the same bytes.
func (t Tensor) Share() Tensor {
	t.Buffer = t.Retain()
	return t
}

// Release releases every tensor's buffer.
func Release(tensors []Tensor) {
	for i := range tensors {
		tensors[i].Release()
	}
}

// Find returns the tensor with the given name, or nil.
func Find(tensors []Tensor, name string) *Tensor {
	for i := range tensors {
		if tensors[i].Name == name {
			return &tensors[i]
		}
	}
	return nil
}

// CheckData reports whether t's data holds exactly the elements that its shape calls for.
// The error is a clause for the caller to put after the tensor's name.
func (t *Tensor) CheckData() error {
	count, ok := t.Shape.Count()
	if !ok {
		return InvalidArgument.Errorf("shape %v has a negative dimension or too many elements", t.Shape)
	}
	if t.Type != Bytes {
		if want := count * t.Type.Size(); want != len(t.Data) {
			return InvalidArgument.Errorf("expected %d bytes for %v of shape %v, got %d", want, t.Type, t.Shape, len(t.Data))
		}
		return nil
	}
	found, size := 0, 0
	for element := range Elements(t.Data) {
		found++
		size += 4 + len(element)
	}
	if size != len(t.Data) {
		return InvalidArgument.Errorf("BYTES element %d is cut short: each is a 4-byte length, then that many bytes", found)
	}
	if found != count {
		return InvalidArgument.Errorf("expected %d BYTES elements for shape %v, got %d", count, t.Shape, found)
	}
	return nil
}

// A Shape lists a tensor's dimensions. In a config or metadata, -1 is any size.
type Shape []int64

// Count returns the number of elements. It fails for a negative dimension,
// or a count whose size in bytes could overflow.
func (s Shape) Count() (int, bool) {
	if slices.ContainsFunc(s, func(d int64) bool { return d < 0 }) {
		return 0, false
	}
	if slices.Contains(s, 0) {
		return 0, true
	}
	count := uint64(1)
	for _, d := range s {
		var overflow uint64
		if overflow, count = bits.Mul64(count, uint64(d)); overflow != 0 || count > math.MaxInt/16 {
			return 0, false
		}
	}
	return int(count), true
}

// Matches reports whether the shapes have one rank and agree wherever neither is -1.
func (s Shape) Matches(other Shape) bool {
	return slices.EqualFunc(s, other, func(a, b int64) bool { return a == b || a == -1 || b == -1 })
}

// Append appends the shape as "[1,2,3]".
func (s Shape) Append(b []byte) []byte {
	b = append(b, '[')
	for i, d := range s {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, d, 10)
	}
	return append(b, ']')
}

func (s Shape) String() string { return string(s.Append(nil)) }

// Number is a Go type that a tensor's elements can be viewed as.
type Number interface {
	~bool | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int8 | ~int16 | ~int32 | ~int64 | ~float32 | ~float64
}

// View returns data's bytes as elements, without copying them.
func View[T Number](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}

// BytesOf returns the elements' bytes, without copying them.
func BytesOf[T Number](values []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(element)))
}

// NewTensor returns a tensor that shares its memory with values.
func NewTensor[T Number](name string, dataType DataType, shape Shape, values []T) Tensor {
	return Tensor{Name: name, Type: dataType, Shape: shape, Buffer: slab.Buffer{Data: BytesOf(values)}}
}

// AppendElement appends one element to the data of a BYTES tensor.
func AppendElement[T string | []byte](data []byte, element T) []byte {
	return append(binary.LittleEndian.AppendUint32(data, uint32(len(element))), element...)
}

// Elements yields the elements of a BYTES tensor's data, up to the first that is cut short.
func Elements(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := data; len(rest) >= 4; {
			end := 4 + int(binary.LittleEndian.Uint32(rest))
			if end > len(rest) || !yield(rest[4:end:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// DataSize returns the bytes that the tensors hold.
func DataSize(tensors []Tensor) (bytes int) {
	for i := range tensors {
		bytes += len(tensors[i].Data)
	}
	return bytes
}
