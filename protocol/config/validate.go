package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// Validate returns every mistake in a complete config, joined, each a *Problem.
func Validate(c *pb.ModelConfig) error {
	p := problems{Screen(c)}
	if c.MaxBatchSize < 0 {
		p.add("max_batch_size", "must be 0 or more, got %d", c.MaxBatchSize)
	}
	checkTensors(&p, "input", c.Input)
	checkTensors(&p, "output", c.Output)
	for i, in := range c.Input {
		if in.Format != pb.ModelInput_FORMAT_NONE && len(in.Dims) != 3 {
			p.add(fmt.Sprintf("input[%d].format", i), "%v needs 3 dims, but '%s' has %d; remove the format", in.Format, in.Name, len(in.Dims))
		}
	}
	p.instanceGroups(c)
	p.raggedBatches(c)
	p.warmUp(c)
	switch {
	case c.Platform == Ensemble || c.GetEnsembleScheduling() != nil:
		p.ensemble(c)
	case c.GetDynamicBatching() != nil:
		p.dynamicBatching(c, c.GetDynamicBatching())
	case c.GetSequenceBatching() != nil:
		p.sequenceBatching(c, c.GetSequenceBatching())
	}
	if c.GetResponseCache().GetEnable() && (c.GetSequenceBatching() != nil || Decoupled(c)) {
		p.add("response_cache", "a sequence or decoupled model cannot be cached; remove response_cache")
	}
	return errors.Join(p...)
}

func checkTensors[T Tensor](p *problems, kind string, tensors []T) {
	seen := map[string]bool{}
	for i, t := range tensors {
		field, name := fmt.Sprintf("%s[%d]", kind, i), t.GetName()
		switch {
		case name == "":
			p.add(field, "needs a name")
		case seen[name]:
			p.add(field+".name", "'%s' is listed twice; remove or rename one", name)
		}
		seen[name] = true
		if !protocol.DataType(t.GetDataType()).Valid() {
			p.add(field, "'%s' needs a data_type, such as TYPE_FP32", name)
		}
		dims, reshape := t.GetDims(), t.GetReshape().GetShape()
		badDim := func(d int64) bool { return d < 1 && d != -1 }
		switch {
		case len(dims) == 0:
			p.add(field, "'%s' needs dims; for a scalar, write dims: [1] and reshape: { shape: [] }", name)
		case slices.ContainsFunc(dims, badDim):
			p.add(field+".dims", "each dimension of '%s' must be 1 or more, or -1 for any size; got %v", name, protocol.Shape(dims))
		case t.GetReshape() != nil && (slices.ContainsFunc(reshape, badDim) || !slices.Equal(runs(dims), runs(reshape))):
			p.add(field+".reshape", "%v does not hold the same elements as the dims of '%s', %v; make their products equal", protocol.Shape(reshape), name, protocol.Shape(dims))
		}
	}
}

// runs returns the number of elements in each run of fixed dimensions between free ones.
func runs(dims []int64) []int64 {
	products := []int64{1}
	for _, d := range dims {
		if d == -1 {
			products = append(products, 1)
		} else {
			products[len(products)-1] *= d
		}
	}
	return products
}

func (p *problems) instanceGroups(c *pb.ModelConfig) {
	for i, group := range c.InstanceGroup {
		if len(group.Gpus) > 0 && (group.Kind == pb.ModelInstanceGroup_KIND_CPU || group.Kind == pb.ModelInstanceGroup_KIND_MODEL) {
			p.add(fmt.Sprintf("instance_group[%d].gpus", i), "%v takes no gpus; remove them, or write kind: KIND_GPU", group.Kind)
		}
	}
}

func (p *problems) raggedBatches(c *pb.ModelConfig) {
	source := func(field string, names []string) {
		if len(names) != 1 {
			p.add(field+".source_input", "needs exactly one name, got %d", len(names))
		} else if Find(c.Input, names[0]) == nil {
			p.add(field+".source_input", "'%s' is not an input; %s", names[0], Suggest(names[0], Names(c.Input)))
		}
	}
	for i, in := range c.BatchInput {
		field := fmt.Sprintf("batch_input[%d]", i)
		source(field, in.SourceInput)
		if in.DataType != pb.DataType_TYPE_INT32 && in.DataType != pb.DataType_TYPE_FP32 {
			p.add(field+".data_type", "must be TYPE_INT32 or TYPE_FP32, got %v", in.DataType)
		}
	}
	for i, out := range c.BatchOutput {
		field := fmt.Sprintf("batch_output[%d]", i)
		source(field, out.SourceInput)
		for _, name := range out.TargetName {
			if Find(c.Output, name) == nil {
				p.add(field+".target_name", "'%s' is not an output; %s", name, Suggest(name, Names(c.Output)))
			}
		}
	}
}

func (p *problems) warmUp(c *pb.ModelConfig) {
	for i, sample := range c.ModelWarmup {
		field := fmt.Sprintf("model_warmup[%d]", i)
		if limit := max(c.MaxBatchSize, 1); int64(sample.BatchSize) > int64(limit) {
			p.add(field+".batch_size", "must be at most %d, the model's largest batch; got %d", limit, sample.BatchSize)
		}
		for _, name := range slices.Sorted(maps.Keys(sample.Inputs)) {
			switch in := sample.Inputs[name]; {
			case in.GetInputDataType() == nil:
				p.add(field+".inputs", "'%s' needs zero_data: true, random_data: true or an input_data_file", name)
			case !protocol.DataType(in.DataType).Valid():
				p.add(field+".inputs", "'%s' needs a data_type, such as TYPE_FP32", name)
			case slices.ContainsFunc(in.Dims, isFree):
				p.add(field+".inputs", "'%s' needs a size for every dimension, got %v", name, protocol.Shape(in.Dims))
			}
		}
	}
}

func isFree(dim int64) bool { return dim < 0 }
