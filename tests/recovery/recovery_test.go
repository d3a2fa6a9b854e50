// Package recovery kills and hangs the workers of a running server.
package recovery

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/tests/harness"
)

// The model answers with its process ID. It waits to load while its folder holds a file named gate.
const model = `
import ctypes, os, time, numpy as np, triton_python_backend_utils as pb
class TritonPythonModel:
    def initialize(self, args):
        while os.path.exists(args["model_repository"] + "/gate"):
            time.sleep(0.01)
    def execute(self, requests):
        action = requests[0].inputs()[0].as_numpy()[0]
        if action == 1:
            ctypes.string_at(0)
        if action == 2:
            time.sleep(3600)
        time.sleep(0.001)
        return [pb.InferenceResponse([pb.Tensor("pid", np.int64([os.getpid()]))])]
`

const (
	answer = iota
	segfault
	hang
)

// serve starts a server with models of the given instance counts.
func serve(t *testing.T, counts map[string]int, flags ...string) (*harness.Server, string) {
	files := map[string]string{}
	for name, count := range counts {
		files[name+"/1/model.py"] = model
		files[name+"/config.pbtxt"] = fmt.Sprintf(`backend: "python" instance_group { kind: KIND_CPU count: %d }
			input { name: "action" data_type: TYPE_INT64 dims: -1 } output { name: "pid" data_type: TYPE_INT64 dims: 1 }`, count)
	}
	dir := harness.Files(t, files)
	return harness.Serve(t, dir, flags...), dir
}

func call(s *harness.Server, name string, action int) (pid int, failure string) {
	_, body := s.Do("POST", "/v2/models/"+name+"/infer", fmt.Sprintf(`{"inputs":[{"name":"action","datatype":"INT64","shape":[1],"data":[%d]}]}`, action))
	var reply struct {
		Outputs []struct{ Data []int }
		Error   string
	}
	if err := json.Unmarshal([]byte(body), &reply); err != nil || len(reply.Outputs) == 0 {
		return 0, reply.Error
	}
	return reply.Outputs[0].Data[0], ""
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func ready(s *harness.Server, name string) bool {
	status, _ := s.Do("GET", "/v2/models/"+name+"/ready", "")
	return status == http.StatusOK
}

func kill(t *testing.T, s *harness.Server, name string) int {
	pid, failure := call(s, name, answer)
	if pid <= 0 {
		t.Fatal(failure)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	return pid
}

func TestKillUnderLoadFailsOnlyWhatWasInFlight(t *testing.T) {
	s, _ := serve(t, map[string]int{"victim": 1, "bystander": 1})
	const kills = 3
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	var lost, served atomic.Int64
	client := s.Client()
	for i := range 8 {
		name := []string{"victim", "bystander"}[i%2]
		callers.Go(func() {
			for ctx.Err() == nil {
				input := protocol.NewTensor("action", protocol.Int64, protocol.Shape{8192}, make([]int64, 8192)) // fills a slab
				switch _, err := client.Infer(t.Context(), &protocol.Request{Model: name, Inputs: []protocol.Tensor{input}}); {
				case err == nil:
					served.Add(1)
				case name == "victim" && strings.Contains(err.Error(), "signal: killed"):
					lost.Add(1)
				default:
					t.Errorf("%s: %v", name, err)
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	for range kills {
		before := served.Load()
		await(t, "the load runs", func() bool { return served.Load() > before+20 })
		old, start := kill(t, s, "victim"), time.Now()
		await(t, "the model serves again", func() bool {
			pid, _ := call(s, "victim", answer)
			return pid != 0 && pid != old
		})
		t.Logf("served again %v after kill -9", time.Since(start).Round(time.Millisecond))
	}
	stop()
	if callers.Wait(); lost.Load() > kills {
		t.Errorf("%d kills lost %d requests", kills, lost.Load())
	}
}

func TestWhileAWorkerRestartsRequestsWaitOrGoToItsSibling(t *testing.T) {
	s, dir := serve(t, map[string]int{"pair": 2})
	gate := filepath.Join(dir, "pair", "gate")
	if err := os.WriteFile(gate, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	if _, failure := call(s, "pair", segfault); !strings.Contains(failure, "segmentation fault") || !strings.Contains(failure, `model.py", line 10 in execute`) {
		t.Errorf("a crash gave %q", failure)
	}
	if !ready(s, "pair") {
		t.Error("not ready, though one instance is up")
	}
	kill(t, s, "pair")
	await(t, "it is not ready", func() bool { return !ready(s, "pair") })
	time.AfterFunc(100*time.Millisecond, func() { _ = os.Remove(gate) })
	if pid, failure := call(s, "pair", answer); pid == 0 || !ready(s, "pair") {
		t.Errorf("a request that waited gave %q", failure)
	}
}

func TestAHangEndsAtTheLimitWithTheStack(t *testing.T) {
	s, _ := serve(t, map[string]int{"m": 1}, "--hang-limit=1s")
	if _, failure := call(s, "m", hang); !strings.Contains(failure, "no progress for 1s") || !strings.Contains(failure, `model.py", line 12 in execute`) {
		t.Errorf("a hang gave %q", failure)
	}
	if pid, failure := call(s, "m", answer); pid == 0 {
		t.Error(failure)
	}
}
