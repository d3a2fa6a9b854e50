package grpcwire

import (
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/protocol/slab"
)

// typedContents fills t from an encoded InferTensorContents.
func typedContents(t *protocol.Tensor, encoded []byte, pool *slab.Pool) error {
	var c pb.InferTensorContents
	err := proto.Unmarshal(encoded, &c)
	if err != nil {
		return protocol.InvalidArgument.Errorf("malformed contents of tensor '%s': %w", t.Name, err)
	}
	var data []byte
	switch t.Type {
	case protocol.Bool:
		data = protocol.BytesOf(c.BoolContents)
	case protocol.Uint8:
		data, err = narrow[uint8](t, c.UintContents)
	case protocol.Uint16:
		data, err = narrow[uint16](t, c.UintContents)
	case protocol.Uint32:
		data = protocol.BytesOf(c.UintContents)
	case protocol.Uint64:
		data = protocol.BytesOf(c.Uint64Contents)
	case protocol.Int8:
		data, err = narrow[int8](t, c.IntContents)
	case protocol.Int16:
		data, err = narrow[int16](t, c.IntContents)
	case protocol.Int32:
		data = protocol.BytesOf(c.IntContents)
	case protocol.Int64:
		data = protocol.BytesOf(c.Int64Contents)
	case protocol.FP32:
		data = protocol.BytesOf(c.Fp32Contents)
	case protocol.FP64:
		data = protocol.BytesOf(c.Fp64Contents)
	case protocol.Bytes:
		for _, element := range c.BytesContents {
			data = protocol.AppendElement(data, element)
		}
	default:
		return protocol.InvalidArgument.Errorf("tensor '%s' is %v, which typed contents cannot carry: use raw contents", t.Name, t.Type)
	}
	if err != nil {
		return err
	}
	if len(data) == 0 {
		return protocol.InvalidArgument.Errorf("tensor '%s' is %v, but its contents are in the field for another datatype", t.Name, t.Type)
	}
	t.Buffer, err = pool.Copy(data)
	return err
}

func narrow[To uint8 | uint16 | int8 | int16, From uint32 | int32](t *protocol.Tensor, wide []From) ([]byte, error) {
	values := make([]To, len(wide))
	for i, v := range wide {
		if values[i] = To(v); From(values[i]) != v {
			return nil, protocol.InvalidArgument.Errorf("element %d of '%s' is %d, which is not a valid %v", i, t.Name, v, t.Type)
		}
	}
	return protocol.BytesOf(values), nil
}
