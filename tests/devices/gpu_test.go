package devices

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/neso/neso/tests/harness"
)

const ports = `input {name: "INPUT0" data_type: TYPE_FP32 dims: 1} output {name: "OUTPUT0" data_type: TYPE_FP32 dims: 1}`

func TestAMachineWithTwoGPUs(t *testing.T) {
	harness.FakeCUDA(t, 2)
	s := harness.Serve(t, harness.Files(t, map[string]string{
		"echo/config.pbtxt": `backend: "identity" ` + ports, "echo/1/.keep": "",
		"third/config.pbtxt": `backend: "python" instance_group {gpus: 2} ` + ports, "third/1/model.py": "class TritonPythonModel:\n  def execute(self, requests): pass",
	}), "--exit-on-error=false", "--disable-auto-complete-config")
	get := func(path string) string {
		resp, err := http.Get("http://" + s.Metrics + path)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return string(text)
	}
	pages := get("/metrics") + get("/status.json")
	for _, want := range []string{
		`nv_gpu_utilization{gpu_uuid="GPU-0"} 0.25`,
		`nv_gpu_memory_total_bytes{gpu_uuid="GPU-1"} 85899345920`,
		`nv_gpu_memory_used_bytes{gpu_uuid="GPU-1"} 21474836480`,
		`nv_gpu_power_usage{gpu_uuid="GPU-1"} 70.5`,
		`nv_gpu_power_limit{gpu_uuid="GPU-1"} 700`,
		`nv_energy_consumption{gpu_uuid="GPU-1"} 2`,
		`neso_instance_up{device="cpu",instance_name="echo_0",model="echo",version="1"} 1`,
		`"gpu1 Stand-in"`,
		"asks for GPU 2, but the visible GPUs are numbered 0 to 1",
	} {
		if !strings.Contains(pages, want) {
			t.Fatalf("no %s in\n%s", want, pages)
		}
	}
	if strings.Contains(pages, `nv_gpu_utilization{gpu_uuid="GPU-1"}`) {
		t.Error("a reading that the card cannot give was reported")
	}
}
