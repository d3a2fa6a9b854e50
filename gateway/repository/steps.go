package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/neso/neso/gateway/model"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

func stepField(i int) string { return fmt.Sprintf("ensemble_scheduling.step[%d]", i) }

// stepVersion returns the version that a step calls, as a request would give it.
func stepVersion(step *pb.ModelEnsembling_Step) string {
	if step.ModelVersion < 0 {
		return ""
	}
	return strconv.FormatInt(step.ModelVersion, 10)
}

func stepNames(steps []*pb.ModelEnsembling_Step) (names []string) {
	for _, step := range steps {
		names = append(names, step.ModelName)
	}
	return names
}

// needs returns the models that a slot's live ensemble calls, and those that its load waits for.
func (s *slot) needs() []string {
	switch {
	case s == nil:
		return nil
	case s.live == nil:
		return s.awaits
	}
	return append(stepNames(s.live.folder.steps()), s.awaits...)
}

// reachable returns the given models and all that they need in turn.
func reachable(names []string, needs func(string) []string) map[string]bool {
	seen := map[string]bool{}
	for names = slices.Clone(names); len(names) > 0; names = names[1:] {
		if !seen[names[0]] {
			seen[names[0]] = true
			names = append(names, needs(names[0])...)
		}
	}
	return seen
}

// needs is slot.needs by name. The caller holds r.mu.
func (r *Repository) needs(name string) []string { return r.slots[name].needs() }

func cycleProblem() error {
	return config.Problemf("ensemble_scheduling", "its steps lead back to it, in a cycle of ensembles; remove one of them")
}

// loadSteps loads the models of an ensemble, checks it against them, and returns them in order.
func (r *Repository) loadSteps(ctx context.Context, f *folder, o order) ([]*model.Model, error) {
	steps := f.steps()
	if len(steps) == 0 {
		return nil, nil
	}
	if err := config.Validate(f.Config); err != nil {
		return nil, err
	}
	// Each load holds its turn while it waits for its steps, so the one that would close a cycle must not start.
	r.mu.Lock()
	cycle := reachable(stepNames(steps), r.needs)[f.name]
	if !cycle {
		r.slots[f.name].awaits = stepNames(steps)
	}
	r.mu.Unlock()
	if cycle {
		return nil, cycleProblem()
	}
	models, configs, errs := make([]*model.Model, len(steps)), make([]*pb.ModelConfig, len(steps)), make([]error, len(steps))
	var loads sync.WaitGroup
	for i, step := range steps {
		loads.Go(func() {
			e, err := r.load(ctx, step.ModelName, order{insist: o.insist})
			var v *version
			if e != nil {
				v, err = e.find(step.ModelName, stepVersion(step))
			}
			if err != nil {
				errs[i] = config.Problemf(stepField(i), "model '%s': %v", step.ModelName, err)
				return
			}
			models[i], configs[i] = v.Model, v.Config
		})
	}
	loads.Wait()
	return models, errors.Join(append(errs, checkLinks(f.Config, configs))...)
}

// checkLinks checks that an ensemble's maps name its steps' tensors, and that the types
// between them agree. It skips a nil step. Shapes are left to run time: configs misstate them.
func checkLinks(c *pb.ModelConfig, steps []*pb.ModelConfig) error {
	types := map[string]pb.DataType{}
	for _, t := range c.Input {
		types[t.Name] = t.DataType
	}
	for _, t := range c.Output {
		types[t.Name] = t.DataType
	}
	var problems []error
	for i, step := range c.GetEnsembleScheduling().GetStep() {
		m := steps[i]
		if m == nil {
			continue
		}
		problems = append(problems,
			checkMap(stepField(i)+".input_map", m.Name, m.Input, step.InputMap, types),
			checkMap(stepField(i)+".output_map", m.Name, m.Output, step.OutputMap, types))
		for _, in := range m.Input {
			if _, ok := step.InputMap[in.Name]; !ok && !in.Optional {
				problems = append(problems, config.Problemf(stepField(i)+".input_map", "model '%s' also needs '%s'; add it as a key", m.Name, in.Name))
			}
		}
	}
	return errors.Join(problems...)
}

func checkMap[T config.Tensor](field, model string, tensors []T, links map[string]string, types map[string]pb.DataType) (err error) {
	for _, inner := range slices.Sorted(maps.Keys(links)) {
		outer, t := links[inner], config.Find(tensors, inner)
		if t.GetName() == "" {
			err = errors.Join(err, config.Problemf(field, "model '%s' has no tensor '%s' there; %s", model, inner, config.Suggest(inner, config.Names(tensors))))
		} else if types[outer] = cmp.Or(types[outer], t.GetDataType()); types[outer] != t.GetDataType() {
			err = errors.Join(err, config.Problemf(field, "'%s' of model '%s' is %v, but the ensemble's '%s' is %v; give both one type", inner, model, t.GetDataType(), outer, types[outer]))
		}
	}
	return err
}
