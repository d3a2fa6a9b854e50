package grpcwire

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// A message is an inference request or response with its raw tensors taken out.
type message struct {
	fields       []byte
	raw          []slab.Buffer
	errorMessage []byte
	pool         *slab.Pool
}

func (m *message) release() {
	for i := range m.raw {
		m.raw[i].Release()
	}
}

// split walks a message's fields without joining the pieces it arrived in.
// With a wrapper, the message is that field of a stream response.
func (c Codec) split(r *Reader, rawField, wrapper protowire.Number) (m message, err error) {
	m.pool, m.fields = c.Pool, make([]byte, 0, min(r.Remaining(), 128))
	for innerEnd := -1; r.Remaining() > 0; {
		number, size, err := nextField(r)
		if err != nil {
			return m, protocol.InvalidArgument.Errorf("malformed protobuf message: %w", err)
		}
		switch outer := wrapper != 0 && (innerEnd < 0 || r.Remaining() < innerEnd); {
		case outer && number == wrapper:
			innerEnd = r.Remaining() - size
		case outer && number == fieldErrorMessage:
			m.errorMessage = readOnto(nil, r, size)
		case outer || number == 0:
			r.Discard(size)
		case number != rawField:
			m.fields = readOnto(appendLength(m.fields, number, size), r, size)
		case len(m.raw) == protocol.MaxTensors:
			return m, protocol.ErrTooManyTensors
		default:
			buf, err := c.Pool.Get(size)
			if err != nil {
				return m, err
			}
			m.raw = append(m.raw, buf)
			_, _ = io.ReadFull(r, buf.Data) // r keeps the error
		}
	}
	return m, r.Err
}

// nextField reads a field's tag and returns the size of what is left of it, which is within the message.
// Inference messages have only length-delimited fields; any other gets the number 0.
func nextField(r *Reader) (protowire.Number, int, error) {
	tag, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, 0, err
	}
	var size uint64
	number, wireType := protowire.DecodeTag(tag)
	switch wireType {
	case protowire.BytesType:
		size, err = binary.ReadUvarint(r)
	case protowire.VarintType:
		_, err = binary.ReadUvarint(r)
	case protowire.Fixed32Type:
		size = 4
	case protowire.Fixed64Type:
		size = 8
	default:
		err = fmt.Errorf("field %d has wire type %d", number, wireType)
	}
	if err == nil && size > uint64(r.Remaining()) {
		err = io.ErrUnexpectedEOF
	}
	if wireType != protowire.BytesType {
		number = 0
	}
	return number, int(size), err
}

func readOnto(b []byte, r *Reader, size int) []byte {
	b = slices.Grow(b, size)
	_, _ = io.ReadFull(r, b[len(b):len(b)+size]) // r keeps the error
	return b[:len(b)+size]
}
