// Package modelfile reads a model file's inputs, outputs and metadata without a runtime.
package modelfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// ErrFormat reports a file of a format that Read does not know.
var ErrFormat = errors.New("not an .onnx or OpenVINO .xml file")

// A Signature lists a model's tensors in the file's order.
type Signature struct {
	Inputs, Outputs []Port
	Metadata        map[string]string
	// Companions are the other files that the model needs, relative to its folder.
	Companions []string
}

// A Port is an input or output.
type Port struct {
	Name    string
	Aliases []string
	Type    protocol.DataType // Invalid if the protocol has no such type
	Shape   protocol.Shape    // nil if even the rank is unknown
	// Optional marks an input that has a default value in the file.
	Optional bool
}

// Index returns the position of the port with the given name or alias, or -1.
func Index(ports []Port, name string) int {
	return slices.IndexFunc(ports, func(p Port) bool { return p.Name == name || slices.Contains(p.Aliases, name) })
}

// Read reads the signature of an ONNX file or of an OpenVINO .xml file.
func Read(path string) (s *Signature, err error) {
	switch filepath.Ext(path) {
	case ".onnx":
		s, err = readONNX(path)
	case ".xml":
		s, err = readOpenVINO(path)
	default:
		err = fmt.Errorf("%s: %w", path, ErrFormat)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range s.Companions {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s keeps weights in '%s', which is outside its folder", path, name)
		}
	}
	return s, nil
}

// Batchable reports whether every tensor's first dimension is free.
func (s *Signature) Batchable() bool {
	return !slices.ContainsFunc(slices.Concat(s.Inputs, s.Outputs), func(p Port) bool {
		return !p.Optional && (len(p.Shape) == 0 || p.Shape[0] != -1)
	})
}

// defaultBatch is Triton's max_batch_size for a batchable model without a config.
const defaultBatch = 4

// Complete fills in the tensors and batching that c leaves out, as Triton does.
func (s *Signature) Complete(c *pb.ModelConfig) { s.CompleteWith(c, defaultBatch) }

// CompleteWith is Complete with another max_batch_size for a batchable model; 0 for no batches.
func (s *Signature) CompleteWith(c *pb.ModelConfig, maxBatch int32) {
	if c.MaxBatchSize == 0 && s.Batchable() && !s.spellsOutBatch(c) {
		c.MaxBatchSize = maxBatch
		if c.SchedulingChoice == nil && maxBatch > 1 {
			c.SchedulingChoice = &pb.ModelConfig_DynamicBatching{DynamicBatching: &pb.ModelDynamicBatching{}}
		}
	}
	supplied := serverInputs(c)
	for _, p := range s.Inputs {
		listed := slices.ContainsFunc(supplied, func(name string) bool { return Index([]Port{p}, name) == 0 })
		if !listed && !p.Optional {
			c.Input = append(c.Input, &pb.ModelInput{Name: p.Name})
		}
	}
	if len(c.Output) == 0 {
		for _, p := range s.Outputs {
			c.Output = append(c.Output, &pb.ModelOutput{Name: p.Name})
		}
	}
	for _, t := range c.Input {
		fill(c, s.Inputs, t.Name, &t.DataType, &t.Dims, &t.Reshape)
	}
	for _, t := range c.Output {
		fill(c, s.Outputs, t.Name, &t.DataType, &t.Dims, &t.Reshape)
	}
}

// spellsOutBatch reports whether c gives a tensor its full rank, which rules out a hidden batch.
func (s *Signature) spellsOutBatch(c *pb.ModelConfig) bool {
	full := func(ports []Port, t config.Tensor) bool {
		i := Index(ports, t.GetName())
		return i >= 0 && len(config.ModelShape(c, t)) == len(ports[i].Shape)
	}
	return slices.ContainsFunc(c.Input, func(t *pb.ModelInput) bool { return full(s.Inputs, t) }) ||
		slices.ContainsFunc(c.Output, func(t *pb.ModelOutput) bool { return full(s.Outputs, t) })
}

func fill(c *pb.ModelConfig, ports []Port, name string, dataType *pb.DataType, dims *[]int64, reshape **pb.ModelTensorReshape) {
	i := Index(ports, name)
	if i < 0 {
		return
	}
	if *dataType == pb.DataType_TYPE_INVALID {
		*dataType = pb.DataType(ports[i].Type)
	}
	shape := ports[i].Shape
	if len(*dims) > 0 || shape == nil {
		return
	}
	if c.MaxBatchSize > 0 && len(shape) > 0 {
		shape = shape[1:]
	}
	if *dims = slices.Clone(shape); len(shape) == 0 {
		*dims, *reshape = []int64{1}, &pb.ModelTensorReshape{}
	}
}

// serverInputs returns the names of the inputs that clients or the server will supply.
func serverInputs(c *pb.ModelConfig) []string {
	names := config.Names(c.Input)
	for _, control := range c.GetSequenceBatching().GetControlInput() {
		names = append(names, control.Name)
	}
	for _, state := range c.GetSequenceBatching().GetState() {
		names = append(names, state.InputName)
	}
	for _, in := range c.BatchInput {
		names = append(names, in.TargetName...)
	}
	return names
}

// Check returns each way in which c contradicts the file, joined, each a *config.Problem.
func (s *Signature) Check(c *pb.ModelConfig) error {
	var problems []error
	for i, t := range c.Input {
		problems = append(problems, checkPort(c, s.Inputs, fmt.Sprintf("input[%d]", i), t, t.AllowRaggedBatch))
	}
	for i, t := range c.Output {
		problems = append(problems, checkPort(c, s.Outputs, fmt.Sprintf("output[%d]", i), t, len(c.BatchOutput) > 0))
	}
	supplied := serverInputs(c)
	for i, p := range s.Inputs {
		if !p.Optional && !slices.ContainsFunc(supplied, func(name string) bool { return Index(s.Inputs, name) == i }) {
			problems = append(problems, config.Problemf("input", "the model also needs '%s', %v of shape %v; add it", p.Name, p.Type, p.Shape))
		}
	}
	return errors.Join(problems...)
}

func checkPort(c *pb.ModelConfig, ports []Port, field string, t config.Tensor, ragged bool) error {
	problem := func(suffix, format string, args ...any) error {
		return config.Problemf(field+suffix, format, args...)
	}
	i := Index(ports, t.GetName())
	if i < 0 {
		names := make([]string, len(ports))
		for i, p := range ports {
			names[i] = p.Name
		}
		return problem(".name", "the model has no tensor '%s' here; %s", t.GetName(), config.Suggest(t.GetName(), names))
	}
	p, shape := ports[i], config.ModelShape(c, t)
	switch {
	case !p.Type.Valid():
		return problem("", "'%s' has a type that the protocol cannot carry", t.GetName())
	case p.Type != protocol.DataType(t.GetDataType()):
		return problem(".data_type", "'%s' is %v in the model, but %v in the config; write %[2]v", t.GetName(), pb.DataType(p.Type), t.GetDataType())
	case p.Shape == nil || ragged:
	case len(p.Shape) == 0 && len(shape) > 0:
		return problem(".dims", "'%s' is a scalar in the model; write max_batch_size: 0, dims: [1] and reshape: { shape: [] }", t.GetName())
	case !shape.Matches(p.Shape):
		return problem(".dims", "'%s' has shape %v in the model, but %v in the config, whose max_batch_size is %d; write dims: %v",
			t.GetName(), p.Shape, shape, c.MaxBatchSize, p.Shape[min(max(c.MaxBatchSize, 0), 1):])
	case c.MaxBatchSize > 0 && p.Shape[0] != -1 && (p.Shape[0] != 1 || c.MaxBatchSize > 1):
		return problem(".dims", "'%s' has the fixed shape %v in the model, which cannot take batches of up to %d; set max_batch_size: 0", t.GetName(), p.Shape, c.MaxBatchSize)
	}
	return nil
}
