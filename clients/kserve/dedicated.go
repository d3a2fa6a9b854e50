package kserve

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/grpcwire"
	"github.com/neso/neso/protocol/pb"
)

// dedicated makes unary gRPC inferences on connections that carry one call at a time.
// With nothing to multiplex, the caller's goroutine does all the work, and tensors leave uncopied.
type dedicated struct {
	*conns[http2Conn]
	settings
	codec grpcwire.Codec
	head  []hpack.HeaderField
	busy  atomic.Int64
}

func newDedicated(u *url.URL, s settings) *dedicated {
	scheme := "http"
	if s.tls != nil {
		scheme, s.tls = "https", s.tls.Clone()
		s.tls.NextProtos = []string{"h2"}
	}
	return &dedicated{conns: newConns[http2Conn](u, s.tls, s.timeout), settings: s, codec: grpcwire.Codec{Pool: s.pool}, head: []hpack.HeaderField{
		{Name: ":method", Value: "POST"}, {Name: ":scheme", Value: scheme}, {Name: ":authority", Value: u.Host},
		{Name: ":path", Value: pb.GRPCInferenceService_ModelInfer_FullMethodName},
		{Name: "content-type", Value: "application/grpc"}, {Name: "te", Value: "trailers"},
	}}
}

func (d *dedicated) infer(ctx context.Context, req *protocol.Request) (resp *protocol.Response, timing Timing, err error) {
	fields, err := d.fields(ctx)
	if err != nil {
		return nil, timing, err
	}
	start := time.Now()
	message, err := d.codec.Marshal(req)
	if err != nil {
		return nil, timing, notSent{err}
	}
	defer message.Free()
	timing.Send, resp = time.Since(start), &protocol.Response{}
	call := func(w *wire, c *http2Conn) (reusable bool, err error) {
		defer c.body.Release()
		if err := c.exchange(w, d.pool, fields, message); err != nil {
			if c.stream == 0 || errors.Is(err, errRefused) {
				return false, notSent{broken(ctx, err)}
			}
			return false, broken(ctx, err)
		}
		if err = c.outcome(); err == nil {
			start := time.Now()
			err = d.codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(c.body.Data)}, resp)
			timing.Receive = time.Since(start)
		}
		return c.reusable, err
	}
	// A server that is retiring a connection refuses calls on it, and takes them on a new one.
	for range d.dedicated + 1 {
		if err = d.use(ctx, call); !errors.Is(err, errRefused) {
			break
		}
	}
	if err != nil {
		return nil, timing, err
	}
	return resp, timing, nil
}

func (d *dedicated) fields(ctx context.Context) ([]hpack.HeaderField, error) {
	headers, err := d.headersFor(ctx)
	fields := d.head[:len(d.head):len(d.head)]
	for i := 0; i < len(headers); i += 2 {
		field := hpack.HeaderField{Name: strings.ToLower(headers[i]), Value: headers[i+1]}
		if strings.HasSuffix(field.Name, "-bin") {
			field.Value = base64.RawStdEncoding.EncodeToString([]byte(field.Value))
		}
		if field.Name != "content-type" && field.Name != "te" {
			fields = append(fields, field)
		}
	}
	if deadline, ok := ctx.Deadline(); ok {
		millis := min(max(time.Until(deadline).Milliseconds(), 0)+1, 99_999_999)
		fields = append(fields, hpack.HeaderField{Name: "grpc-timeout", Value: strconv.FormatInt(millis, 10) + "m", Sensitive: true})
	}
	return fields, err
}

// outcome returns the error that a finished call's status stands for.
func (c *http2Conn) outcome() error {
	code, err := strconv.ParseUint(c.grpcStatus, 10, 32)
	switch {
	case err != nil:
		httpStatus, _ := strconv.Atoi(c.httpStatus)
		return protocol.KindOfHTTP(httpStatus).Errorf("the response is not gRPC: HTTP status %s", c.httpStatus)
	case code != 0:
		message, _ := url.PathUnescape(c.grpcMessage)
		return protocol.FromGRPC(status.Error(codes.Code(code), cmp.Or(message, c.grpcMessage)))
	case c.received != len(c.prefix)+len(c.body.Data):
		return protocol.Internal.Errorf("the response's message is missing or cut short")
	}
	return nil
}

// receive reads n more bytes of the response: a 5-byte prefix, and then the message that it announces.
func (c *http2Conn) receive(n int) error {
	if missing := min(n, len(c.prefix)-c.received); missing > 0 {
		if err := c.readInto(c.prefix[c.received:][:missing]); err != nil || c.received < len(c.prefix) {
			return err
		}
		size := int(binary.BigEndian.Uint32(c.prefix[1:]))
		if c.prefix[0] != 0 || size > maxResponse {
			return fmt.Errorf("the response does not start with an uncompressed gRPC message of up to %d bytes", maxResponse)
		}
		var err error
		if size <= len(c.scratch) {
			c.body.Data = c.scratch[:size]
		} else if c.body, err = c.pool.Get(size); err != nil {
			return err
		}
		n -= missing
	}
	if n == 0 {
		return nil
	}
	room := c.body.Data[c.received-len(c.prefix):]
	if n > len(room) {
		return errors.New("the response has more than one message")
	}
	return c.readInto(room[:n])
}
