package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol/pb"
)

// waysRound holds Triton's backends that we do not run, and what to do instead.
var waysRound = map[string]string{
	"tensorrt": `serve the ONNX file that the plan was built from, with backend: "onnxruntime" and ` +
		`optimization { execution_accelerators { gpu_execution_accelerator { name: "tensorrt" } } }`,
	"tensorflow": `convert the model with tf2onnx and use backend: "onnxruntime", or load it in a model.py with backend: "python"`,
}

// Screen returns the problems that must stop a config before a backend sees it,
// complete or not: files outside the model's folder, and fields that we do not
// honour whose neglect would change results. Validate includes them.
func Screen(c *pb.ModelConfig) error {
	var p problems
	for _, file := range append(DataFiles(c), DataFile{"default_model_filename", "", c.DefaultModelFilename}) {
		if file.Name != "" && !filepath.IsLocal(file.Name) {
			p.add(file.Field, "'%s' lies outside the model's folder; move the file in, and give its name there", file.Name)
		}
	}
	if way := waysRound[c.Backend]; way != "" {
		p.add("platform", "%s models cannot run here; %s, or leave the model on Triton behind backend: \"remote\"", c.Backend, way)
	}
	refuse := func(set bool, field, way string) {
		if set {
			p.add(field, "is not supported; %s", way)
		}
	}
	const tensorRT = "only TensorRT plans use it, so remove it"
	for i, t := range c.Input {
		refuse(t.IsShapeTensor, fmt.Sprintf("input[%d].is_shape_tensor", i), tensorRT)
		refuse(t.IsNonLinearFormatIo, fmt.Sprintf("input[%d].is_non_linear_format_io", i), tensorRT)
	}
	for i, t := range c.Output {
		refuse(t.IsShapeTensor, fmt.Sprintf("output[%d].is_shape_tensor", i), tensorRT)
		refuse(t.IsNonLinearFormatIo, fmt.Sprintf("output[%d].is_non_linear_format_io", i), tensorRT)
	}
	for i, group := range c.InstanceGroup {
		refuse(len(group.SecondaryDevices) > 0, fmt.Sprintf("instance_group[%d].secondary_devices", i), tensorRT)
		refuse(group.Passive, fmt.Sprintf("instance_group[%d].passive", i), "every instance takes requests, so remove the group or the field")
	}
	for i, step := range c.GetEnsembleScheduling().GetStep() {
		refuse(step.ModelNamespace != "", fmt.Sprintf("ensemble_scheduling.step[%d].model_namespace", i), "give each model a name of its own")
	}
	refuse(len(c.CcModelFilenames) > 0, "cc_model_filenames", "name one file in default_model_filename")
	refuse(len(c.GetModelOperations().GetOpLibraryFilename()) > 0, "model_operations", "load the model and its operators in a model.py")
	refuse(len(c.GetModelRepositoryAgents().GetAgents()) > 0, "model_repository_agents", "verify or decrypt the files before they enter the repository")
	refuse(c.GetSequenceBatching().GetIterativeSequence(), "sequence_batching.iterative_sequence", "loop inside a decoupled model instead")
	refuse(c.Runtime != "" && c.Runtime != "libtriton_"+c.Backend+".so", "runtime", "remove it, or write the model for backend: \"python\"")
	return errors.Join(p...)
}

// A DataFile is a file that a config names, beside the model itself.
type DataFile struct {
	Field  string
	Folder string // that Name is relative to, inside the model's
	Name   string
}

// DataFiles returns the config's label, warm-up and initial state files.
func DataFiles(c *pb.ModelConfig) (files []DataFile) {
	for i, out := range c.Output {
		files = append(files, DataFile{fmt.Sprintf("output[%d].label_filename", i), "", out.LabelFilename})
	}
	for i, sample := range c.ModelWarmup {
		for _, name := range slices.Sorted(maps.Keys(sample.Inputs)) {
			files = append(files, DataFile{fmt.Sprintf("model_warmup[%d].inputs", i), "warmup", sample.Inputs[name].GetInputDataFile()})
		}
	}
	for i, state := range c.GetSequenceBatching().GetState() {
		for j, initial := range state.InitialState {
			files = append(files, DataFile{fmt.Sprintf("sequence_batching.state[%d].initial_state[%d].data_file", i, j), "initial_state", initial.GetDataFile()})
		}
	}
	return slices.DeleteFunc(files, func(f DataFile) bool { return f.Name == "" })
}

var (
	pathKey     = regexp.MustCompile(`(?i)(path|dir|directory|folder|(\b|_)file|filename)$`)
	outsidePath = regexp.MustCompile(`^[/~]|(^|/)\.\.(/|$)|^\w+://`)
)

// Confine checks a config that a client sent. Parameters are free text, and the
// owner of a repository may point them anywhere; a client may only repeat what the
// stored config says, or point inside the model's folder. Stored may be nil.
func Confine(sent, stored *pb.ModelConfig) error {
	var p problems
	allowed := parameters(stored)
	for _, kv := range slices.SortedFunc(maps.Keys(parameters(sent)), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		key, value := kv[0], strings.TrimSpace(kv[1])
		// Only this parameter has a way to name the model's folder.
		inside := key == "EXECUTION_ENV_PATH" && strings.HasPrefix(value, "$$TRITON_MODEL_DIRECTORY/")
		if !allowed[kv] && (outsidePath.MatchString(value) || (pathKey.MatchString(key) && !inside && value != "")) {
			p.add("parameters", "%s: a load request can name no path outside the model's folder, got '%s'; put that in its config.pbtxt", key, value)
		}
	}
	sameTarget := stored.GetBackend() == Remote && maps.EqualFunc(sent.Parameters, stored.Parameters, func(a, b *pb.ModelParameter) bool { return proto.Equal(a, b) })
	if sent.Backend == Remote && !sameTarget {
		p.add("backend", "a load request cannot choose which server a remote model calls; put that in its config.pbtxt")
	}
	return errors.Join(p...)
}

// parameters returns the keys and values that backends and accelerators are given.
func parameters(c *pb.ModelConfig) map[[2]string]bool {
	pairs := map[[2]string]bool{}
	for key, value := range c.GetParameters() {
		pairs[[2]string{key, value.GetStringValue()}] = true
	}
	accelerators := c.GetOptimization().GetExecutionAccelerators()
	for _, a := range slices.Concat(accelerators.GetGpuExecutionAccelerator(), accelerators.GetCpuExecutionAccelerator()) {
		for key, value := range a.Parameters {
			pairs[[2]string{key, value}] = true
		}
	}
	return pairs
}
