package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/mem"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/grpcwire"
	"github.com/neso/neso/protocol/httpbody"
)

// streamLength is the number of requests on each gRPC stream.
const streamLength = 100

var regionKey = fmt.Sprint("/neso-bench-", os.Getpid())

// A payload is one HTTP request, which for gRPC is a whole call.
type payload struct {
	row
	input    protocol.Tensor
	path     string
	header   http.Header
	body     []byte
	requests int // inferences in it
}

func newPayload(r row) (p *payload, err error) {
	p = &payload{row: r, header: http.Header{}, requests: 1}
	rng, values := rand.New(rand.NewPCG(1, 1)), make([]float32, r.bytes/4)
	for i := range values {
		values[i] = rng.Float32()
	}
	p.input = protocol.NewTensor("INPUT0", protocol.FP32, protocol.Shape{1, int64(len(values))}, values)
	if strings.HasSuffix(r.model, "bytes") {
		p.input.Type, p.input.Shape[1], p.input.Data = protocol.Bytes, int64(r.bytes/40), nil
		for range p.input.Shape[1] {
			p.input.Data = protocol.AppendElement(p.input.Data, fmt.Sprintf("%036d", rng.Uint64()))
		}
	}
	req := &protocol.Request{Model: r.model, Inputs: []protocol.Tensor{p.input}}
	if r.wire.isGRPC() {
		return p, p.frameGRPC(req)
	}
	return p, p.frameHTTP(req)
}

func (p *payload) frameGRPC(req *protocol.Request) error {
	p.path, p.header = "/inference.GRPCInferenceService/ModelInfer", http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	if p.wire == grpcStream {
		p.path, p.requests = "/inference.GRPCInferenceService/ModelStreamInfer", streamLength
	}
	for i := range p.requests {
		if p.model == "sequence" {
			req.Sequence = protocol.Sequence{ID: uint64(1), Start: i == 0, End: i == p.requests-1}
		}
		message, err := grpcwire.Codec{}.Marshal(req)
		if err != nil {
			return err
		}
		p.body = append(binary.BigEndian.AppendUint32(append(p.body, 0), uint32(message.Len())), message.Materialize()...)
	}
	return nil
}

func (p *payload) frameHTTP(req *protocol.Request) error {
	p.path, req.BinaryOutputs = "/v2/models/"+p.model+"/infer", p.wire != httpJSON
	if size := int64(p.bytes); p.wire == httpShared {
		req.Inputs[0].Region = &protocol.Region{Name: "bench", Size: size}
		req.Outputs = []protocol.Output{{Name: "OUTPUT0", Region: &protocol.Region{Name: "bench", Offset: size, Size: size}}}
	}
	body, err := httpbody.EncodeRequest(nil, req, p.wire != httpJSON)
	if p.body = slices.Concat(body.JSON, bytes.Join(body.Blobs, nil)); len(body.Blobs) > 0 {
		p.header.Set(httpbody.LengthHeader, strconv.Itoa(len(body.JSON)))
	}
	if p.wire == httpGzip {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, _ = packer.Write(p.body) // into memory
		err = errors.Join(err, packer.Close())
		p.body = packed.Bytes()
		p.header.Set("Content-Encoding", "gzip")
		p.header.Set("Accept-Encoding", "gzip")
	}
	return err
}

// check makes sure that a reply to the payload holds its input, once for each response that is due.
func (p *payload) check(reply *http.Response) error {
	var body io.Reader = reply.Body
	if p.wire == httpGzip {
		unpacked, err := gzip.NewReader(body)
		if err != nil {
			return err
		}
		body = unpacked
	}
	data, err := io.ReadAll(body)
	if err != nil || reply.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("%s: %.200s", reply.Status, data))
	}
	outputs, err := p.outputs(reply, data)
	if want := p.requests * map[bool]int{false: 1, true: 4}[p.model == "py_decoupled"]; err == nil && len(outputs) != want {
		err = fmt.Errorf("got %d outputs, want %d: %s%s", len(outputs), want, reply.Header.Get("Grpc-Message"), reply.Trailer.Get("Grpc-Message"))
	}
	for _, t := range outputs {
		if !bytes.Equal(t.Data, p.input.Data) {
			return errors.New("an output differs from its input")
		}
	}
	return err
}

func (p *payload) outputs(reply *http.Response, data []byte) (outputs []protocol.Tensor, err error) {
	var resp protocol.Response
	switch {
	case p.wire == httpShared:
		region, err := os.ReadFile("/dev/shm" + regionKey)
		return []protocol.Tensor{protocol.NewTensor("", protocol.Uint8, nil, region[len(region)/2:])}, err
	case !p.wire.isGRPC():
		size, sizeErr := strconv.Atoi(reply.Header.Get(httpbody.LengthHeader))
		if sizeErr != nil {
			size = len(data)
		}
		err = httpbody.DecodeResponse(httpbody.Source{JSON: data[:size], Rest: bytes.NewReader(data[size:]), RestSize: len(data) - size}, &resp)
		return resp.Outputs, err
	}
	for len(data) > 0 && err == nil {
		end := 5 + int(binary.BigEndian.Uint32(data[1:]))
		var into any = &resp
		if resp = (protocol.Response{}); p.wire == grpcStream {
			into = (*grpcwire.StreamResponse)(&resp)
		}
		err = grpcwire.Codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data[5:end])}, into)
		outputs, data, err = append(outputs, resp.Outputs...), data[end:], errors.Join(err, resp.Err)
	}
	return outputs, err
}
