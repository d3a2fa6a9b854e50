package grpcwire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/protocol/protocoltest"
	"github.com/neso/neso/protocol/slab"
)

func encode(v any) []byte {
	pieces, err := Codec{}.Marshal(v)
	if err != nil {
		panic(err)
	}
	defer pieces.Free()
	return pieces.Materialize()
}

// inPieces cuts a message up, as HTTP/2 frames do.
func inPieces(message []byte, size int) (pieces mem.BufferSlice) {
	for piece := range slices.Chunk(message, size) {
		pieces = append(pieces, mem.SliceBuffer(piece))
	}
	return pieces
}

// trickle is a Source with the pieces that are still to arrive.
type trickle struct{ mem.Reader }

func (s *trickle) Read(n int) (mem.BufferSlice, error) {
	piece := make([]byte, n)
	_, err := io.ReadFull(&s.Reader, piece)
	return inPieces(piece, 1000), err
}

// arriving returns a message of the given size, of which the first piece has come.
func arriving(pieces mem.BufferSlice, size int) *Reader {
	var rest trickle
	first := pieces[:min(len(pieces), 1)]
	rest.Reset(pieces[len(first):])
	r := &Reader{Source: &rest, Unread: size - first.Len()}
	r.Reset(first)
	return r
}

// relay passes v through the generated message, so that the protobuf library reads our encoding and we read its own.
func relay(t *rapid.T, v any, generated proto.Message) mem.BufferSlice {
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encode(v), generated); err != nil {
		t.Fatal(err)
	}
	return inPieces(encode(generated), rapid.IntRange(1, 20000).Draw(t, "frame"))
}

func TestRequestsSurviveTheProtobufLibrary(t *testing.T) {
	protocoltest.Check(t, func(t *rapid.T, pool *slab.Pool) {
		sent := protocoltest.Request(t, false)
		sent.Model, sent.Version = "m", "2"
		var got protocol.Request
		defer got.Release()
		pieces := relay(t, sent, &pb.ModelInferRequest{})
		if err := (Codec{pool}).ReadRequest(arriving(pieces, pieces.Len()), &got); err != nil {
			t.Fatal(err)
		}
		if got, want := protocoltest.DescribeRequest(&got), protocoltest.DescribeRequest(sent); got != want {
			t.Fatalf("got %s\nwant %s", got, want)
		}
	})
}

// The rest of the slab holds an earlier request's bytes.
func TestARequestThatIsCutShortGivesNoTensor(t *testing.T) {
	message := encode(&protocol.Request{ID: "1", Inputs: []protocol.Tensor{protocol.NewTensor("x", protocol.Uint8, protocol.Shape{1 << 20}, make([]byte, 1<<20))}})
	var got protocol.Request
	pool := protocoltest.Pool(t)
	err := Codec{pool}.ReadRequest(arriving(inPieces(message[:len(message)-1], 100), len(message)), &got)
	if !errors.Is(err, io.ErrUnexpectedEOF) || got.ID != "1" || pool.InUse() > 0 {
		t.Errorf("got %v for request %q, with %d bytes in use", err, got.ID, pool.InUse())
	}
}

func TestResponsesSurviveTheProtobufLibrary(t *testing.T) {
	protocoltest.Check(t, func(t *rapid.T, pool *slab.Pool) {
		sent := protocoltest.Response(t, false)
		defer sent.Release()
		for i, out := range sent.Outputs { // large ones are lent to gRPC from their slabs
			sent.Outputs[i].Buffer, _ = pool.Copy(out.Data)
		}
		var got protocol.Response
		defer got.Release()
		var err error
		if rapid.Bool().Draw(t, "stream") {
			sent.Err = rapid.SampledFrom([]error{nil, errors.New("it failed")}).Draw(t, "error")
			err = Codec{pool}.Unmarshal(relay(t, (*StreamResponse)(sent), &pb.ModelStreamInferResponse{}), (*StreamResponse)(&got))
		} else {
			err = Codec{pool}.Unmarshal(relay(t, sent, &pb.ModelInferResponse{}), &got)
		}
		if got, want := protocoltest.DescribeResponse(&got), protocoltest.DescribeResponse(sent); err != nil || got != want {
			t.Fatalf("%v: got %s\nwant %s", err, got, want)
		}
	})
}

// What both the codec and the protobuf library accept, they must read alike.
func FuzzRequest(f *testing.F) {
	f.Add(encode(&protocol.Request{
		Model: "m", ID: "1", Priority: 2, Params: protocol.Params{"a": 0.5, "b": "c"},
		Inputs: []protocol.Tensor{
			protocol.NewTensor("x", protocol.Int16, protocol.Shape{1, 2}, []int16{1, 2}),
			{Name: "y", Type: protocol.FP32, Region: &protocol.Region{Name: "r", Size: 4}},
		},
		Outputs: []protocol.Output{{Name: "z", Classes: 3}},
	}), uint8(7))
	f.Add(encode(&pb.ModelInferRequest{Inputs: []*pb.ModelInferRequest_InferInputTensor{
		{Name: "x", Datatype: "INT8", Shape: []int64{2}, Contents: &pb.InferTensorContents{IntContents: []int32{1, -1}}},
	}}), uint8(255))
	f.Add([]byte("\x2a\x10\x0a\x01x\x12\x04INT8\x08\x01\x1d\x01\x00\x00\x00"), uint8(0)) // a name and a shape of the wrong wire types
	pool := protocoltest.Pool(f)
	f.Fuzz(func(t *testing.T, message []byte, frame uint8) {
		var ours protocol.Request
		var theirs pb.ModelInferRequest
		err := Codec{pool}.ReadRequest(arriving(inPieces(message, int(frame)+1), len(message)), &ours)
		if err == nil && proto.Unmarshal(message, &theirs) == nil {
			same := func(a protocol.Tensor, b *pb.ModelInferRequest_InferInputTensor) bool {
				return a.Name == b.Name && a.Type.String() == b.Datatype && slices.Equal(a.Shape, b.Shape)
			}
			var data []byte
			for _, in := range ours.Inputs {
				data = append(data, in.Data...)
			}
			if ours.Model != theirs.ModelName || ours.ID != theirs.Id || !slices.EqualFunc(ours.Inputs, theirs.Inputs, same) ||
				(len(theirs.RawInputContents) > 0 && !bytes.Equal(data, slices.Concat(theirs.RawInputContents...))) {
				t.Errorf("got %s\nwant %v", protocoltest.DescribeRequest(&ours), &theirs)
			}
		}
		if ours.Release(); pool.InUse() > 0 {
			t.Error("a slab was not released")
		}
	})
}

func FuzzStreamResponse(f *testing.F) {
	f.Add(encode(&StreamResponse{Model: "m", ID: "1", Err: errors.New("e"), Params: protocol.Params{protocol.FinalResponseParam: true},
		Outputs: []protocol.Tensor{protocol.NewTensor("x", protocol.Int16, protocol.Shape{2}, []int16{1, 2})}}))
	f.Fuzz(func(t *testing.T, message []byte) {
		var ours StreamResponse
		var theirs pb.ModelStreamInferResponse
		if (Codec{}).Unmarshal(inPieces(message, 16), &ours) != nil || proto.Unmarshal(message, &theirs) != nil {
			return
		}
		if inner := theirs.GetInferResponse(); ours.ID != inner.GetId() || len(ours.Outputs) != len(inner.GetOutputs()) || (ours.Err == nil) != (theirs.ErrorMessage == "") {
			t.Errorf("got %s\nwant %v", protocoltest.DescribeResponse((*protocol.Response)(&ours)), &theirs)
		}
	})
}
