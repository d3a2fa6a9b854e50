package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// TestMain is also the guest. It refuses to load while the file that its Load message names exists.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "guest" {
		_ = Serve(func(load []byte) ([]Session, error) {
			var obstacle string
			_ = json.Unmarshal(load, &obstacle)
			if _, err := os.Stat(obstacle); err == nil {
				return nil, errors.New("obstructed")
			}
			return []Session{obedient{}, obedient{}}, nil
		})
		return
	}
	spawner() // lives for good
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// An obedient session does as its input's name says, or else copies the input.
type obedient struct{}

func (obedient) Run(inputs []protocol.Tensor, _ []string, alloc Alloc) ([]protocol.Tensor, error) {
	t := inputs[0]
	switch t.Name {
	case "crash":
		fmt.Fprintln(os.Stderr, "last words")
		os.Exit(3)
	case "hang":
		time.Sleep(time.Hour)
	case "freeze":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		time.Sleep(time.Hour)
	case "babble":
		_, _ = syscall.Write(socketFD, []byte("this is no message"))
	case "short":
		t.Data = t.Data[1:]
	}
	data, err := alloc(len(t.Data))
	copy(data, t.Data)
	t.Data = data
	return []protocol.Tensor{t}, err
}

type collector []*protocol.Response

func (c *collector) Respond(resp *protocol.Response) { *c = append(*c, resp) }

func newCall(t testing.TB, name string, size int) (*backends.Call, *collector) {
	input := protocol.NewTensor(name, protocol.Uint8, protocol.Shape{int64(size)}, bytes.Repeat([]byte{byte(size)}, size))
	responses := new(collector)
	return &backends.Call{Ctx: t.Context(), Request: &protocol.Request{Inputs: []protocol.Tensor{input}}, Sink: responses}, responses
}

func newPool(t testing.TB) *slab.Pool {
	pool, err := slab.NewPool(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// start returns an instance, and a path at which a file stops it from restarting.
func start(t *testing.T, hangLimit time.Duration) (instance *backends.Instance, obstacle string) {
	pool, obstacle := newPool(t), filepath.Join(t.TempDir(), "obstacle")
	w, _, err := Start(t.Context(), Options{
		Env:     backends.Env{Pool: pool, Log: slog.New(slog.DiscardHandler), HangLimit: hangLimit},
		Name:    "w",
		Command: Command{Path: os.Args[0], Args: []string{"guest"}},
		Load:    obstacle,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if w.Close(); pool.InUse() != 0 {
			t.Errorf("%d bytes of slabs leaked", pool.InUse())
		}
	})
	return w.Instance(1, device.Placement{}), obstacle
}

// run checks the output of a call that succeeds.
func run(t *testing.T, instance *backends.Instance, name string, size int) error {
	t.Helper()
	call, responses := newCall(t, name, size)
	instance.Execute([]*backends.Batch{{Calls: []*backends.Call{call}}})
	resp := (*responses)[0]
	defer resp.Release()
	if resp.Err == nil && !bytes.Equal(resp.Outputs[0].Data, call.Inputs[0].Data) {
		t.Errorf("the output of %d bytes differs from the input", size)
	}
	return resp.Err
}

func await(t *testing.T, instance *backends.Instance, want backends.State) {
	t.Helper()
	eventually(t, fmt.Sprint("the state is ", want), func() bool {
		state, _ := instance.Health.Get()
		return state == want
	})
}

func TestTensorsOfAnySizeComeBack(t *testing.T) {
	instance, _ := start(t, 0)
	for _, size := range []int{0, 1, slab.Threshold - 1, slab.Threshold, 100_001, 100_002, 200_000, 5} {
		if err := run(t, instance, "x", size); err != nil {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestARequestThatCannotBeServedFailsAlone(t *testing.T) {
	instance, _ := start(t, 0)
	for _, size := range []int{2 << 20, 700_000} { // no room for the input; none for the output
		if err := run(t, instance, "x", size); !errors.Is(err, protocol.Unavailable) && !errors.Is(err, slab.ErrExhausted) {
			t.Errorf("%d bytes gave %v", size, err)
		}
	}
	if err := run(t, instance, "short", 8); err == nil || !strings.Contains(err.Error(), "expected 8 bytes") {
		t.Errorf("a short output gave %v", err)
	}
	if err := run(t, instance, "x", 100_000); err != nil {
		t.Error(err)
	}
}

func TestABrokenWorkerFailsItsCallWithTheCauseAndComesBack(t *testing.T) {
	for name, c := range map[string]struct {
		hangLimit time.Duration
		cause     string
	}{
		"crash":  {0, "worker w died: exit status 3; its last output was:\nlast words"},
		"babble": {0, "worker w sent a malformed worker message"},
		"hang":   {time.Second, "worker w made no progress for 1s"},
		"freeze": {time.Second, "worker w made no progress for 1s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			instance, _ := start(t, c.hangLimit)
			if err := run(t, instance, name, 100_000); err == nil || !strings.HasPrefix(err.Error(), c.cause) {
				t.Fatalf("got %v", err)
			}
			await(t, instance, backends.Up)
			if err := run(t, instance, "x", 100_000); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAWorkerThatCannotRestartSaysSoAndKeepsTrying(t *testing.T) {
	instance, obstacle := start(t, 0)
	if err := os.WriteFile(obstacle, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	_ = run(t, instance, "crash", 1)
	await(t, instance, backends.Failed)
	if err := instance.Health.Ready(); err == nil || err.Error() != "obstructed" {
		t.Errorf("the cause is %v", err)
	}
	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	await(t, instance, backends.Up)
}

func TestALoadCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, _, err := Start(ctx, Options{Env: backends.Env{Pool: newPool(t)}, Command: Command{Path: "sleep", Args: []string{"3600"}}})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
