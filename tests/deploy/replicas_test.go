package deploy

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/tests/harness"
)

// heavy skips a test that needs programs which only the given target installs.
func heavy(t *testing.T, target string) {
	if testing.Short() {
		t.Skipf("`make %s` runs this", target)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) || t.Failed() {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

// background runs a program until the end of the test, and shows its output if that fails.
func background(t *testing.T, command ...string) {
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s printed:\n%s", command[0], output.Bytes()[max(0, output.Len()-1500):])
		}
	})
}

func dial(t *testing.T, address string, options ...kserve.Option) *kserve.Client {
	client := must(kserve.Dial(address, options...))
	t.Cleanup(func() { client.Close() })
	return client
}

func echoRepository(t *testing.T) string {
	return harness.Files(t, map[string]string{"echo/1/.keep": "", "echo/config.pbtxt": `backend: "identity" max_batch_size: 8 dynamic_batching {}
		input { name: "INPUT0" data_type: TYPE_INT32 dims: -1 }
		output { name: "OUTPUT0" data_type: TYPE_INT32 dims: -1 }`})
}

// A replica keeps its ports across restarts.
type replica struct {
	*launch.Server
	t       *testing.T
	ports   []int
	command []string
}

func startReplicas(t *testing.T, args ...string) (replicas []*replica) {
	for ports := range slices.Chunk(must(launch.FreePorts(6)), 3) {
		r := &replica{t: t, ports: ports, command: append([]string{harness.Program(t, "neso")}, args...)}
		r.start()
		t.Cleanup(r.stop)
		replicas = append(replicas, r)
	}
	return replicas
}

func (r *replica) start() { r.Server = must(launch.StartOn(r.t.Context(), r.ports, r.command...)) }

func (r *replica) stop() {
	if err := r.Stop(); err != nil {
		r.t.Error(err)
	}
}

// served returns how many rows of echo the replica has computed since it started.
func (r *replica) served() uint64 {
	client := must(kserve.Dial(r.GRPC))
	defer client.Close()
	return must(client.ModelStatistics(r.t.Context(), "echo", ""))[0].InferenceCount
}

func echo(ctx context.Context, client *kserve.Client, id int32) error {
	values := slices.Repeat([]int32{id}, 1+int(id%3)*10_000)
	in := protocol.NewTensor("INPUT0", protocol.Int32, protocol.Shape{1, int64(len(values))}, values)
	resp, err := client.Infer(ctx, &protocol.Request{Model: "echo", Inputs: []protocol.Tensor{in}})
	if err == nil && !bytes.Equal(resp.Outputs[0].Data, in.Data) {
		err = fmt.Errorf("request %d got another's reply", id)
	}
	return err
}

// roll restarts the replicas in turn, while clients of each address send requests, none of which may fail.
func roll(t *testing.T, replicas []*replica, addresses ...string) {
	var (
		stop    atomic.Bool
		sent    atomic.Int32
		clients sync.WaitGroup
	)
	for _, address := range addresses {
		client := dial(t, address, kserve.WithTimeout(time.Minute))
		for range 4 {
			clients.Go(func() {
				for !stop.Load() {
					if err := echo(t.Context(), client, sent.Add(1)); err != nil {
						t.Errorf("%s: %v", address, err)
						return
					}
				}
			})
		}
	}
	defer clients.Wait()
	defer stop.Store(true)
	for _, r := range replicas {
		eventually(t, "a replica got requests", func() bool { return r.served() > 50 })
		r.stop()
		r.start()
		eventually(t, "a restarted replica got requests", func() bool { return r.served() > 50 })
	}
	t.Logf("sent %d requests", sent.Load())
}

// gateway serves the named models of the servers at the given addresses.
func gateway(t *testing.T, addresses []string, models ...string) *harness.Server {
	files := map[string]string{}
	for _, model := range models {
		files[model+"/config.pbtxt"] = fmt.Sprintf(`backend: "remote" parameters { key: "REMOTE_ADDRESSES" value { string_value: %q } }`, strings.Join(addresses, ","))
	}
	return harness.Serve(t, harness.Files(t, files))
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func write(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}
