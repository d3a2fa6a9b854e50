package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// A Problem is a mistake in one field of a config.
type Problem struct {
	Field string // such as "input[1].dims"
	Text  string
}

func (p *Problem) Error() string { return p.Field + ": " + p.Text }

type problems []error

func (p *problems) add(field, format string, args ...any) {
	*p = append(*p, &Problem{field, fmt.Sprintf(format, args...)})
}

// Validate returns every mistake in a complete config, joined, each a *Problem.
func Validate(c *pb.ModelConfig) error {
	var p problems
	if c.MaxBatchSize < 0 {
		p.add("max_batch_size", "must be 0 or more, got %d", c.MaxBatchSize)
	}
	p.localPath("default_model_filename", c.DefaultModelFilename)
	checkTensors(&p, "input", c.Input)
	checkTensors(&p, "output", c.Output)
	for i, out := range c.Output {
		p.localPath(fmt.Sprintf("output[%d].label_filename", i), out.LabelFilename)
	}
	if d := c.GetDynamicBatching(); d != nil {
		p.dynamicBatching(c, d)
	}
	if c.Platform == Ensemble || c.GetEnsembleScheduling() != nil {
		p.ensemble(c)
	}
	return errors.Join(p...)
}

func (p *problems) localPath(field, path string) {
	if path != "" && !filepath.IsLocal(path) {
		p.add(field, "'%s' lies outside the model's folder", path)
	}
}

func checkTensors[T Tensor](p *problems, kind string, tensors []T) {
	seen := map[string]bool{}
	for i, t := range tensors {
		field, name := fmt.Sprintf("%s[%d]", kind, i), t.GetName()
		switch {
		case name == "":
			p.add(field, "needs a name")
		case seen[name]:
			p.add(field+".name", "'%s' is listed twice", name)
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
			p.add(field+".reshape", "%v does not hold the same elements as the dims of '%s', %v", protocol.Shape(reshape), name, protocol.Shape(dims))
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

func (p *problems) dynamicBatching(c *pb.ModelConfig, d *pb.ModelDynamicBatching) {
	for _, size := range d.PreferredBatchSize {
		if size < 1 || size > c.MaxBatchSize {
			p.add("dynamic_batching.preferred_batch_size", "%d is not between 1 and max_batch_size, %d", size, c.MaxBatchSize)
		}
	}
	if d.PriorityLevels == 0 {
		return
	}
	if d.DefaultPriorityLevel < 1 || d.DefaultPriorityLevel > d.PriorityLevels {
		p.add("dynamic_batching.default_priority_level", "%d is not between 1 and priority_levels, %d", d.DefaultPriorityLevel, d.PriorityLevels)
	}
	for level := range d.PriorityQueuePolicy {
		if level < 1 || level > d.PriorityLevels {
			p.add("dynamic_batching.priority_queue_policy", "level %d is not between 1 and priority_levels, %d", level, d.PriorityLevels)
		}
	}
	if d.PreserveOrdering && d.PriorityLevels > 1 {
		p.add("dynamic_batching.preserve_ordering", "cannot be combined with several priority levels")
	}
}
