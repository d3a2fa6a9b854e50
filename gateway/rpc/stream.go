package rpc

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/grpcwire"
)

// maxStreamRequests is how many requests one stream may have in flight before the server stops reading from it.
const maxStreamRequests = 4096

var (
	errStopping = protocol.Unavailable.Errorf("the server is stopping")
	errDeaf     = protocol.Unavailable.Errorf("the client has not read a response within --client-timeout")
)

// A stream is one ModelStreamInfer call.
//
// The goroutine that reads a request also runs it, and starts the next reader once
// the request has its place in the model's queue. So requests queue in the order sent.
type stream struct {
	*call
	ctx context.Context //nolint:containedctx // the call's own
	// end cancels the requests in flight and gives the call its status; io.EOF is success.
	end context.CancelCauseFunc
	// strict ends the stream at the first error, with its status.
	strict bool

	places  chan struct{} // holds a token for each request in flight
	running sync.WaitGroup

	admitting sync.Mutex
	draining  bool

	sending sync.Mutex
	deaf    *time.Timer // runs during a send
}

func modelStreamInfer(c *call) error {
	st := &stream{call: c, places: make(chan struct{}, maxStreamRequests)}
	st.ctx, st.end = context.WithCancelCause(c.Context())
	st.strict = slices.Contains(metadata.ValueFromIncomingContext(st.ctx, "triton_grpc_error"), "true")
	st.deaf = time.AfterFunc(c.options.Timeout, func() { st.end(errDeaf) })
	st.deaf.Stop()
	c.compress(st.ctx)
	go st.read(nil)
	select {
	case <-c.stopping: // or an idle stream would hold the server up
		go st.drain(errStopping)
		<-st.ctx.Done()
	case <-st.ctx.Done():
	}
	if err := context.Cause(st.ctx); err != io.EOF { //nolint:errorlint // a model's error may wrap it
		return err
	}
	return nil
}

// drain takes no more requests, and ends the stream once those in flight are answered.
func (st *stream) drain(cause error) {
	st.admitting.Lock()
	first := !st.draining
	st.draining = true
	st.admitting.Unlock()
	if first {
		st.running.Wait()
		st.end(cause)
	}
}

// read takes one request to its end. turn, unless nil, closes when the earlier requests that keep their order are answered.
func (st *stream) read(turn chan struct{}) {
	st.places <- struct{}{}
	defer func() { <-st.places }()
	req, in := new(protocol.Request), upload{call: st.call}
	defer req.Release()
	defer in.ticket.Return()
	if err := in.request(req); errors.Is(err, io.EOF) {
		st.drain(io.EOF)
		return
	} else if err != nil {
		st.end(err)
		return
	}
	if !st.begin() {
		return
	}
	defer st.running.Done()
	err := in.refusal
	if m, missing := st.service.Repository.Model(req.Model, req.Version); missing == nil && config.Decoupled(m.Config) {
		req.Queued = sync.OnceFunc(func() { go st.read(turn) })
		defer req.Queued()
		st.runDecoupled(req, err)
		return
	}
	answered := make(chan struct{})
	defer close(answered)
	readNext := sync.OnceFunc(func() { go st.read(answered) })
	var resp *protocol.Response
	if req.Queued = readNext; err == nil {
		resp, err = protocol.InferOne(st.withCaller(st.ctx), st.service, req)
	}
	if readNext(); turn != nil {
		<-turn
	}
	if err != nil {
		resp = failure(req, err)
	}
	resp.Final = true
	_ = st.send(resp) // a failure has ended the stream
}

func (st *stream) begin() bool {
	st.admitting.Lock()
	defer st.admitting.Unlock()
	if !st.draining {
		st.running.Add(1)
	}
	return !st.draining
}

// runDecoupled sends each response as it comes, unless the request was refused.
func (st *stream) runDecoupled(req *protocol.Request, err error) {
	if err == nil {
		err = st.service.Infer(st.withCaller(st.ctx), req, func(resp *protocol.Response) error {
			if resp.FlagOnly() {
				if !req.EmptyFinal {
					return nil
				}
				resp.Version = req.Version // as Triton does
			}
			return st.send(resp)
		})
	}
	if err != nil {
		_ = st.send(failure(req, err)) // a failure has ended the stream
	}
}

func failure(req *protocol.Request, err error) *protocol.Response {
	return &protocol.Response{Model: req.Model, Version: req.Version, ID: req.ID, Err: err, Final: true}
}

var finalParams = map[bool]protocol.Params{false: {protocol.FinalResponseParam: false}, true: {protocol.FinalResponseParam: true}}

// send writes resp and releases it. If it returns an error, the stream is over.
func (st *stream) send(resp *protocol.Response) error {
	defer resp.Release()
	if len(resp.Params) == 0 {
		resp.Params = finalParams[resp.Final]
	} else {
		resp.Params = maps.Clone(resp.Params) // the cache may share them
		resp.Params[protocol.FinalResponseParam] = resp.Final
	}
	st.sending.Lock()
	defer st.sending.Unlock()
	err := st.ctx.Err()
	if err == nil && st.strict {
		err = resp.Err
	}
	if err == nil {
		st.deaf.Reset(st.options.Timeout)
		err = st.call.send((*grpcwire.StreamResponse)(resp), resp.Outputs)
		st.deaf.Stop()
	}
	if err != nil {
		st.end(err)
	}
	return err
}
