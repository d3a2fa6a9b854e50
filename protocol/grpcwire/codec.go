// Package grpcwire is the gRPC codec for inference. It turns the wire's bytes
// straight into protocol values, copying each raw tensor once on the way in
// and not at all on the way out.
package grpcwire

import (
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"slices"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// Transport settings that suit large tensors, for servers and clients alike.
const (
	Window       = 16 << 20  // flow-control window, in bytes
	SocketBuffer = 256 << 10 // bytes a read or write
)

// A Codec encodes *protocol.Request, *protocol.Response and *StreamResponse,
// decodes *Incoming, *protocol.Response and *StreamResponse, and treats every
// other value as a protobuf message.
//
// Encoding takes its own references to slabs, so the sender may release a value
// once it is sent. Other tensor bytes must stay unchanged until gRPC has written them.
type Codec struct {
	Pool *slab.Pool // holds decoded tensors
}

// Incoming is a request as a server receives it. A fault in it is reported
// in Err, because a codec's error would end the whole stream as INTERNAL.
type Incoming struct {
	protocol.Request
	Size int // of the message, in bytes
	Err  error
}

// A StreamResponse is a response inside a ModelStreamInferResponse.
// Its Err travels as the error message, which has no kind.
type StreamResponse protocol.Response

// Name implements encoding.CodecV2.
func (Codec) Name() string { return grpcproto.Name }

// Marshal implements encoding.CodecV2.
func (Codec) Marshal(v any) (mem.BufferSlice, error) {
	switch v := v.(type) {
	case *protocol.Request:
		return appendRaw(appendRequest(headBuffer(v.Inputs), v), fieldRawInputs, v.Inputs), nil
	case *protocol.Response:
		return marshalResponse(v), nil
	case *StreamResponse:
		var head []byte
		if v.Err != nil {
			head = appendString(head, fieldErrorMessage, v.Err.Error())
		}
		inner := marshalResponse((*protocol.Response)(v))
		head = appendLength(head, fieldInferResponse, inner.Len())
		return slices.Insert(inner, 0, mem.Buffer(mem.SliceBuffer(head))), nil
	}
	return encoding.GetCodecV2(grpcproto.Name).Marshal(v)
}

// Unmarshal implements encoding.CodecV2.
func (c Codec) Unmarshal(data mem.BufferSlice, v any) error {
	switch v := v.(type) {
	case *Incoming:
		v.Size = data.Len()
		m, err := c.split(data, fieldRawInputs, 0)
		if err == nil {
			err = m.request(&v.Request)
		}
		if m.release(); err != nil {
			v.Release()
			v.Err = err
		}
		return nil
	case *protocol.Response:
		return c.unmarshalResponse(data, 0, v)
	case *StreamResponse:
		return c.unmarshalResponse(data, fieldInferResponse, (*protocol.Response)(v))
	}
	return encoding.GetCodecV2(grpcproto.Name).Unmarshal(data, v)
}

func marshalResponse(resp *protocol.Response) mem.BufferSlice {
	return appendRaw(appendResponse(headBuffer(resp.Outputs), resp), fieldRawOutputs, resp.Outputs)
}

func (c Codec) unmarshalResponse(data mem.BufferSlice, wrapper protowire.Number, resp *protocol.Response) error {
	m, err := c.split(data, fieldRawOutputs, wrapper)
	if err == nil {
		err = m.response(resp)
	}
	if m.release(); err != nil {
		resp.Release()
	}
	return err
}

// copyBelow is the size under which copying a tensor is cheaper than lending it to gRPC.
const copyBelow = 4 << 10

// headBuffer returns room for a usual message, its small tensors included.
func headBuffer(tensors []protocol.Tensor) []byte {
	size := 64
	for i := range tensors {
		if size += 64; len(tensors[i].Data) < copyBelow {
			size += len(tensors[i].Data)
		}
	}
	return make([]byte, 0, size)
}

// appendRaw completes a message with the tensors' bytes.
func appendRaw(head []byte, field protowire.Number, tensors []protocol.Tensor) mem.BufferSlice {
	var out mem.BufferSlice
	for i := range tensors {
		t := &tensors[i]
		switch {
		case t.Region != nil && field == fieldRawInputs:
		case len(t.Data) < copyBelow:
			head = append(appendLength(head, field, len(t.Data)), t.Data...)
		default:
			head = appendLength(head, field, len(t.Data))
			out = append(out, mem.SliceBuffer(head), lend(t.Buffer))
			head = head[len(head):]
		}
	}
	if len(head) > 0 {
		out = append(out, mem.SliceBuffer(head))
	}
	return out
}

// A loan holds a slab while gRPC writes from it. It poses as the buffer's pool to learn when.
type loan struct {
	slab.Buffer
	cleanup runtime.Cleanup
}

func lend(b slab.Buffer) mem.Buffer {
	if b.Slab == nil {
		return mem.SliceBuffer(b.Data)
	}
	l := &loan{Buffer: b.Retain()}
	// gRPC drops queued buffers without freeing them when a connection breaks.
	l.cleanup = runtime.AddCleanup(l, func(b slab.Buffer) { b.Release() }, b)
	return mem.NewBuffer(&l.Data, l)
}

func (*loan) Get(int) *[]byte { panic("grpcwire: a loan is not a pool") }

func (l *loan) Put(*[]byte) {
	l.cleanup.Stop()
	l.Release()
}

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
func (c Codec) split(data mem.BufferSlice, rawField, wrapper protowire.Number) (m message, err error) {
	r := data.Reader()
	defer r.Close() //nolint:errcheck // it cannot fail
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
			_, _ = r.Discard(size)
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
			_, _ = r.Read(buf.Data)
		}
	}
	return m, nil
}

// nextField reads a field's tag and returns the size of what is left of it, which r is sure to hold.
// Inference messages have only length-delimited fields; any other gets the number 0.
func nextField(r *mem.Reader) (protowire.Number, int, error) {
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

func readOnto(b []byte, r *mem.Reader, size int) []byte {
	b = slices.Grow(b, size)
	_, _ = r.Read(b[len(b) : len(b)+size])
	return b[:len(b)+size]
}
