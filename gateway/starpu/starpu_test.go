package starpu

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/tests/harness"
)

const least = `name: text
model: ../weights/text.pt
inputs:
  - { name: "ids", data_type: "TYPE_INT64", dims: [1, 16] }
outputs:
  - { name: "score", data_type: "TYPE_FP32", dims: [1] }
max_batch_size: 8
`

func read(t *testing.T, text string) (*Server, error) {
	t.Helper()
	return Read(filepath.Join(harness.Files(t, map[string]string{"conf/m.yml": text, "weights/text.pt": "weights"}), "conf/m.yml"))
}

func TestEveryKey(t *testing.T) {
	s, err := read(t, "\ufeff"+strings.ReplaceAll(least+`scheduler: heft
batch_coalesce_timeout_ms: 5
pool_size: 2
sync: false
verbosity: trace
address: 127.0.0.1:7000
metrics_port: 7001
use_cuda: [{ device_ids: [0, 2] }]
group_cpu_by_numa: true
trace_enabled: true
warmup_request_nb: 20
starpu_env: { STARPU_NWORKER_PER_CUDA: 3, STARPU_CUDA_PIPELINE: "4" }
`, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := s.Write(dir); err != nil {
		t.Fatal(err)
	}
	c, err := config.Read(filepath.Join(dir, "text", config.FileName))
	if weights, _ := os.ReadFile(filepath.Join(dir, "text/1/model.pt")); err != nil || string(weights) != "weights" {
		t.Fatal(err, weights)
	}
	for _, want := range []string{
		`input { name: "ids" data_type: TYPE_INT64 dims: [16] }`, `dims: [1] reshape { }`, `max_queue_delay_microseconds: 5000`,
		`instance_group { count: 3 gpus: [0, 2] kind: KIND_GPU }`, `instance_group { kind: KIND_CPU }`, `string_value: "heft"`, `count: 3`,
	} {
		if got := config.Format(c); !strings.Contains(got, want) {
			t.Errorf("no %s in\n%s", want, got)
		}
	}
	flags := map[string]string{
		"grpc-address": "127.0.0.1", "grpc-port": "7000", "metrics-port": "7001", "log-info": "true", "log-verbose": "2",
		"group-cpu-by-numa": "true", "trace-timeline": "batching_trace.json",
	}
	if !maps.Equal(s.Flags, flags) || !slices.Equal(s.Ignored, []string{"pool_size", "starpu_env.STARPU_CUDA_PIPELINE"}) {
		t.Errorf("flags %v, ignored %q", s.Flags, s.Ignored)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "required",
		least + "use_gpu: true":     "line 8: unknown key 'use_gpu'",
		least + "use_cuda: true":    "line 8: use_cuda must be false or a list",
		least + "use_cpu: false":    "nothing would run the model",
		least + "scheduler: hefty":  "did you mean 'heft'?",
		least + "verbosity: loud":   "verbosity must be",
		least + "address: nowhere":  "missing port",
		least + "metrics_port: 1e6": "line 8",
		strings.Replace(least, "TYPE_INT64", "INT64", 1):     "did you mean 'TYPE_INT64'?",
		strings.Replace(least, "[1, 16]", "[16]", 1):         "must start with the batch",
		strings.Replace(least, "text.pt", "other.pt", 1):     "other.pt: no such file",
		strings.Replace(least, "name: text", "name: ../", 1): "no slash",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever is accepted must give a config that the server can read back.
func FuzzYAML(f *testing.F) {
	f.Add(least)
	f.Add(least + "use_cuda: [{device_ids: [0]}]\nstarpu_env: {STARPU_NCPU: '2'}\nverbosity: 3\naddress: ':1'\nwarmup_request_nb: 9\nmax_queue_size: 4\n")
	dir := harness.Files(f, map[string]string{"conf/m.yml": "", "weights/text.pt": "weights"})
	f.Fuzz(func(t *testing.T, text string) {
		file, written := filepath.Join(dir, "conf/m.yml"), filepath.Join(dir, config.FileName)
		_ = os.WriteFile(file, []byte(text), 0o666)
		s, err := Read(file)
		if err != nil {
			return
		}
		_ = os.WriteFile(written, []byte(config.Format(s.Config)), 0o666)
		if again, err := config.Read(written); err != nil || again.Name != s.Config.Name {
			t.Errorf("%v: got %v, want %v", err, again, s.Config)
		}
	})
}
