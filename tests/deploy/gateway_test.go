package deploy

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/tests/harness"
)

func TestRollingRestartBehindTheGateway(t *testing.T) {
	replicas := startReplicas(t, "serve", "--model-repository", echoRepository(t)) // with no exit delay to help
	front := gateway(t, []string{replicas[0].GRPC, replicas[1].GRPC}, "echo")
	roll(t, replicas, "http://"+front.HTTP, front.GRPC)
}

func TestTheGatewayProvesItselfToAServer(t *testing.T) {
	dir := harness.Files(t, map[string]string{"echo/api.key": "\ufeff# in use\r\nsesame\r\nother\r\n"})
	cert, key := filepath.Join(dir, "echo", "cert.pem"), filepath.Join(dir, "echo", "key.pem")
	harness.Run(t, "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=DNS:localhost", "-out", cert, "-keyout", key)
	back := harness.Serve(t, echoRepository(t), "--api-key-file", filepath.Join(dir, "echo", "api.key"),
		"--grpc-use-ssl-mutual=true", "--grpc-server-cert", cert, "--grpc-server-key", key, "--grpc-root-cert", cert)
	config := `backend: "remote"`
	for name, value := range map[string]string{
		"ADDRESSES": strings.Replace(back.GRPC, "127.0.0.1", "grpcs://localhost", 1),
		"CA_FILE":   "cert.pem", "CERT_FILE": "cert.pem", "KEY_FILE": "key.pem", "API_KEY_FILE": "api.key",
	} {
		config += fmt.Sprintf(` parameters { key: "REMOTE_%s" value { string_value: %q } }`, name, value)
	}
	write(t, filepath.Join(dir, "echo", "config.pbtxt"), config)
	if err := echo(t.Context(), harness.Serve(t, dir).Client(), 1); err != nil {
		t.Error(err)
	}
}

const pythonModel = `
import numpy as np, triton_python_backend_utils as pb

class TritonPythonModel:
    def initialize(self, args):
        self.name, self.sums = args["model_name"], {}

    def execute(self, requests):
        def reply(n):
            return pb.InferenceResponse([pb.Tensor("OUT", np.array(n, np.int32).reshape(1, -1))])

        responses = []
        for request in requests:
            value = pb.get_input_tensor_by_name(request, "IN").as_numpy()
            if self.name == "count":
                sender = request.get_response_sender()
                for i in range(value.item()):
                    sender.send(reply(i))
                sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
            else:
                key = request.correlation_id()
                self.sums[key] = self.sums.get(key, 0) + value
                responses.append(reply(self.sums[key]))
        return responses or None
`

func pythonRepository(t *testing.T) string {
	const tensors = `backend: "python" max_batch_size: 2 instance_group { kind: KIND_CPU }
		input { name: "IN" data_type: TYPE_INT32 dims: 1 } output { name: "OUT" data_type: TYPE_INT32 dims: 1 label_filename: "labels.txt" }`
	return harness.Files(t, map[string]string{
		"count/1/model.py": pythonModel, "count/labels.txt": "first\n", "count/config.pbtxt": tensors + "model_transaction_policy { decoupled: true }",
		"sum/1/model.py": pythonModel, "sum/labels.txt": "first\n", "sum/config.pbtxt": tensors + "sequence_batching { max_sequence_idle_microseconds: 60000000 oldest { max_candidate_sequences: 3 } }",
	})
}

func number(model string, n int32) *protocol.Request {
	return &protocol.Request{Model: model, Inputs: []protocol.Tensor{protocol.NewTensor("IN", protocol.Int32, protocol.Shape{1, 1}, []int32{n})}}
}

// checkPython checks streams, sequences and labels through a front door for pythonRepository.
func checkPython(t *testing.T, counter, summer *kserve.Client) {
	var counted []int32
	for resp, err := range counter.Responses(t.Context(), number("count", 4)) {
		if err != nil {
			t.Fatal(err)
		}
		counted = append(counted, protocol.View[int32](resp.Outputs[0].Data)...)
	}
	if fmt.Sprint(counted) != "[0 1 2 3]" {
		t.Errorf("counted %v", counted)
	}
	for step := int32(1); step <= 4; step++ {
		for id := int32(1); id <= 5; id++ { // more than one server can hold
			req := number("sum", id)
			req.Sequence = protocol.Sequence{ID: uint64(id), Start: step == 1, End: step == 4}
			want := protocol.BytesOf([]int32{id * step})
			if step == 4 {
				req.Outputs, want = []protocol.Output{{Name: "OUT", Classes: 1}}, fmt.Appendf(nil, "%d:0:first", id*step)
			}
			if resp, err := summer.Infer(t.Context(), req); err != nil || !bytes.HasSuffix(resp.Outputs[0].Data, want) {
				t.Fatalf("step %d of sequence %d: %+v, %v", step, id, resp, err)
			}
		}
	}
}

func TestTheGatewayInFrontOfNesoAndTriton(t *testing.T) {
	heavy(t, "test-deploy")
	models := pythonRepository(t)
	triton := must(launch.Start(t.Context(), "tritonserver", "--model-repository", models, "--http-address=127.0.0.1", "--grpc-address=127.0.0.1", "--metrics-address=127.0.0.1", "--exit-timeout-secs=5"))
	t.Cleanup(func() { _ = triton.Stop() })
	eventually(t, "Triton was ready", func() bool { ready, _ := dial(t, triton.GRPC).ServerReady(t.Context()); return ready })
	checkPython(t, gateway(t, []string{triton.GRPC}, "count").Client(), gateway(t, []string{triton.GRPC, harness.Serve(t, models).GRPC}, "sum").Client())
}

func TestStreamsAndSequencesThroughTheGateway(t *testing.T) {
	replicas := startReplicas(t, "serve", "--model-repository", pythonRepository(t))
	client := gateway(t, []string{replicas[0].GRPC, replicas[1].GRPC}, "count", "sum").Client()
	checkPython(t, client, client)
}
