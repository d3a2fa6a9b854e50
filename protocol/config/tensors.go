package config

import (
	"slices"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// A Tensor is an input or an output of a config.
type Tensor interface {
	GetName() string
	GetDataType() pb.DataType
	GetDims() []int64
	GetReshape() *pb.ModelTensorReshape
}

// Find returns the input or output with the given name, or nil.
func Find[T Tensor](tensors []T, name string) (found T) {
	if i := slices.IndexFunc(tensors, func(t T) bool { return t.GetName() == name }); i >= 0 {
		found = tensors[i]
	}
	return found
}

// Names returns the tensors' names, in order.
func Names[T Tensor](tensors []T) []string {
	names := make([]string, len(tensors))
	for i, t := range tensors {
		names[i] = t.GetName()
	}
	return names
}

// ClientShape returns the shape that clients see, with -1 for the batch if the model has one.
func ClientShape(c *pb.ModelConfig, t Tensor) protocol.Shape { return withBatch(c, t.GetDims()) }

// ModelShape returns the shape that the backend sees, with -1 for the batch if the model has one.
func ModelShape(c *pb.ModelConfig, t Tensor) protocol.Shape {
	if reshape := t.GetReshape(); reshape != nil {
		return withBatch(c, reshape.Shape)
	}
	return ClientShape(c, t)
}

func withBatch(c *pb.ModelConfig, dims []int64) protocol.Shape {
	if c.MaxBatchSize > 0 {
		return append(protocol.Shape{-1}, dims...)
	}
	return append(protocol.Shape{}, dims...)
}

// Reshape converts a shape that matches from into one that matches to:
// the sizes of from's free dimensions fill to's, in order.
func Reshape(shape, from, to protocol.Shape) protocol.Shape {
	result, next := slices.Clone(to), 0
	for i, dim := range from {
		if dim == -1 {
			next += slices.Index(to[next:], -1)
			result[next] = shape[i]
			next++
		}
	}
	return result
}

// Decoupled reports whether a request may get any number of responses.
func Decoupled(c *pb.ModelConfig) bool { return c.GetModelTransactionPolicy().GetDecoupled() }
