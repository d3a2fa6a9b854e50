package onnxruntime

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol/pb"
)

func TestTablePositionsAreThoseOfTheHeader(t *testing.T) {
	include := filepath.Join(os.Getenv("CONDA_PREFIX"), "include/onnxruntime/core/session")
	shim, err := os.ReadFile("api.c")
	if err != nil {
		t.Fatal(err)
	}
	source := "#include <stddef.h>\n#include <onnxruntime_c_api.h>\n"
	entries := regexp.MustCompile(`(?m)^  ([A-Z][a-z]\w+) = (\d+),$`).FindAllSubmatch(shim, -1)
	for _, entry := range entries {
		source += fmt.Sprintf("_Static_assert(offsetof(OrtApi, %s) == %s * sizeof(void *), \"%[1]s\");\n", entry[1], entry[2])
	}
	cc := exec.Command("cc", "-fsyntax-only", "-I", include, "-x", "c", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil || len(entries) < 30 {
		t.Errorf("%d entries: %v\n%s", len(entries), err, out)
	}
}

func TestProviders(t *testing.T) {
	gpu, cpu := device.Placement{Kind: pb.ModelInstanceGroup_KIND_GPU, ID: 1}, device.Placement{Kind: pb.ModelInstanceGroup_KIND_CPU}
	accelerator := func(name, key, value string) string {
		return fmt.Sprintf(`optimization {execution_accelerators {gpu_execution_accelerator {name: %q parameters {key: %q value: %q}}}}`, name, key, value)
	}
	for _, c := range []struct {
		on           device.Placement
		config, want string
	}{
		{gpu, `parameters {key: "cudnn_conv_algo_search" value {string_value: "1"}}`, "[{cuda map[cudnn_conv_algo_search:HEURISTIC device_id:1 use_tf32:0]}]"},
		{gpu, accelerator("cuda", "use_tf32", "1"), "[{cuda map[device_id:1 use_tf32:1]}]"},
		{gpu, accelerator("tensorrt", "precision_mode", "FP16"), "[{tensorrt map[device_id:1 trt_fp16_enable:1]} {cuda "},
		{gpu, accelerator("tensorrt", "max_workspace_size_bytes", "9"), "trt_max_workspace_size:9"},
		{gpu, accelerator("tensorrt", "precision_mode", "FP4"), "got 'FP4'"},
		{gpu, accelerator("cuda", "user_compute_stream", "1"), "'user_compute_stream' stands for an address"},
		{gpu, accelerator("rocm", "a", "b"), "unknown gpu_execution_accelerator 'rocm'"},
		{cpu, accelerator("tensorrt", "precision_mode", "FP16"), "[] <nil>"},
		{cpu, `optimization {execution_accelerators {cpu_execution_accelerator {name: "openvino"}}}`, "[{openvino map[device_type:CPU]}]"},
	} {
		config := &pb.ModelConfig{}
		if err := prototext.Unmarshal([]byte(c.config), config); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(providers(config, c.on)); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.config, got, c.want)
		}
	}
}
