package ensemble

import (
	"context"
	"slices"

	"github.com/neso/neso/protocol"
)

// A run is one request's way through the graph. Each response of a decoupled
// step continues in a copy of the run, so responses stay in order.
type run struct {
	*ensemble
	req     *protocol.Request
	emit    func(*protocol.Response) error
	pass    func() // lets the sequence's next request go; nil outside a sequence
	values  []value
	waiting []*step
	partial bool // more responses may follow this run's
}

// A value that has arrived with no type is an optional input that was left out.
type value struct {
	protocol.Tensor
	arrived bool
}

type result struct {
	step *step
	resp *protocol.Response
	err  error
}

func (r *run) release() {
	for i := range r.values {
		r.values[i].Release()
	}
}

// finish runs the steps that are still waiting, and emits what comes of them.
func (r *run) finish(ctx context.Context) error {
	if err := r.plainSteps(ctx); err != nil {
		return err
	}
	switch streams := r.takeReady(true); len(streams) {
	case 0:
	case 1:
		return r.stream(ctx, streams[0])
	default:
		return protocol.InvalidArgument.Errorf("the responses of decoupled models '%s' and '%s' cannot be joined", streams[0].model, streams[1].model)
	}
	resp := &protocol.Response{Final: !r.partial}
	for _, l := range r.outputs {
		if t := l.read(r.values); t.Type.Valid() {
			resp.Outputs = append(resp.Outputs, t.Share())
		}
	}
	return r.emit(resp)
}

// plainSteps runs every step that is not behind a decoupled one, and returns only when none is running.
// Steps that are ready together run in parallel; one that is ready alone runs on the calling goroutine.
func (r *run) plainSteps(ctx context.Context) (err error) {
	var results chan result
	for running := 0; ; {
		var ready []*step
		if err == nil {
			ready = r.takeReady(false)
		}
		var done result
		if len(ready) == 1 && running == 0 {
			done = r.call(ctx, ready[0], r.request(ready[0]))
		} else {
			if running += len(ready); running == 0 {
				return err
			}
			if results == nil {
				results = make(chan result)
			}
			for _, s := range ready {
				go func(req *protocol.Request) { results <- r.call(ctx, s, req) }(r.request(s))
			}
			done = <-results
			running--
		}
		if done.err == nil {
			done.err = r.store(done.step, done.resp)
		}
		if err == nil {
			err = done.err
		}
	}
}

func (r *run) stream(ctx context.Context, s *step) error {
	req, ended := r.request(s), false
	req.Queued = r.pass // the model may keep this request open until it has seen the next
	err := r.inferer.Infer(ctx, req, func(resp *protocol.Response) error {
		if resp.Err != nil || len(resp.Outputs) == 0 {
			return resp.Err
		}
		branch := *r
		branch.values, branch.waiting, branch.partial = slices.Clone(r.values), slices.Clone(r.waiting), r.partial || !resp.Final
		for i := range branch.values {
			branch.values[i].Retain()
		}
		defer branch.release()
		if err := branch.store(s, resp); err != nil {
			return err
		}
		ended = !branch.partial
		return branch.finish(ctx)
	})
	if err != nil || ended || r.partial {
		return err
	}
	return r.emit(&protocol.Response{Final: true})
}

func (r *run) takeReady(decoupled bool) (ready []*step) {
	r.waiting = slices.DeleteFunc(r.waiting, func(s *step) bool {
		if s.decoupled != decoupled || slices.ContainsFunc(s.inputs, func(l link) bool { return !r.values[l.tensor].arrived }) {
			return false
		}
		ready = append(ready, s)
		return true
	})
	return ready
}

// request borrows the run's tensors, which outlive it.
func (r *run) request(s *step) *protocol.Request {
	req := *r.req
	req.Model, req.Version, req.Outputs, req.Queued = s.model, s.version, s.requested, nil
	req.Inputs = make([]protocol.Tensor, 0, len(s.inputs))
	for _, l := range s.inputs {
		if t := l.read(r.values); t.Type.Valid() {
			req.Inputs = append(req.Inputs, t)
		}
	}
	return &req
}

func (r *run) call(ctx context.Context, s *step, req *protocol.Request) result {
	resp, err := protocol.InferOne(ctx, r.inferer, req)
	return result{s, resp, err}
}

// store keeps a step's outputs and releases its response.
func (r *run) store(s *step, resp *protocol.Response) error {
	defer resp.Release()
	for _, l := range s.outputs {
		t := protocol.Find(resp.Outputs, l.name)
		if t == nil {
			return protocol.Internal.Errorf("model '%s' did not return output '%s'", s.model, l.name)
		}
		r.values[l.tensor] = value{t.Share(), true}
	}
	return nil
}
