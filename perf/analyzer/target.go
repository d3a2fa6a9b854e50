package analyzer

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
)

// A target sends one request at a time, and passes each response to receive, which owns it.
type target interface {
	send(ctx context.Context, req *protocol.Request, receive func(*protocol.Response)) (kserve.Timing, error)
	close()
}

type unary struct{ *kserve.Client }

func (u unary) send(ctx context.Context, req *protocol.Request, receive func(*protocol.Response)) (kserve.Timing, error) {
	resp, timing, err := u.InferTimed(ctx, req)
	if err == nil {
		receive(resp)
	}
	return timing, err
}

func (unary) close() {}

// A streamed target keeps a gRPC stream to itself, so its responses need no matching to requests.
type streamed struct {
	client    *kserve.Client
	decoupled bool
	timeout   time.Duration
	stream    *kserve.Stream  // nil before the first request, and after a failure
	lifetime  context.Context // the stream's
	cancel    context.CancelFunc
}

func (s *streamed) send(ctx context.Context, req *protocol.Request, receive func(*protocol.Response)) (timing kserve.Timing, err error) {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	if s.stream == nil {
		s.lifetime, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	}
	stop := context.AfterFunc(ctx, s.cancel)
	timing, err = s.exchange(req, receive)
	if !stop() {
		err = protocol.Cancelled.Errorf("%w", ctx.Err())
	}
	if err != nil { // more responses may follow an error
		s.cancel()
		s.stream = nil
	}
	return timing, err
}

func (s *streamed) exchange(req *protocol.Request, receive func(*protocol.Response)) (timing kserve.Timing, err error) {
	if s.stream == nil {
		if s.stream, err = s.client.Stream(s.lifetime); err != nil {
			return timing, err
		}
	}
	req.EmptyFinal = s.decoupled
	if err := s.stream.Send(req); err != nil && !errors.Is(err, io.EOF) {
		return timing, err
	}
	for final := false; !final; {
		resp, err := s.stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return timing, protocol.Unavailable.Errorf("the server ended the stream")
		case err != nil:
			return timing, err
		case resp.Err != nil:
			return timing, resp.Err
		}
		latest := s.stream.Timing()
		timing = kserve.Timing{Send: latest.Send, Receive: timing.Receive + latest.Receive}
		if final = resp.Final || !s.decoupled; len(resp.Outputs) > 0 || !s.decoupled {
			receive(resp)
		}
	}
	return timing, nil
}

// close waits briefly for the server to end the stream, since a cancellation can bring Triton down.
func (s *streamed) close() {
	if s.stream == nil {
		return
	}
	defer s.cancel()
	defer time.AfterFunc(time.Second, s.cancel).Stop()
	if s.stream.CloseSend() == nil {
		_, _ = s.stream.Recv()
	}
}
