package sizing

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/perf/sheet"
	"github.com/neso/neso/tests/harness"
)

var talker = map[string]string{
	"talker/config.pbtxt": `backend: "python" model_transaction_policy { decoupled: true }
input [{ name: "text_input" data_type: TYPE_STRING dims: [1] }, { name: "max_tokens" data_type: TYPE_INT32 dims: [1] },
       { name: "return_num_input_tokens" data_type: TYPE_BOOL dims: [1] }]
output [{ name: "text_output" data_type: TYPE_STRING dims: [1] }, { name: "num_input_tokens" data_type: TYPE_INT32 dims: [1] }]`,
	"talker/1/model.py": `import os, time
import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def initialize(self, args):
        print("given", os.environ["HF_TOKEN"], os.environ["VLLM_CPU_OMP_THREADS_BIND"], flush=True)

    def execute(self, requests):
        for request in requests:
            text, tokens = (pb.get_input_tensor_by_name(request, n).as_numpy()[0] for n in ("text_input", "max_tokens"))
            sender = request.get_response_sender()
            for _ in range(tokens):
                time.sleep(0.005)
                sender.send(pb.InferenceResponse([
                    pb.Tensor("text_output", np.array([" a"], dtype=object)),
                    pb.Tensor("num_input_tokens", np.array([2 + len(text.split())], dtype=np.int32))]))
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
`,
}

func text(t *testing.T, elements ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elements...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSweepStartsMeasuresAndStopsAGenerateStreamModel(t *testing.T) {
	t.Parallel()
	neso, dir := harness.Program(t, "neso"), t.TempDir()
	ports, err := launch.FreePorts(3)
	if err != nil {
		t.Fatal(err)
	}
	server := fmt.Sprintf("'%s' serve --model-repository '%s' --http-port {port} --grpc-port %d --metrics-port %d", neso, harness.Files(t, talker), ports[1], ports[2])
	command := append(strings.Fields("sweep --model talker --concurrencies 1,2 --input-lengths 20 --output-lengths 1,6 --cpus_bind auto --hf_token hf_private"),
		"--client-args", "--backend generate_stream --num-prompts 4 --trust-remote-code", "--port", fmt.Sprint(ports[0]), "--server-command", server, "--log-dir", dir)
	harness.Run(t, append([]string{neso}, command...)...)

	table, err := sheet.Parse([]byte(text(t, dir, "results.csv")), "Concurrency")
	if err != nil || len(table.Rows) != 4 {
		t.Fatalf("%v\n%s", err, text(t, dir, "results.csv"))
	}
	for _, row := range table.Rows {
		v, err := row.Numbers("Mean Input Tokens", "Mean Output Tokens", "Output Sequence Length", "E2E Latency", "RAM Utilization")
		if err != nil || v[0] != 20 || v[1] != v[2] || v[3] < 5*v[2] {
			t.Errorf("line %d: %v, %v", row.Line, v, err)
		}
	}
	if log := text(t, dir, "vllm-server.out"); !strings.Contains(log, "given [redacted] ") || strings.Contains(log, "DATA RACE") {
		t.Errorf("the server's log is\n%s", log)
	}
	if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", ports[0])); err == nil {
		conn.Close()
		t.Error("the server is still running")
	}
	if out := harness.Run(t, append([]string{neso}, command...)...); !strings.Contains(out, "0 of 4 combinations") || strings.Contains(out, "Starting") {
		t.Errorf("a finished sweep, run again:\n%s", out)
	}
	if out := harness.Run(t, neso, "plan", "fit", filepath.Join(dir, "results.csv")); !strings.Contains(out, `"avgNumTokens": 6`) {
		t.Errorf("the fit is\n%s", out)
	}
}
