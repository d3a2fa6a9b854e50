// Package ensemble runs a graph of other models, passing tensors between them by reference.
package ensemble

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// An ensemble numbers its tensors, so that a request needs only a slice of them.
type ensemble struct {
	name            string
	inferer         protocol.Inferer
	steps           []*step
	inputs, outputs []link
	tensors         map[string]int
	decoupled       bool

	mu    sync.Mutex
	turns map[any]chan struct{} // by sequence ID; closed when its latest request lets the next one go
}

type step struct {
	model, version  string
	decoupled       bool
	inputs, outputs []link
	requested       []protocol.Output
}

// A link joins a named input or output to one of the ensemble's tensors.
type link struct {
	name   string
	tensor int
	shape  protocol.Shape // that its reader expects
}

// Load is the backends.Loader for ensembles.
func Load(_ context.Context, spec *backends.Spec) (*backends.Model, error) {
	c := spec.Config
	e := &ensemble{name: c.Name, inferer: spec.Inferer, tensors: map[string]int{}, turns: map[any]chan struct{}{}}
	for _, t := range c.Input {
		e.inputs = append(e.inputs, e.link(t.Name, t.Name, nil))
	}
	for _, t := range c.Output {
		e.outputs = append(e.outputs, e.link(t.Name, t.Name, config.ModelShape(c, t)))
	}
	for i, s := range c.GetEnsembleScheduling().GetStep() {
		model := &pb.ModelConfig{}
		if i < len(spec.Steps) {
			model = spec.Steps[i]
		}
		next := &step{model: s.ModelName, decoupled: config.Decoupled(model)}
		if s.ModelVersion >= 0 {
			next.version = strconv.FormatInt(s.ModelVersion, 10)
		}
		for _, name := range slices.Sorted(maps.Keys(s.InputMap)) {
			next.inputs = append(next.inputs, e.link(name, s.InputMap[name], config.ClientShape(model, config.Find(model.Input, name))))
		}
		for _, name := range slices.Sorted(maps.Keys(s.OutputMap)) {
			next.outputs = append(next.outputs, e.link(name, s.OutputMap[name], nil))
			next.requested = append(next.requested, protocol.Output{Name: name})
		}
		e.steps, e.decoupled = append(e.steps, next), e.decoupled || next.decoupled
	}
	c.ModelTransactionPolicy = &pb.ModelTransactionPolicy{Decoupled: e.decoupled}
	return &backends.Model{Direct: e}, nil
}

func (e *ensemble) link(name, tensor string, shape protocol.Shape) link {
	if _, ok := e.tensors[tensor]; !ok {
		e.tensors[tensor] = len(e.tensors)
	}
	return link{name, e.tensors[tensor], shape}
}

// read returns the link's tensor under its name. Between a model that batches
// and one that does not, a leading dimension of 1 is added or dropped.
func (l link) read(values []value) protocol.Tensor {
	t := values[l.tensor].Tensor
	t.Name = l.name
	switch {
	case len(t.Shape) == len(l.shape)-1 && t.Shape.Matches(l.shape[1:]):
		t.Shape = slices.Concat(protocol.Shape{1}, t.Shape)
	case len(t.Shape) == len(l.shape)+1 && len(l.shape) > 0 && t.Shape[0] == 1:
		t.Shape = t.Shape[1:]
	}
	return t
}

// needed returns the steps that lead to the outputs that req asks for.
func (e *ensemble) needed(req *protocol.Request) (steps []*step) {
	if len(req.Outputs) == 0 || len(req.Outputs) == len(e.outputs) {
		return slices.Clone(e.steps)
	}
	wanted := make([]bool, len(e.tensors))
	for _, l := range e.outputs {
		wanted[l.tensor] = req.Wants(l.name)
	}
	for before := -1; len(steps) > before; {
		before = len(steps)
		for _, s := range e.steps {
			if !slices.Contains(steps, s) && slices.ContainsFunc(s.outputs, func(l link) bool { return wanted[l.tensor] }) {
				steps = append(steps, s)
				for _, l := range s.inputs {
					wanted[l.tensor] = true
				}
			}
		}
	}
	return steps
}

// takeTurn puts a request behind the last of its sequence, so that they reach
// every step in order. It may start once ahead is closed, and must call pass.
func (e *ensemble) takeTurn(id any) (ahead <-chan struct{}, pass func()) {
	own := make(chan struct{})
	e.mu.Lock()
	defer e.mu.Unlock()
	ahead, e.turns[id] = e.turns[id], own
	return ahead, sync.OnceFunc(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if close(own); e.turns[id] == own {
			delete(e.turns, id)
		}
	})
}

// Infer implements protocol.Inferer.
func (e *ensemble) Infer(ctx context.Context, req *protocol.Request, emit func(*protocol.Response) error) error {
	r := &run{ensemble: e, req: req, emit: emit, values: make([]value, len(e.tensors)), waiting: e.needed(req)}
	defer r.release()
	for _, l := range e.inputs {
		if r.values[l.tensor].arrived = true; protocol.Find(req.Inputs, l.name) != nil {
			r.values[l.tensor].Tensor = protocol.Find(req.Inputs, l.name).Share()
		}
	}
	var ahead <-chan struct{}
	if req.Sequence.ID != nil {
		ahead, r.pass = e.takeTurn(req.Sequence.ID)
		defer r.pass()
	}
	if req.Queued != nil {
		req.Queued()
	}
	if ahead != nil {
		<-ahead
	}
	if err := r.finish(ctx); err != nil {
		return protocol.KindOf(err).Errorf("in ensemble '%s', %w", e.name, err)
	}
	return nil
}
