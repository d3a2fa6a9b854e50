package kserve

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"

	"google.golang.org/grpc"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/grpcwire"
	"github.com/neso/neso/protocol/pb"
)

// A Stream carries any number of requests, in order, and their responses, which
// bear the requests' IDs. Any goroutine may send; one at a time may receive.
type Stream struct {
	ctx     context.Context
	cancel  context.CancelFunc
	sending sync.Mutex
	grpc    grpc.ClientStream
	in, out timed
}

// Stream opens a stream, which lasts until Close or the end of ctx. Only gRPC has streams.
func (c *Client) Stream(ctx context.Context) (*Stream, error) { return c.transport.stream(ctx) }

func (t *grpcTransport) stream(ctx context.Context) (*Stream, error) {
	ctx, err := t.outgoing(ctx)
	if err != nil {
		return nil, err
	}
	s := &Stream{}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.grpc, err = t.NewStream(s.ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, pb.GRPCInferenceService_ModelStreamInfer_FullMethodName)
	if err != nil {
		defer s.cancel()
		return nil, notSent{s.failure(err)}
	}
	return s, nil
}

func (s *Stream) failure(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return interrupted(s.ctx, protocol.FromGRPC(err))
}

// Send queues a request, whose inputs the caller may then reuse.
// It returns io.EOF if the stream has ended, and Recv then says why.
func (s *Stream) Send(req *protocol.Request) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.in.value = req
	return s.failure(s.grpc.SendMsg(&s.in))
}

// Recv returns the next response; a request's own failure is in its Err.
// After CloseSend and the last response, it returns io.EOF.
func (s *Stream) Recv() (*protocol.Response, error) {
	resp := &protocol.Response{}
	s.out.value = (*grpcwire.StreamResponse)(resp)
	if err := s.grpc.RecvMsg(&s.out); err != nil {
		return nil, s.failure(err)
	}
	return resp, nil
}

// Timing describes the latest Send and Recv, neither of which may be in progress.
func (s *Stream) Timing() Timing { return Timing{s.in.took, s.out.took} }

// CloseSend tells the server that no more requests will come.
func (s *Stream) CloseSend() error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.grpc.CloseSend()
}

// Close ends the stream and cancels the requests that are still running.
func (s *Stream) Close() { s.cancel() }

// Responses runs one request on a stream of its own and yields each response,
// as a decoupled model needs. An error ends the series; leaving the loop cancels the request.
func (c *Client) Responses(ctx context.Context, req *protocol.Request) iter.Seq2[*protocol.Response, error] {
	return func(yield func(*protocol.Response, error) bool) {
		s, err := c.Stream(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		defer s.Close()
		if err = s.Send(req); err == nil || errors.Is(err, io.EOF) {
			err = s.CloseSend()
		}
		for err == nil {
			var resp *protocol.Response
			if resp, err = s.Recv(); err == nil {
				if err = resp.Err; err == nil && !yield(resp, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}
