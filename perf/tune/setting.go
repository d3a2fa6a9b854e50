package tune

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

const (
	onnxRuntime = "onnxruntime"
	openVINO    = "openvino"
)

// A Setting is one way to run a model. The zero value is the baseline: its config as it stands.
type Setting struct {
	Backend   string
	Instances int // in each instance group
	Threads   int // for each instance; 0 where there is no such setting
	Batch     int
	Delay     time.Duration
}

func (s Setting) String() string {
	if s == (Setting{}) {
		return "baseline"
	}
	text := fmt.Sprintf("%s, instances %d", s.Backend, s.Instances)
	if s.Threads > 0 {
		text += fmt.Sprintf(", threads %d", s.Threads)
	}
	if text += fmt.Sprintf(", batch %d", s.Batch); s.Delay > 0 {
		text += fmt.Sprintf(", delay %v", s.Delay)
	}
	return text
}

// A subject is the model that is tuned.
type subject struct {
	written  *pb.ModelConfig // as on disk; empty if it has no file
	complete *pb.ModelConfig // as the server reports it
}

func (m subject) check() error {
	switch c := m.complete; {
	case c.GetSequenceBatching() != nil:
		return fmt.Errorf("'%s' keeps state between requests, so its outputs cannot be compared across settings", c.Name)
	case config.Decoupled(c):
		return fmt.Errorf("'%s' is decoupled; measure it with `neso perf` or `neso sweep`", c.Name)
	}
	return nil
}

// threaded reports whether the model runs on the processor, in a runtime whose threads can be set.
func (m subject) threaded() bool {
	c := m.complete
	return (c.Backend == onnxRuntime || c.Backend == openVINO) &&
		slices.Contains([]string{"", "CPU"}, config.Param(c, "TARGET_DEVICE")) &&
		!slices.ContainsFunc(c.InstanceGroup, func(g *pb.ModelInstanceGroup) bool { return g.Kind != pb.ModelInstanceGroup_KIND_CPU })
}

// backends returns the runtimes that can load the model.
func (m subject) backends() []string {
	if m.threaded() && filepath.Ext(m.complete.DefaultModelFilename) == ".onnx" {
		return []string{onnxRuntime, openVINO}
	}
	return []string{m.complete.Backend}
}

// capacity returns how many instances s has, and how many rows each takes at once.
func (m subject) capacity(s Setting) (instances, rows int) {
	c := m.config(s)
	if s == (Setting{}) {
		c = m.complete
	}
	for i, group := range m.complete.InstanceGroup {
		instances += int(c.InstanceGroup[i].Count) * max(len(group.Gpus), 1)
	}
	if rows = s.Batch; rows == 0 && c.GetDynamicBatching() != nil {
		rows = int(c.MaxBatchSize)
	}
	return max(instances, 1), max(rows, 1)
}

// config returns the model's config for s. Every request that the baseline accepts
// stays valid, so a small batch is a preferred size and max_batch_size never falls.
func (m subject) config(s Setting) *pb.ModelConfig {
	if s == (Setting{}) {
		return m.written
	}
	c, written := proto.CloneOf(m.complete), proto.CloneOf(m.written)
	c.VersionPolicy, c.Optimization, c.Parameters = written.VersionPolicy, written.Optimization, written.Parameters // without the server's defaults
	if c.Backend != s.Backend {
		c.Backend, c.Platform = s.Backend, ""
	}
	for i, group := range c.InstanceGroup {
		if c.InstanceGroup[i] = (&pb.ModelInstanceGroup{Kind: group.Kind}); i < len(written.InstanceGroup) {
			c.InstanceGroup[i] = written.InstanceGroup[i]
		}
		c.InstanceGroup[i].Count = int32(s.Instances)
	}
	delete(c.Parameters, "INSTANCE_COUNT")
	if s.Threads > 0 {
		setThreads(c, s)
	}
	if batching := c.GetDynamicBatching(); batching != nil || s.Batch > 1 {
		if batching == nil {
			batching = &pb.ModelDynamicBatching{}
		}
		batching.PreferredBatchSize, batching.MaxQueueDelayMicroseconds = nil, uint64(s.Delay.Microseconds())
		if c.MaxBatchSize > int32(s.Batch) {
			batching.PreferredBatchSize = []int32{int32(s.Batch)}
		} else if c.MaxBatchSize > 0 {
			c.MaxBatchSize = int32(s.Batch)
		}
		c.SchedulingChoice = &pb.ModelConfig_DynamicBatching{DynamicBatching: batching}
	}
	return c
}

func setThreads(c *pb.ModelConfig, s Setting) {
	for _, key := range []string{"intra_op_thread_count", "INFERENCE_NUM_THREADS", "NUM_STREAMS", "PERFORMANCE_HINT"} {
		delete(c.Parameters, key)
	}
	key, threads := "INFERENCE_NUM_THREADS", s.Instances*s.Threads
	if s.Backend == onnxRuntime {
		// The instances share one pool, and each also computes on its own thread.
		key, threads = "intra_op_thread_count", threads-s.Instances+1
	}
	if c.Parameters == nil {
		c.Parameters = map[string]*pb.ModelParameter{}
	}
	c.Parameters[key] = &pb.ModelParameter{StringValue: strconv.Itoa(threads)}
}
