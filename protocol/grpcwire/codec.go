// Package grpcwire is the gRPC codec for inference. It turns the wire's bytes
// straight into protocol values, copying each raw tensor once on the way in
// and not at all on the way out.
package grpcwire

import (
	"cmp"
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

// A Codec encodes *protocol.Request, *protocol.Response, *StreamResponse and *Tracked,
// decodes *protocol.Response and *StreamResponse, and treats every other value as a protobuf message.
//
// Encoding takes its own references to slabs, so the sender may release a value
// once it is sent. Other tensor bytes must stay unchanged until gRPC has written them.
type Codec struct {
	Pool *slab.Pool // holds decoded tensors
}

// Tracked is a value whose sender wants to know when gRPC has done with its bytes.
// Done is never called if the connection breaks first.
type Tracked struct {
	Value any
	Done  func()
}

// A StreamResponse is a response inside a ModelStreamInferResponse.
// Its Err travels as the error message, which has no kind.
type StreamResponse protocol.Response

// Name implements encoding.CodecV2.
func (Codec) Name() string { return grpcproto.Name }

// Marshal implements encoding.CodecV2.
func (c Codec) Marshal(v any) (mem.BufferSlice, error) {
	switch v := v.(type) {
	case *Tracked:
		pieces, err := c.Marshal(v.Value)
		return append(pieces, mem.NewBuffer(&nothing, receipt(v.Done))), err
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
	case *protocol.Response:
		return c.unmarshalResponse(data, 0, v)
	case *StreamResponse:
		return c.unmarshalResponse(data, fieldInferResponse, (*protocol.Response)(v))
	}
	return encoding.GetCodecV2(grpcproto.Name).Unmarshal(data, v)
}

// ReadRequest decodes a request. After an error, req holds no tensor data, but is named as far as the message names it.
func (c Codec) ReadRequest(r *Reader, req *protocol.Request) error {
	m, err := c.split(r, fieldRawInputs, 0)
	err = cmp.Or(err, m.request(req))
	if m.release(); err != nil {
		req.Release()
	}
	return err
}

func marshalResponse(resp *protocol.Response) mem.BufferSlice {
	return appendRaw(appendResponse(headBuffer(resp.Outputs), resp), fieldRawOutputs, resp.Outputs)
}

func (c Codec) unmarshalResponse(data mem.BufferSlice, wrapper protowire.Number, resp *protocol.Response) error {
	var r Reader
	r.Reset(data)
	defer r.Close()
	m, err := c.split(&r, fieldRawOutputs, wrapper)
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
