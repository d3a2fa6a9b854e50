// Package ensemble runs a graph of other models, passing tensors between them by reference.
package ensemble

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
)

type ensemble struct {
	name    string
	inferer protocol.Inferer
	steps   []*step
	inputs  []string
	outputs []string
}

type step struct {
	model, version  string
	inputs, outputs []link
	requested       []protocol.Output
}

// A link joins a step's tensor to one of the ensemble's.
type link struct{ inner, outer string }

// Load is the backends.Loader for ensembles.
func Load(_ context.Context, spec *backends.Spec) (*backends.Model, error) {
	c := spec.Config
	e := &ensemble{name: c.Name, inferer: spec.Inferer, inputs: config.Names(c.Input), outputs: config.Names(c.Output)}
	for _, s := range c.GetEnsembleScheduling().GetStep() {
		next := &step{model: s.ModelName, inputs: links(s.InputMap), outputs: links(s.OutputMap)}
		if s.ModelVersion >= 0 {
			next.version = strconv.FormatInt(s.ModelVersion, 10)
		}
		for _, l := range next.outputs {
			next.requested = append(next.requested, protocol.Output{Name: l.inner})
		}
		e.steps = append(e.steps, next)
	}
	return &backends.Model{Direct: e}, nil
}

func links(m map[string]string) (links []link) {
	for _, inner := range slices.Sorted(maps.Keys(m)) {
		links = append(links, link{inner, m[inner]})
	}
	return links
}

// A run is one request's way through the graph.
type run struct {
	*ensemble
	req *protocol.Request
	// tensors holds what has arrived; an optional input that was left out has no type.
	tensors map[string]protocol.Tensor
	waiting []*step
}

type result struct {
	step *step
	resp *protocol.Response
	err  error
}

// Infer implements protocol.Inferer. Steps that are ready together run in parallel;
// a step that is ready alone runs on the calling goroutine.
func (e *ensemble) Infer(ctx context.Context, req *protocol.Request, emit func(*protocol.Response) error) error {
	r := &run{e, req, make(map[string]protocol.Tensor, 2*len(e.steps)), slices.Clone(e.steps)}
	defer r.release()
	for _, name := range e.inputs {
		r.tensors[name] = protocol.Tensor{}
	}
	for _, t := range req.Inputs {
		r.tensors[t.Name] = t.Share()
	}
	if req.Queued != nil {
		req.Queued()
	}
	if err := r.all(ctx); err != nil {
		return protocol.KindOf(err).Errorf("in ensemble '%s', %w", e.name, err)
	}
	resp := &protocol.Response{Final: true}
	for _, name := range e.outputs {
		if t := r.tensors[name]; t.Type.Valid() {
			t.Name = name
			resp.Outputs = append(resp.Outputs, t.Share())
		}
	}
	return emit(resp)
}

func (r *run) release() {
	for _, t := range r.tensors {
		t.Release()
	}
}

// all runs every step, and returns only when none is running.
func (r *run) all(ctx context.Context) (err error) {
	var results chan result
	for running := 0; ; {
		var ready []*step
		if err == nil {
			ready = r.takeReady()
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
		if stepErr := r.store(done); err == nil {
			err = stepErr
		}
	}
}

func (r *run) takeReady() (ready []*step) {
	r.waiting = slices.DeleteFunc(r.waiting, func(s *step) bool {
		for _, l := range s.inputs {
			if _, ok := r.tensors[l.outer]; !ok {
				return false
			}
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
		if t := r.tensors[l.outer]; t.Type.Valid() {
			t.Name = l.inner
			req.Inputs = append(req.Inputs, t)
		}
	}
	return &req
}

func (r *run) call(ctx context.Context, s *step, req *protocol.Request) result {
	resp, err := protocol.InferOne(ctx, r.inferer, req)
	return result{s, resp, err}
}

func (r *run) store(done result) error {
	if done.err != nil {
		return done.err
	}
	defer done.resp.Release()
	for _, l := range done.step.outputs {
		t := protocol.Find(done.resp.Outputs, l.inner)
		if t == nil {
			return protocol.Internal.Errorf("model '%s' did not return output '%s'", done.step.model, l.inner)
		}
		r.tensors[l.outer] = t.Share()
	}
	return nil
}
