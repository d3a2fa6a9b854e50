package yolo

import (
	"cmp"
	"fmt"
	"image"
	"slices"
	"strings"
	"unsafe"

	"github.com/x448/float16"
)

// A Port is an input or output in a model's config, whose types are named like TYPE_FP32.
type Port[T fmt.Stringer] interface {
	GetName() string
	GetDataType() T
	GetDims() []int64
}

func describe[T fmt.Stringer](p Port[T], maxBatch int32) (dataType string, shape []int64) {
	if maxBatch > 0 {
		shape = []int64{1}
	}
	return strings.TrimPrefix(p.GetDataType().String(), "TYPE_"), append(shape, p.GetDims()...)
}

// An Input is the tensor in which a detector takes an RGB image.
type Input struct {
	Name string
	Type string      // FP32 or FP16, from 0 to 1, or UINT8, from 0 to 255
	Size image.Point // -1 where it is free

	batched, interleaved bool
}

// InputOf describes a config's image tensor, or says why it is not one.
func InputOf[T fmt.Stringer](p Port[T], maxBatch int32) (Input, error) {
	dataType, shape := describe(p, maxBatch)
	in, dims := Input{Name: p.GetName(), Type: dataType}, shape
	if in.batched = len(dims) == 4 && dims[0] <= 1; in.batched {
		dims = dims[1:]
	}
	switch {
	case len(dims) != 3 || (dims[0] != 3 && dims[2] != 3):
		return in, fmt.Errorf("its input has shape %v, not [1,3,height,width] or [1,height,width,3]", shape)
	case !slices.Contains([]string{"FP32", "FP16", "UINT8"}, dataType):
		return in, fmt.Errorf("its input is %s, not FP32, FP16 or UINT8", dataType)
	case dims[0] == 3:
		in.Size = image.Pt(int(dims[2]), int(dims[1]))
	default:
		in.Size, in.interleaved = image.Pt(int(dims[1]), int(dims[0])), true
	}
	return in, nil
}

// Ports picks a detector's input and output from its config, or says why it is not a detector.
// If configs go unchecked, as a Python model's does, only a reply can tell the output's shape.
func Ports[T fmt.Stringer, I, O Port[T]](inputs []I, outputs []O, maxBatch int32, unchecked bool) (in Input, out O, err error) {
	if len(inputs) != 1 || len(outputs) == 0 {
		return in, out, fmt.Errorf("it has %d inputs and %d outputs, where a detector takes one image", len(inputs), len(outputs))
	}
	if in, err = InputOf(inputs[0], maxBatch); err != nil {
		return in, out, err
	}
	for _, out := range outputs {
		dataType, shape := describe(out, maxBatch)
		if n := len(shape); (dataType == "FP32" || dataType == "FP16") && n > 2 && slices.Max(shape[:n-2]) <= 1 {
			return in, out, nil
		}
	}
	if dataType, shape := describe(outputs[0], maxBatch); !unchecked {
		return in, out, fmt.Errorf("its output is %s of shape %v, not a table of boxes such as FP32 [1,84,8400]", dataType, shape)
	}
	return in, outputs[0], nil
}

// Fit places a picture in the input. Where the input's size is free, the
// metadata gives it, or else Ultralytics' defaults, and padding is kept short.
func (in Input) Fit(source image.Point, m Metadata) Letterbox {
	if in.Size.X > 0 && in.Size.Y > 0 {
		return Fit(source, in.Size, 0)
	}
	stride := cmp.Or(m.Stride, 32)
	side := func(n int) int { return (cmp.Or(n, 640) + stride - 1) / stride * stride }
	target := image.Pt(side(m.Size.X), side(m.Size.Y))
	switch {
	case in.Size.X > 0:
		target.X, stride = in.Size.X, 0
	case in.Size.Y > 0:
		target.Y, stride = in.Size.Y, 0
	}
	return Fit(source, target, stride)
}

// Shape returns the tensor's shape for an image of the given size.
func (in Input) Shape(size image.Point) []int64 {
	shape := []int64{1, 3, int64(size.Y), int64(size.X)}
	if in.interleaved {
		shape = []int64{1, int64(size.Y), int64(size.X), 3}
	}
	if !in.batched {
		return shape[1:]
	}
	return shape
}

var (
	asFP32  = table(func(v byte) float32 { return float32(v) / 255 })
	asFP16  = table(func(v byte) float16.Float16 { return float16.Fromfloat32(asFP32[v]) })
	asUint8 = table(func(v byte) byte { return v })
)

func table[T any](convert func(byte) T) *[256]T {
	var t [256]T
	for v := range t {
		t[v] = convert(byte(v))
	}
	return &t
}

// Pack fills the tensor's data from interleaved RGB bytes.
func (in Input) Pack(data, rgb []byte) {
	switch in.Type {
	case "FP32":
		pack(data, rgb, asFP32, in.interleaved)
	case "FP16":
		pack(data, rgb, asFP16, in.interleaved)
	default:
		pack(data, rgb, asUint8, in.interleaved)
	}
}

func pack[T any](data, rgb []byte, values *[256]T, interleaved bool) {
	dst, n := view[T](data), len(rgb)/3
	if interleaved {
		for i, v := range rgb {
			dst[i] = values[v]
		}
		return
	}
	r, g, b := dst[:n], dst[n:][:n], dst[2*n:][:n]
	for i := range r {
		pixel := rgb[3*i : 3*i+3]
		r[i], g[i], b[i] = values[pixel[0]], values[pixel[1]], values[pixel[2]]
	}
}

// Floats returns an output's elements. They may share data's memory.
func Floats(dataType string, data []byte) ([]float32, error) {
	switch dataType {
	case "FP32":
		return view[float32](data), nil
	case "FP16":
		values := make([]float32, len(data)/2)
		for i, v := range view[float16.Float16](data) {
			values[i] = v.Float32()
		}
		return values, nil
	}
	return nil, fmt.Errorf("an output of type %s is not a YOLO detector's, which is FP32 or FP16", dataType)
}

func view[T any](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}
