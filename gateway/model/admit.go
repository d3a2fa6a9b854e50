package model

import (
	"slices"
	"strings"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
)

// admit checks req against the config, gives its inputs the shapes that the
// backend expects, and returns its batch size. Messages start as Triton's do.
func (m *Model) admit(req *protocol.Request) (rows int, err error) {
	if err := m.checkNames(req); err != nil {
		return 0, err
	}
	name, limit := m.Config.Name, int64(m.Config.MaxBatchSize)
	rows = 1
	for i := range req.Inputs {
		t := &req.Inputs[i]
		if limit > 0 {
			switch {
			case len(t.Shape) == 0:
				return 0, invalid("input '%s' has no shape but model requires batch dimension for '%s'", t.Name, name)
			case i > 0 && t.Shape[0] != int64(rows):
				return 0, invalid("input '%s' batch size does not match other inputs for '%s': expected %d, got %d", t.Name, name, rows, t.Shape[0])
			case t.Shape[0] > limit:
				return 0, invalid("inference request batch-size must be <= %d for '%s', but input '%s' has shape %v", limit, name, t.Name, t.Shape)
			}
			rows = int(t.Shape[0])
		}
		if err := m.checkInput(t); err != nil {
			return 0, err
		}
	}
	return rows, nil
}

func (m *Model) checkNames(req *protocol.Request) error {
	name, required := m.Config.Name, 0
	for i := range req.Inputs {
		t := &req.Inputs[i]
		switch p := m.inputs[t.Name]; {
		case p == nil:
			return invalid("unexpected inference input '%s' for model '%s', whose inputs are %s", t.Name, name, quote(config.Names(m.Config.Input)))
		case protocol.Find(req.Inputs[:i], t.Name) != nil:
			return invalid("input '%s' already exists in request", t.Name)
		case !p.optional:
			required++
		}
	}
	if required < m.required {
		missing := slices.DeleteFunc(config.Names(m.Config.Input), func(input string) bool {
			return m.inputs[input].optional || protocol.Find(req.Inputs, input) != nil
		})
		return invalid("expected %d inputs but got %d inputs for model '%s': missing required input(s) %s", m.required, required, name, quote(missing))
	}
	for i := range req.Outputs {
		switch out := &req.Outputs[i]; {
		case m.outputs[out.Name] == nil:
			return invalid("unexpected inference output '%s' for model '%s', whose outputs are %s", out.Name, name, quote(config.Names(m.Config.Output)))
		case req.Output(out.Name) != out:
			return invalid("output '%s' is requested twice", out.Name)
		}
	}
	return nil
}

func (m *Model) checkInput(t *protocol.Tensor) error {
	name, p := m.Config.Name, m.inputs[t.Name]
	if t.Type != p.dataType {
		return invalid("inference input '%s' data-type is '%v', but model '%s' expects '%v'", t.Name, t.Type, name, p.dataType)
	}
	if !t.Shape.Matches(p.client) {
		hint := ""
		if m.Config.MaxBatchSize > 0 && len(t.Shape) == len(p.client)-1 {
			hint = " The first dimension is the batch."
		}
		return invalid("unexpected shape for input '%s' for model '%s'. Expected %v, got %v.%s", t.Name, name, p.client, t.Shape, hint)
	}
	if err := t.CheckData(); err != nil {
		return invalid("input byte size mismatch for input '%s' for model '%s': %w", t.Name, name, err)
	}
	if p.model != nil {
		t.Shape = config.Reshape(t.Shape, p.client, p.model)
	}
	return nil
}

var invalid = protocol.InvalidArgument.Errorf

func quote(names []string) string { return "['" + strings.Join(names, "','") + "']" }
