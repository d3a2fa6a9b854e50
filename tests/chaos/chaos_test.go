// Package chaos puts a server, and a gateway in front of it, under mixed load and faults.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/neso/neso/tests/harness"
)

var (
	duration = flag.Duration("duration", 0, "how long the load lasts")
	seed     = flag.Uint64("seed", 1, "chooses the requests and the faults")
)

// A model multiplies its input, unless it streams or keeps state.
type model struct {
	name   string
	factor float32
	config string
	remote bool // the gateway serves it too
}

const (
	tensors = `max_batch_size: 8
		input { name: "INPUT0" data_type: TYPE_FP32 dims: -1 }
		output { name: "OUTPUT0" data_type: TYPE_FP32 dims: -1 }
		`
	batched = ` dynamic_batching { max_queue_delay_microseconds: 500 }`
	python  = `backend: "python" `
	step    = `step { model_name: %q model_version: -1 input_map { key: "INPUT0" value: %q } output_map { key: "OUTPUT0" value: %q } }`
)

var (
	multipliers = []model{
		{"echo", 1, `backend: "identity"` + batched, true},
		{"onnxruntime", 2, `backend: "onnxruntime" instance_group { kind: KIND_CPU count: 2 }` + batched, true},
		{"openvino", 2, `backend: "openvino" default_model_filename: "model.onnx"`, false},
		{"doubler", 2, python + `instance_group { kind: KIND_CPU count: 2 }` + batched, true},
		{"cached", 2, python + `response_cache { enable: true }`, false},
		{"caller", 2, python, false},
		{"chain", 4, `platform: "ensemble" ensemble_scheduling {` + fmt.Sprintf(step+step, "onnxruntime", "INPUT0", "twice", "doubler", "twice", "OUTPUT0") + `}`, true},
	}
	repeater = model{"repeater", 0, python + `model_transaction_policy { decoupled: true }`, true}
	summer   = model{"summer", 0, python + `sequence_batching { max_sequence_idle_microseconds: 60000000 oldest { max_candidate_sequences: 64 } }`, true}
	models   = append(slices.Clone(multipliers), repeater, summer)
)

// A run is the servers, and the record of what was done to them.
type run struct {
	*testing.T
	back, front  *harness.Server
	repositories map[*harness.Server]string

	mu       sync.Mutex
	kills    []*kill
	counts   map[string]int
	failures int
}

func start(t *testing.T) *run {
	source, err := os.ReadFile("testdata/model.py")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, m := range models {
		files[m.name+"/config.pbtxt"], files[m.name+"/1/model.py"] = tensors+m.config, string(source)
	}
	r, local := &run{T: t, counts: map[string]int{}}, harness.Files(t, files)
	harness.Run(t, "python", "testdata/double.py", filepath.Join(local, "onnxruntime/1/model.onnx"), filepath.Join(local, "openvino/1/model.onnx"))
	control := []string{"--model-control-mode=explicit", "--load-model=*", "--allow-client-shm=true"}
	r.back = harness.Serve(t, local, append(control, "--cache-config=local,size=4000000")...)
	clear(files)
	for _, m := range models {
		if m.remote {
			files[m.name+"/config.pbtxt"] = fmt.Sprintf(`backend: "remote" parameters { key: "REMOTE_ADDRESSES" value { string_value: %q } }`, r.back.GRPC)
		}
	}
	remote := harness.Files(t, files)
	r.front = harness.Serve(t, remote, control...)
	r.repositories = map[*harness.Server]string{r.back: local, r.front: remote}
	return r
}

func (r *run) count(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[event]++
}

// fail reports the first few failures, and counts the rest.
func (r *run) fail(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failures++; r.failures <= 20 {
		r.Errorf("%s %s", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
	}
}

// round runs every kind of client and fault for a while, and lets each finish what it began.
func (r *run) round(number int, length time.Duration) {
	ctx, cancel := context.WithTimeout(r.Context(), length)
	defer cancel()
	actions := []func(*actor){
		(*actor).infer, (*actor).infer, (*actor).infer, (*actor).infer, (*actor).infer, (*actor).infer,
		(*actor).pipeline, (*actor).repeat, (*actor).repeat, (*actor).sum, (*actor).share,
		(*actor).hangUp, (*actor).cutShort, (*actor).sendBadInput, (*actor).disturb,
	}
	var actors sync.WaitGroup
	for i, action := range actions {
		a := r.newActor(rand.New(rand.NewPCG(*seed, uint64(number*len(actions)+i))))
		actors.Go(func() {
			defer a.close()
			for ctx.Err() == nil {
				action(a)
			}
		})
	}
	actors.Wait()
}

func TestChaos(t *testing.T) {
	if *duration == 0 {
		t.Skip("`make chaos` runs this")
	}
	const rounds = 4
	r := start(t)
	servers := map[string]*harness.Server{"server": r.back, "gateway": r.front}
	history := map[string][]usage{}
	for round := 0; round <= rounds; round++ {
		if round > 0 {
			r.round(round, *duration/rounds)
		}
		for name, server := range servers {
			history[name] = append(history[name], measure(t, server))
			t.Logf("after %d of %d rounds, %s: %v", round, rounds, name, history[name][round])
		}
	}
	for name, server := range servers {
		checkLevel(t, name, server, history[name])
	}
	var summary strings.Builder
	for _, event := range slices.Sorted(maps.Keys(r.counts)) {
		fmt.Fprintf(&summary, "%9d %s\n", r.counts[event], event)
	}
	t.Logf("seed %d, %v:\n%s%9d wrong, crossed, missing or unexplained", *seed, *duration, &summary, r.failures)
	for _, event := range []string{"workers killed", "reloads", "hang-ups", "bad inputs refused"} {
		if r.counts[event] == 0 {
			t.Errorf("there were no %s", event)
		}
	}
	for _, m := range models {
		if r.counts["right replies from "+m.name] == 0 {
			t.Errorf("%s never replied", m.name)
		}
	}
	if t.Failed() {
		log := r.back.Log()
		t.Logf("the server's log ends:\n%s", log[max(0, len(log)-4000):])
	}
}
