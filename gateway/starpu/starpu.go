// Package starpu reads the YAML file of StarPU Inference Server, which describes
// one TorchScript model and its server, and turns it into a model repository.
package starpu

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

type document struct {
	Name, Model     string
	Inputs, Outputs []tensor

	MaxBatchSize     int32  `yaml:"max_batch_size"`
	DynamicBatching  bool   `yaml:"dynamic_batching"`
	BatchingStrategy string `yaml:"batching_strategy"`
	CoalesceMS       uint32 `yaml:"batch_coalesce_timeout_ms"`
	MaxQueueSize     uint32 `yaml:"max_queue_size"`
	WarmupBatches    uint32 `yaml:"warmup_batches_per_worker"`
	WarmupRequests   uint32 `yaml:"warmup_request_nb"`

	Scheduler   string
	Env         map[string]string `yaml:"starpu_env"`
	UseCPU      bool              `yaml:"use_cpu"`
	UseCUDA     gpus              `yaml:"use_cuda"`
	GroupByNUMA bool              `yaml:"group_cpu_by_numa"`

	Address      string
	MetricsPort  uint16 `yaml:"metrics_port"`
	Verbosity    string
	TraceEnabled bool   `yaml:"trace_enabled"`
	TraceFile    string `yaml:"trace_file"`
	TraceOutput  string `yaml:"trace_output"`

	// These have no equivalent.
	Sync        bool
	PoolSize    uint32 `yaml:"pool_size"`
	MaxInflight uint32 `yaml:"max_inflight_tasks"`
}

type tensor struct {
	Name     string
	DataType string `yaml:"data_type"`
	Dims     []int64
}

// gpus is false, or a list of { device_ids: [...] }.
type gpus []int32

func (g *gpus) UnmarshalYAML(node *yaml.Node) error {
	var on bool
	if node.Decode(&on) == nil && !on {
		return nil
	}
	var groups []struct {
		IDs []int32 `yaml:"device_ids"`
	}
	err := node.Decode(&groups)
	for _, group := range groups {
		*g = append(*g, group.IDs...)
	}
	if err != nil || len(*g) == 0 {
		return fmt.Errorf("line %d: use_cuda must be false or a list such as [{ device_ids: [0] }]", node.Line)
	}
	return nil
}

// A Server is what a file asks for.
type Server struct {
	Config *pb.ModelConfig
	Model  string            // the absolute path of the TorchScript file
	Flags  map[string]string // of `neso serve`
	// Ignored holds the file's settings that have no equivalent.
	Ignored []string
}

var unknownKey = regexp.MustCompile(`field (\S+) not found in type \S+`)

// Read reads a file. A relative model path starts at the file's folder.
func Read(path string) (*Server, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	d := document{DynamicBatching: true, WarmupBatches: 1, UseCPU: true, Address: "127.0.0.1:50051", MetricsPort: 9090, TraceFile: "batching_trace.json"}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&d); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %s", path, unknownKey.ReplaceAllString(err.Error(), "unknown key '$1'"))
	}
	if d.Name == "" || d.Model == "" || len(d.Inputs) == 0 || len(d.Outputs) == 0 || d.MaxBatchSize < 1 {
		return nil, fmt.Errorf("%s: name, model, inputs, outputs and a max_batch_size of 1 or more are required", path)
	}
	s := &Server{Model: d.Model, Config: &pb.ModelConfig{Name: d.Name, Backend: "pytorch", MaxBatchSize: d.MaxBatchSize}}
	if !filepath.IsAbs(s.Model) {
		if s.Model, err = filepath.Abs(filepath.Join(filepath.Dir(path), d.Model)); err != nil {
			return nil, err
		}
	}
	_, err = os.Stat(s.Model)
	if d.Name != filepath.Base(d.Name) || strings.HasPrefix(d.Name, ".") {
		err = errors.Join(err, fmt.Errorf("name %q may have no slash and no leading dot", d.Name))
	}
	if err = errors.Join(err, d.tensors(s.Config), d.workers(s), d.flags(s)); err == nil {
		d.batching(s.Config)
		err = config.Validate(s.Config)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.Ignored = d.ignored()
	return s, nil
}

// Write makes dir a repository of the one model.
func (s *Server) Write(dir string) error {
	dir = filepath.Join(dir, s.Config.Name)
	if err := os.MkdirAll(filepath.Join(dir, "1"), 0o700); err != nil {
		return err
	}
	return errors.Join(
		os.Symlink(s.Model, filepath.Join(dir, "1", "model.pt")),
		os.WriteFile(filepath.Join(dir, config.FileName), []byte(config.Format(s.Config)), 0o600))
}

// tensors converts the tensors, whose first dimension is the batch.
func (d *document) tensors(c *pb.ModelConfig) (err error) {
	for i, t := range slices.Concat(d.Inputs, d.Outputs) {
		dataType := pb.DataType(pb.DataType_value[t.DataType])
		if dataType == pb.DataType_TYPE_INVALID {
			err = errors.Join(err, fmt.Errorf("'%s' has the unknown data_type '%s'; %s", t.Name, t.DataType, config.Suggest(t.DataType, slices.Sorted(maps.Keys(pb.DataType_value)))))
		}
		if len(t.Dims) == 0 || t.Dims[0] > int64(d.MaxBatchSize) {
			err = errors.Join(err, fmt.Errorf("the dims of '%s' must start with the batch, of at most max_batch_size; got %v", t.Name, t.Dims))
			continue
		}
		dims, reshape := t.Dims[1:], (*pb.ModelTensorReshape)(nil)
		if len(dims) == 0 {
			dims, reshape = []int64{1}, &pb.ModelTensorReshape{}
		}
		if i < len(d.Inputs) {
			c.Input = append(c.Input, &pb.ModelInput{Name: t.Name, DataType: dataType, Dims: dims, Reshape: reshape})
		} else {
			c.Output = append(c.Output, &pb.ModelOutput{Name: t.Name, DataType: dataType, Dims: dims, Reshape: reshape})
		}
	}
	return err
}

func (d *document) batching(c *pb.ModelConfig) {
	if d.DynamicBatching && d.BatchingStrategy != "disabled" {
		batching := &pb.ModelDynamicBatching{MaxQueueDelayMicroseconds: 1000 * uint64(d.CoalesceMS)}
		if d.MaxQueueSize > 0 {
			batching.DefaultQueuePolicy = &pb.ModelQueuePolicy{MaxQueueSize: d.MaxQueueSize}
		}
		c.SchedulingChoice = &pb.ModelConfig_DynamicBatching{DynamicBatching: batching}
	}
	size := uint32(d.MaxBatchSize)
	if count := max(d.WarmupBatches, (d.WarmupRequests+size-1)/size); count > 0 {
		sample := &pb.ModelWarmup{Name: "full batch", BatchSize: size, Count: count, Inputs: map[string]*pb.ModelWarmup_Input{}}
		for _, in := range c.Input {
			sample.Inputs[in.Name] = &pb.ModelWarmup_Input{DataType: in.DataType, Dims: in.Dims, InputDataType: &pb.ModelWarmup_Input_ZeroData{ZeroData: true}}
		}
		c.ModelWarmup = []*pb.ModelWarmup{sample}
	}
}

// policies maps StarPU's schedulers to the dispatch policy of their family.
var policies = map[string]string{
	"eager": "eager", "peager": "eager", "prio": "eager", "fcfs": "eager", "random": "eager",
	"lws": "lws", "ws": "lws",
	"heft": "heft", "pheft": "heft", "dmda": "heft", "dmdas": "heft",
}

// workers converts the devices and the scheduler. It removes what it uses from d.Env.
func (d *document) workers(s *Server) (err error) {
	take := func(key string) string {
		defer delete(d.Env, key)
		return d.Env[key]
	}
	count := func(key, fallback string) int32 {
		text := cmp.Or(take(key), fallback)
		n, parseErr := strconv.ParseUint(text, 10, 16)
		if parseErr != nil {
			err = errors.Join(err, fmt.Errorf("%s must be a whole number, got %q", key, text))
		}
		return int32(n)
	}
	c := s.Config
	scheduler := strings.ToLower(cmp.Or(d.Scheduler, take("STARPU_SCHED"), "lws"))
	if policies[scheduler] == "" {
		err = fmt.Errorf("unknown scheduler '%s'; %s", scheduler, config.Suggest(scheduler, slices.Sorted(maps.Keys(policies))))
	}
	c.Parameters = map[string]*pb.ModelParameter{"DISPATCH_POLICY": {StringValue: policies[scheduler]}}
	if len(d.UseCUDA) > 0 {
		c.InstanceGroup = append(c.InstanceGroup, &pb.ModelInstanceGroup{Kind: pb.ModelInstanceGroup_KIND_GPU, Gpus: d.UseCUDA, Count: count("STARPU_NWORKER_PER_CUDA", "1")})
	}
	if d.UseCPU && d.Env["STARPU_NCPU"] != "0" {
		c.InstanceGroup = append(c.InstanceGroup, &pb.ModelInstanceGroup{Kind: pb.ModelInstanceGroup_KIND_CPU, Count: count("STARPU_NCPU", "0")})
		if !d.GroupByNUMA {
			c.Parameters[device.CountParam] = &pb.ModelParameter{StringValue: "auto"}
		}
	}
	if len(c.InstanceGroup) == 0 {
		err = errors.Join(err, errors.New("nothing would run the model: set use_cpu or use_cuda"))
	}
	return err
}

var verbosities = []string{"silent", "info", "stats", "debug", "trace"}

func (d *document) flags(s *Server) error {
	host, port, err := net.SplitHostPort(d.Address)
	level := slices.Index(verbosities, strings.ToLower(cmp.Or(d.Verbosity, "silent")))
	if n, err := strconv.Atoi(d.Verbosity); err == nil {
		level = n
	}
	if level < 0 || level >= len(verbosities) {
		err = errors.Join(err, fmt.Errorf("verbosity must be 0 to 4, or one of %s; got %q", strings.Join(verbosities, ", "), d.Verbosity))
	}
	s.Flags = map[string]string{
		"grpc-address": host, "grpc-port": port, "metrics-port": strconv.Itoa(int(d.MetricsPort)),
		"log-info": strconv.FormatBool(level > 0), "log-verbose": strconv.Itoa(max(level-2, 0)),
		"group-cpu-by-numa": strconv.FormatBool(d.GroupByNUMA),
	}
	if d.TraceEnabled {
		s.Flags["trace-timeline"] = cmp.Or(d.TraceOutput, d.TraceFile)
	}
	return err
}

func (d *document) ignored() (settings []string) {
	for key, set := range map[string]bool{"sync": d.Sync, "pool_size": d.PoolSize > 0, "max_inflight_tasks": d.MaxInflight > 0} {
		if set {
			settings = append(settings, key)
		}
	}
	for key := range d.Env {
		settings = append(settings, "starpu_env."+key)
	}
	slices.Sort(settings)
	return settings
}
