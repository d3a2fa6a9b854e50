package kserve

import (
	"reflect"

	"github.com/neso/neso/protocol"
)

var dataTypes = map[reflect.Kind]protocol.DataType{
	reflect.Bool: protocol.Bool, reflect.Float32: protocol.FP32, reflect.Float64: protocol.FP64,
	reflect.Uint8: protocol.Uint8, reflect.Uint16: protocol.Uint16, reflect.Uint32: protocol.Uint32, reflect.Uint64: protocol.Uint64,
	reflect.Int8: protocol.Int8, reflect.Int16: protocol.Int16, reflect.Int32: protocol.Int32, reflect.Int64: protocol.Int64,
}

func dataType[T protocol.Number]() protocol.DataType { return dataTypes[reflect.TypeFor[T]().Kind()] }

// Tensor returns an input of T's data type that shares its memory with values.
// For FP16 and BF16, which Go lacks, see protocol.NewTensor.
func Tensor[T protocol.Number](name string, shape protocol.Shape, values []T) protocol.Tensor {
	return protocol.NewTensor(name, dataType[T](), shape, values)
}

// StringTensor returns an input of type BYTES.
func StringTensor(name string, shape protocol.Shape, values ...string) protocol.Tensor {
	var data []byte
	for _, value := range values {
		data = protocol.AppendElement(data, value)
	}
	return protocol.NewTensor(name, protocol.Bytes, shape, data)
}

// Values returns an output's elements without copying them. It fails unless their type is T.
func Values[T protocol.Number](resp *protocol.Response, name string) ([]T, error) {
	data, err := outputData(resp, name, dataType[T]())
	return protocol.View[T](data), err
}

// Strings returns the elements of an output of type BYTES.
func Strings(resp *protocol.Response, name string) (values []string, err error) {
	data, err := outputData(resp, name, protocol.Bytes)
	for element := range protocol.Elements(data) {
		values = append(values, string(element))
	}
	return values, err
}

func outputData(resp *protocol.Response, name string, want protocol.DataType) ([]byte, error) {
	t := protocol.Find(resp.Outputs, name)
	switch {
	case t == nil:
		return nil, protocol.NotFound.Errorf("the response has no output '%s'", name)
	case t.Type != want:
		return nil, protocol.InvalidArgument.Errorf("output '%s' is %v, not %v", name, t.Type, want)
	case t.Region != nil:
		return nil, protocol.InvalidArgument.Errorf("output '%s' is in shared memory", name)
	}
	if err := t.CheckData(); err != nil {
		return nil, protocol.Internal.Errorf("output '%s': %w", name, err)
	}
	return t.Data, nil
}
