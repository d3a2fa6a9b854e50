package grpcwire

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// A field is one field of a message: its bytes if it is length-delimited, else its value.
type field struct {
	number protowire.Number // plus its wire type's mark, so that a field of the wrong type matches no case
	bytes  []byte
	value  uint64
}

// Marks for the fields that are not length-delimited, above any field's number.
const (
	asVarint  = 1 << 29
	asFixed64 = 1 << 30
	asOther   = asVarint | asFixed64
)

// walk visits each field of a message, until visit fails.
func walk(b []byte, visit func(field) error) error {
	for len(b) > 0 {
		number, wireType, n := protowire.ConsumeTag(b)
		if n < 0 {
			return malformed(n)
		}
		b = b[n:]
		f := field{number: number}
		switch wireType {
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(b)
		case protowire.VarintType:
			f.number |= asVarint
			f.value, n = protowire.ConsumeVarint(b)
		case protowire.Fixed64Type:
			f.number |= asFixed64
			f.value, n = protowire.ConsumeFixed64(b)
		default:
			f.number |= asOther
			n = protowire.ConsumeFieldValue(number, wireType, b)
		}
		if n < 0 {
			return malformed(n)
		}
		b = b[n:]
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

func malformed(code int) error {
	return protocol.InvalidArgument.Errorf("malformed protobuf message: %w", protowire.ParseError(code))
}

func (m *message) request(req *protocol.Request) error {
	err := walk(m.fields, func(f field) error {
		switch f.number {
		case fieldModel:
			req.Model = string(f.bytes)
		case fieldVersion:
			req.Version = string(f.bytes)
		case fieldID:
			req.ID = string(f.bytes)
		case fieldParams:
			return param(f.bytes, req.SetParam)
		case fieldTensors:
			return m.tensor(f.bytes, &req.Inputs)
		case fieldRequested:
			return requested(f.bytes, &req.Outputs)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.attach(req.Inputs)
}

func (m *message) response(resp *protocol.Response) error {
	if len(m.errorMessage) > 0 {
		resp.Err = protocol.Unknown.Errorf("%s", m.errorMessage)
	}
	err := walk(m.fields, func(f field) error {
		switch f.number {
		case fieldModel:
			resp.Model = string(f.bytes)
		case fieldVersion:
			resp.Version = string(f.bytes)
		case fieldID:
			resp.ID = string(f.bytes)
		case fieldParams:
			return param(f.bytes, resp.SetParam)
		case fieldTensors:
			return m.tensor(f.bytes, &resp.Outputs)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.attach(resp.Outputs)
}

// attach moves the raw buffers into the tensors. One in shared memory may have no entry, or an empty one.
func (m *message) attach(tensors []protocol.Tensor) error {
	next := 0
	for i := range tensors {
		t := &tensors[i]
		switch {
		case len(m.raw) == 0, t.Region != nil && len(m.raw) < len(tensors):
		case next == len(m.raw):
			return protocol.InvalidArgument.Errorf("tensor '%s' has no entry among the %d raw contents", t.Name, len(m.raw))
		default:
			t.Buffer, m.raw[next] = m.raw[next], slab.Buffer{}
			next++
		}
	}
	if next < len(m.raw) {
		return protocol.InvalidArgument.Errorf("there are %d raw contents for %d tensors", len(m.raw), next)
	}
	return nil
}

func (m *message) tensor(b []byte, list *[]protocol.Tensor) error {
	if len(*list) == protocol.MaxTensors {
		return protocol.ErrTooManyTensors
	}
	*list = append(*list, protocol.Tensor{Shape: make(protocol.Shape, 0, 4)})
	t := &(*list)[len(*list)-1]
	var typeName, contents []byte
	err := walk(b, func(f field) (err error) {
		switch f.number {
		case fieldName:
			t.Name = string(f.bytes)
		case fieldDataType:
			typeName = f.bytes
		case fieldShape, fieldShape | asVarint:
			t.Shape, err = appendDims(t.Shape, f)
		case fieldTensorParams:
			err = param(f.bytes, func(key string, value any) error { return protocol.SetRegionParam(&t.Region, key, value) })
		case fieldContents:
			contents = f.bytes
		}
		return err
	})
	switch t.Type = protocol.ParseDataType(string(typeName)); {
	case err != nil:
		return err
	case !t.Type.Valid():
		return protocol.ErrDataType(t.Name, typeName)
	case len(contents) == 0:
		return nil
	case len(m.raw) > 0 || t.Region != nil:
		return protocol.InvalidArgument.Errorf("tensor '%s' has typed contents beside raw contents or shared memory; use one of them", t.Name)
	}
	return typedContents(t, contents, m.pool)
}

// appendDims reads a repeated int64, packed or not.
func appendDims(shape protocol.Shape, f field) (protocol.Shape, error) {
	if f.number&asVarint != 0 {
		shape = append(shape, int64(f.value))
	}
	for b := f.bytes; len(b) > 0 && len(shape) <= protocol.MaxRank; {
		dim, n := protowire.ConsumeVarint(b)
		if n < 0 {
			return nil, malformed(n)
		}
		shape, b = append(shape, int64(dim)), b[n:]
	}
	if len(shape) > protocol.MaxRank {
		return nil, protocol.ErrRank
	}
	return shape, nil
}

func requested(b []byte, list *[]protocol.Output) error {
	if len(*list) == protocol.MaxTensors {
		return protocol.ErrTooManyTensors
	}
	*list = append(*list, protocol.Output{})
	out := &(*list)[len(*list)-1]
	return walk(b, func(f field) error {
		switch f.number {
		case fieldName:
			out.Name = string(f.bytes)
		case fieldRequestedParams:
			return param(f.bytes, out.SetParam)
		}
		return nil
	})
}

// param passes one entry of a map of InferParameter to set.
func param(b []byte, set func(key string, value any) error) error {
	var key string
	var value any
	err := walk(b, func(entry field) error {
		if entry.number == fieldKey {
			key = string(entry.bytes)
		}
		if entry.number != fieldValue {
			return nil
		}
		return walk(entry.bytes, func(f field) error {
			switch f.number {
			case fieldBool | asVarint:
				value = f.value != 0
			case fieldInt64 | asVarint:
				value = int64(f.value)
			case fieldString:
				value = string(f.bytes)
			case fieldDouble | asFixed64:
				value = math.Float64frombits(f.value)
			case fieldUint | asVarint:
				value = f.value
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	if value == nil {
		return protocol.InvalidArgument.Errorf("parameter '%s' has no value", key)
	}
	return set(key, value)
}
