package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/neso/neso/protocol/pb"
)

// maxSteps is far above real use. The checks below are quadratic in it.
const maxSteps = 1000

// ensemble checks that an ensemble's steps form a graph from its inputs to its outputs.
func (p *problems) ensemble(c *pb.ModelConfig) {
	steps := c.GetEnsembleScheduling().GetStep()
	switch {
	case len(steps) > maxSteps:
		p.add("ensemble_scheduling", "has %d steps; the limit is %d", len(steps), maxSteps)
		return
	case c.Platform != Ensemble:
		p.add("platform", "must be \"ensemble\" beside ensemble_scheduling, got '%s'", c.Platform)
	case c.Backend != "":
		p.add("backend", "an ensemble has none; remove it")
	case len(steps) == 0:
		p.add("ensemble_scheduling", "an ensemble needs at least one step")
		return
	case len(c.InstanceGroup) > 0 || c.Optimization != nil || len(c.ModelWarmup) > 0:
		p.add("ensemble_scheduling", "an ensemble takes no instance_group, optimization or model_warmup; set them on its models")
	}
	field := func(i int) string { return fmt.Sprintf("ensemble_scheduling.step[%d]", i) }
	written, read := set(Names(c.Input)), set(Names(c.Output))
	for i, step := range steps {
		if step.ModelName == "" || len(step.InputMap) == 0 || len(step.OutputMap) == 0 {
			p.add(field(i), "needs a model_name, an input_map and an output_map")
		}
		for _, name := range sortedValues(step.OutputMap) {
			if written[name] {
				p.add(field(i)+".output_map", "tensor '%s' already has a source; give this one another name", name)
			}
			written[name] = true
		}
		maps.Copy(read, set(sortedValues(step.InputMap)))
	}
	for i, in := range c.Input {
		if !read[in.Name] {
			p.add(fmt.Sprintf("input[%d]", i), "no step reads '%s'; put it in an input_map, or remove it", in.Name)
		}
	}
	for i, out := range c.Output {
		if !written[out.Name] {
			p.add(fmt.Sprintf("output[%d]", i), "no step writes '%s'; put it in an output_map, or remove it", out.Name)
		}
	}
	ready := reachable(c)
	for i, step := range steps {
		for _, name := range sortedValues(step.InputMap) {
			switch {
			case len(*p) > maxUnknown:
				return
			case !written[name]:
				p.add(field(i)+".input_map", "nothing writes tensor '%s'; %s", name, Suggest(name, slices.Sorted(maps.Keys(written))))
			case !ready[name]:
				p.add(field(i)+".input_map", "tensor '%s' never arrives: it depends on a cycle or on a missing tensor", name)
			}
		}
		for _, name := range sortedValues(step.OutputMap) {
			if !read[name] {
				p.add(field(i)+".output_map", "nothing reads tensor '%s'; make it an output of the ensemble, or remove it", name)
			}
		}
	}
}

// reachable returns the tensors that can be computed from the ensemble's inputs.
func reachable(c *pb.ModelConfig) map[string]bool {
	ready := set(Names(c.Input))
	for before := -1; len(ready) > before; {
		before = len(ready)
		for _, step := range c.GetEnsembleScheduling().GetStep() {
			if !slices.ContainsFunc(sortedValues(step.InputMap), func(name string) bool { return !ready[name] }) {
				maps.Copy(ready, set(sortedValues(step.OutputMap)))
			}
		}
	}
	return ready
}

func sortedValues(m map[string]string) []string { return slices.Sorted(maps.Values(m)) }

func set(names []string) map[string]bool {
	s := make(map[string]bool, len(names))
	for _, name := range names {
		s[name] = true
	}
	return s
}
