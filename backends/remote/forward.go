package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"go.opentelemetry.io/otel/propagation"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
)

// An executor forwards calls to the server in its seat. It stays busy until
// their final responses, even a decoupled model's, so that load spreads by what is in flight.
type executor struct {
	*fleet
	seat      *seat
	decoupled bool
	sticky    bool // its calls rely on state that only this server has
}

// Execute implements backends.Executor. Calls travel one by one, for the server to batch.
func (e *executor) Execute(batches []*backends.Batch) {
	for _, batch := range batches {
		var others sync.WaitGroup
		for _, call := range batch.Calls[1:] {
			others.Go(func() { e.forward(call) })
		}
		e.forward(batch.Calls[0])
		others.Wait()
	}
}

// forward gives a call its responses, from another server if this one did not run it.
func (e *executor) forward(call *backends.Call) {
	req := e.outgoing(call.Request)
	last, again, err := e.try(e.seat, call, req)
	for tries := 0; again && !e.sticky && tries <= len(e.seats); tries++ {
		var other *seat
		if other, err = e.await(call.Ctx); err != nil {
			break
		}
		last, again, err = e.try(other, call, req)
	}
	if err != nil {
		last = &protocol.Response{Err: err}
	}
	last.Final = true
	call.Respond(last)
}

// outgoing returns a request as the server is to see it. Shared memory is this machine's alone.
func (e *executor) outgoing(in *protocol.Request) *protocol.Request {
	out := *in
	out.Model, out.Version, out.EmptyFinal = e.name, e.version, e.decoupled
	out.Inputs, out.Outputs = make([]protocol.Tensor, len(in.Inputs)), make([]protocol.Output, len(in.Outputs))
	for i, t := range in.Inputs {
		t.Region = nil
		out.Inputs[i] = t
	}
	for i, o := range in.Outputs {
		out.Outputs[i] = protocol.Output{Name: o.Name, Classes: o.Classes}
	}
	return &out
}

// try runs a call on the seat's server and returns its last response.
// With an error, again says that the server did not run it.
func (e *executor) try(seat *seat, call *backends.Call, req *protocol.Request) (last *protocol.Response, again bool, err error) {
	s := seat.server.Load()
	if s == nil || !s.open.TryRLock() {
		return nil, true, protocol.Unavailable.Errorf("the remote server at %s has left", seat.name)
	}
	defer s.open.RUnlock()
	s.calls.Add(1)
	defer s.calls.Add(-1)

	var d delivery
	relayed := false
	if ctx := d.track(traced(call.Ctx)); e.decoupled {
		last, err = s.relay(ctx, req, func(resp *protocol.Response) {
			relayed = true
			call.Respond(resp)
		})
	} else {
		last, err = s.client.Infer(ctx, req)
	}
	if !errors.Is(err, protocol.Unavailable) && !errors.Is(err, protocol.NotFound) {
		return last, false, err
	}
	cause := fmt.Errorf("%s: %w", s.address, err)
	if !d.answered.Load() {
		e.report(seat, s, cause, s)
		return nil, !d.sent.Load(), cause
	}
	// A server whose model is gone or stopping refused the call. From a ready one, the error is the answer.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(call.Ctx), checkTimeout)
	defer cancel()
	unready := s.ready(ctx, e.name, e.version)
	if unready == nil {
		return nil, false, err
	}
	e.report(seat, s, unready, s)
	return nil, !relayed, cause
}

// traced has the server's spans join the request's trace, if it has one.
func traced(ctx context.Context) context.Context {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	for name, value := range headers {
		ctx = kserve.ContextWithHeader(ctx, name, value)
	}
	return ctx
}

// relay passes on a decoupled model's responses, up to the final one, which it returns.
func (s *server) relay(ctx context.Context, req *protocol.Request, respond func(*protocol.Response)) (*protocol.Response, error) {
	stream, err := s.client.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if err = stream.Send(req); err == nil || errors.Is(err, io.EOF) {
		err = stream.CloseSend()
	}
	for err == nil {
		var resp *protocol.Response
		if resp, err = stream.Recv(); err == nil {
			if delete(resp.Params, protocol.FinalResponseParam); resp.Final {
				return resp, nil
			}
			respond(resp)
		}
	}
	if errors.Is(err, io.EOF) { // Triton marks no response final if it refuses the request
		return &protocol.Response{}, nil
	}
	return nil, err
}
