package python

import (
	"slices"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/neso/neso/backends/device"
)

func TestAnInstanceIsToldItsDeviceAndStartsOnItsCores(t *testing.T) {
	spec := newSpec(t, "model.py", "instance_group [{ kind: KIND_GPU gpus: 1 }, { kind: KIND_CPU }]", map[string]string{"model.py": `
import os, numpy, triton_python_backend_utils as pb
class TritonPythonModel:
    def initialize(self, args):
        self.facts = [args["model_instance_" + key] for key in ("name", "kind", "device_id")]
        if "CPU" in self.facts:
            self.facts.append(f"on {len(os.sched_getaffinity(0))} core")
    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("y", numpy.frombuffer(" ".join(self.facts).encode(), "u1"))])]`})
	var mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &mask); err != nil {
		t.Fatal(err)
	}
	core := []int{0}
	for !mask.IsSet(core[0]) {
		core[0]++
	}
	spec.Devices = device.Options{CoreRanges: [][]int{core}, Machine: &device.Machine{
		Root: fstest.MapFS{}, Mask: core, Cpuset: core,
		GPUs: func() ([]device.GPU, error) { return make([]device.GPU, 2), nil },
	}}
	var got []string
	for _, instance := range mustLoad(t, Load, spec) {
		responses := make(inbox, 1)
		instance.Execute(lot(t, responses, small(0)))
		got = append(got, string((<-responses).Outputs[0].Data))
	}
	if want := []string{"m_0_0 GPU 1", "m_1_0 CPU 0 on 1 core"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
