package python

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/protocol/slab"
)

// newSpec writes files into a model's version folder. They can be imported from there.
func newSpec(t testing.TB, file, settings string, files map[string]string) *backends.Spec {
	pool, err := slab.NewPool(1 << 30)
	if err != nil {
		t.Fatal(err)
	}
	spec := &backends.Spec{Env: backends.Env{Pool: pool, Log: slog.New(slog.DiscardHandler)}, Config: &pb.ModelConfig{}, Dir: t.TempDir(), Version: 1}
	if err := prototext.Unmarshal(fmt.Appendf(nil, `name: "m" default_model_filename: %q %s
		input { name: "x" data_type: TYPE_UINT8 dims: -1 } output { name: "y" data_type: TYPE_UINT8 dims: -1 }`, file, settings), spec.Config); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(spec.VersionDir(), 0o777); err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(spec.VersionDir(), name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PYTHONPATH", spec.VersionDir())
	return spec
}

func mustLoad(t testing.TB, loader backends.Loader, spec *backends.Spec) []*backends.Instance {
	m, err := loader(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m.Instances
}

// loadFunction loads a model whose output is the result of a function of x, with the given body.
func loadFunction(t testing.TB, body string) (*backends.Instance, *backends.Spec) {
	spec := newSpec(t, "model.py", "", map[string]string{"model.py": `
import os, time, triton_python_backend_utils as pb
def f(x):
    ` + body + `
class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("y", f(pb.get_input_tensor_by_name(r, "x").as_numpy()))]) for r in requests]`})
	return mustLoad(t, Load, spec)[0], spec
}

type inbox chan *protocol.Response

func (i inbox) Respond(resp *protocol.Response) { i <- resp }

// lot returns a batch of one call for each input.
func lot(t testing.TB, to inbox, inputs ...slab.Buffer) (batches []*backends.Batch) {
	for _, data := range inputs {
		x := protocol.Tensor{Name: "x", Type: protocol.Uint8, Shape: protocol.Shape{int64(len(data.Data))}, Buffer: data}
		call := &backends.Call{Ctx: t.Context(), Request: &protocol.Request{Inputs: []protocol.Tensor{x}}, Sink: to}
		batches = append(batches, &backends.Batch{Calls: []*backends.Call{call}})
	}
	return batches
}

func small(values ...byte) slab.Buffer { return slab.Buffer{Data: values} }

func TestAFinishedResponseDoesNotWaitForASlowBatch(t *testing.T) {
	instance, spec := loadFunction(t, `while x[0] and not os.path.exists(f"{pb.get_model_dir()}/{x[0]}"): time.sleep(0.001)
    return x`)
	responses := make(inbox, 4)
	go instance.Execute(lot(t, responses, small(0), small(1), small(0), small(2)))
	for i, gate := range []string{"1", "", "2", ""} {
		select {
		case <-responses:
		case <-time.After(time.Minute):
			t.Fatalf("response %d was held back", i)
		}
		_ = os.WriteFile(filepath.Join(spec.VersionDir(), gate), nil, 0o666) // fails where there is no gate
	}
}

func TestOnlyAnUnchangedInputComesBackByReference(t *testing.T) {
	instance, spec := loadFunction(t, `if x[0]: x[-1] = 9
    return x[1:]`)
	for _, first := range []byte{0, 1, 0, 1} {
		want := append([]byte{first}, make([]byte, 100_000)...)
		input, err := spec.Pool.Copy(want)
		if err != nil {
			t.Fatal(err)
		}
		responses := make(inbox, 1)
		instance.Execute(lot(t, responses, input))
		resp := <-responses
		if !bytes.Equal(input.Data, want) {
			t.Error("the model wrote to the server's tensor")
		}
		want[len(want)-1] = 9 * first
		if y := resp.Outputs[0]; !bytes.Equal(y.Data, want[1:]) || (y.Slab == input.Slab) != (first == 0) {
			t.Errorf("with first byte %d, the output ends in %d and lies at %p, beside the input at %p", first, y.Data[len(y.Data)-1], y.Slab, input.Slab)
		}
		input.Release()
		if resp.Release(); spec.Pool.InUse() != 0 {
			t.Errorf("%d bytes are still on loan", spec.Pool.InUse())
		}
	}
}

func TestALotMayBeLargerThanOneRead(t *testing.T) {
	instance, _ := loadFunction(t, "return x[::-1]")
	var inputs []slab.Buffer
	for size := 0; size < slab.Threshold; size += 509 {
		inputs = append(inputs, small(append(make([]byte, size), 1)...))
	}
	responses := make(inbox, len(inputs))
	instance.Execute(lot(t, responses, inputs...))
	for _, input := range inputs {
		if y := (<-responses).Outputs[0].Data; len(y) != len(input.Data) || y[0] != 1 {
			t.Fatalf("%d bytes came back as %d, starting with %d", len(input.Data), len(y), y[0])
		}
	}
}

// standIn has the calls of Rebellions' SDK that the backend uses. A run ends only once a second has begun.
const standIn = `
import asyncio, os
print("a banner")
def device_count(): return int(os.environ["NPUS"])
class AsyncRuntime:
    def __init__(self, path, device, tensor_type, parallel):
        assert (open(path).read(), tensor_type, parallel) == ("compiled", "np", 2)
        self.device, self.runs, self.both = device, 0, asyncio.Event()
    async def async_run(self, x):
        self.runs += 1
        if self.runs == 2: self.both.set()
        await asyncio.wait_for(self.both.wait(), 60)
        return x + self.device
`

func rblnSpec(t *testing.T, npus, settings string) *backends.Spec {
	t.Setenv("NPUS", npus)
	return newSpec(t, "model.rbln", settings, map[string]string{"model.rbln": "compiled", "rebel.py": standIn})
}

func TestRBLNKeepsTwoRunsInFlightOnEachNPU(t *testing.T) {
	var devices []string
	responses := make(inbox)
	for _, instance := range mustLoad(t, LoadRBLN, rblnSpec(t, "2", "")) {
		devices = append(devices, instance.Device)
		go instance.Execute(lot(t, responses, small(10)))
	}
	var got []byte
	for range devices {
		resp := <-responses
		if resp.Err != nil {
			t.Fatal(resp.Err)
		}
		got = append(got, resp.Outputs[0].Data...)
	}
	if slices.Sort(got); !bytes.Equal(got, []byte{10, 10, 11, 11}) || !slices.Equal(devices, []string{"npu0", "npu1", "npu0", "npu1"}) {
		t.Errorf("got %v from %v", got, devices)
	}
}

func TestRBLNRefusesAnNPUThatIsAbsent(t *testing.T) {
	for _, c := range []struct{ npus, settings, want string }{
		{"0", "", "sees no NPU"},
		{"broken", "", "needs Rebellions' SDK"},
		{"1", "instance_group [{}, {}]", "on NPU 1, but the RBLN SDK sees 1"},
		{"1", "instance_group { kind: KIND_CPU }", "runs only on NPUs"},
	} {
		if _, err := LoadRBLN(t.Context(), rblnSpec(t, c.npus, c.settings)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

// BenchmarkWorker times one call's way to Python and back.
func BenchmarkWorker(b *testing.B) {
	for _, c := range []struct {
		name, body string
		size, lot  int
	}{
		{"small", "return x", 64, 1},
		{"small-in-lots", "return x", 64, 32},
		{"large", "return x", 7_680_000, 1},
		{"large-computed", "return x + 1", 7_680_000, 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			instance, spec := loadFunction(b, c.body)
			input, err := spec.Pool.Get(c.size)
			if err != nil {
				b.Fatal(err)
			}
			responses := make(inbox, c.lot)
			batches := lot(b, responses, slices.Repeat([]slab.Buffer{input}, c.lot)...)
			for b.Loop() {
				if len(responses) == 0 {
					instance.Execute(batches)
				}
				(<-responses).Release()
			}
		})
	}
}
