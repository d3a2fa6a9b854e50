package openvino

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/backends/worker"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

func TestTheNPUGetsFixedShapes(t *testing.T) {
	for _, c := range [][3]string{
		{"CPU", "max_batch_size: 4 input {name: 'x' dims: -1}", "[] 0 <nil>"},
		{"NPU", "max_batch_size: 4 input {name: 'x' dims: 3}", "[[1,3]] 1 <nil>"},
		{"AUTO:npu,CPU", "input {name: 'x' dims: [2, 3]}", "[[2,3]] 0 <nil>"},
		{"NPU", "max_batch_size: 4 input {name: 'x' dims: -1}", "input 'x' has shape [1,-1]"},
	} {
		config := &pb.ModelConfig{}
		if err := prototext.Unmarshal(fmt.Appendf(nil, "%s parameters {key: 'TARGET_DEVICE' value {string_value: %q}}", c[1], c[0]), config); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(configuredShapes(config, []modelfile.Port{{Name: "x", Shape: protocol.Shape{-1, -1}}})); !strings.Contains(got, c[2]) {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestEveryDeviceOfATargetMustBePresent(t *testing.T) {
	for name, want := range map[target]bool{
		"GPU": true, "GPU.1": true, "GPU.2": false, "NPU": false, "AUTO": true, "AUTO:-NPU": true, "AUTO:NPU,CPU": false, "BATCH:GPU(4)": true,
	} {
		if err := name.check([]string{"CPU", "GPU.0", "GPU.1"}); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

type threeRows struct{}

func (threeRows) Run(inputs []protocol.Tensor, _ []string, _ worker.Alloc) ([]protocol.Tensor, error) {
	if inputs[0].Shape[0] != 3 || len(inputs[0].Data) != 6 {
		return nil, fmt.Errorf("got shape %v", inputs[0].Shape)
	}
	return inputs, nil
}

func TestAFixedBatchTakesAnyNumberOfRows(t *testing.T) {
	for rows := range int64(8) {
		in := protocol.Tensor{Name: "x", Type: protocol.ParseDataType("UINT8"), Shape: protocol.Shape{rows, 2}}
		in.Data = []byte("abcdefghijklmnop")[:2*rows]
		out, err := fixedBatch{threeRows{}, 3}.Run([]protocol.Tensor{in}, nil, func(size int) ([]byte, error) { return make([]byte, size), nil })
		if err != nil || !slices.Equal(out[0].Shape, in.Shape) || string(out[0].Data) != string(in.Data) {
			t.Errorf("%d rows: got %v, %v", rows, out, err)
		}
	}
}
