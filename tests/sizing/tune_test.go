package sizing

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/tests/harness"
)

const sleeperConfig = `# my notes
backend: "python" max_batch_size: 2
input [{ name: "x" data_type: TYPE_FP32 dims: [3] }]
output [{ name: "y" data_type: TYPE_FP32 dims: [3] }]
`

// sleeper takes 40 ms for a batch of any size. In a batch of more than four it mixes up the rows.
func sleeper(t *testing.T) string {
	return harness.Files(t, map[string]string{"m/config.pbtxt": sleeperConfig, "m/1/model.py": `import time
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        time.sleep(0.04)
        rows = [pb.get_input_tensor_by_name(r, "x").as_numpy() for r in requests]
        if len(rows) > 4:
            rows = rows[1:] + rows[:1]
        return [pb.InferenceResponse([pb.Tensor("y", row)]) for row in rows]
`})
}

func tune(t *testing.T, model, repository, flags string, more ...string) (string, error) {
	command := append([]string{harness.Program(t, "neso"), "tune", model, "--model-repository", repository, "--window", "50ms", "--rounds", "0"}, strings.Fields(flags)...)
	return harness.Try(t, append(command, more...)...)
}

func TestTuneDiscardsWrongOutputsAndWritesWhenAsked(t *testing.T) {
	t.Parallel()
	dir, page := sleeper(t), filepath.Join(t.TempDir(), "tune.html")
	out, err := tune(t, "m", dir, "--instances 1 --batch-sizes 4,16 --queue-delays 20ms --write --report", page)
	if err != nil || !strings.Contains(out, "discarded: outputs differ from the baseline's: element") {
		t.Fatalf("%v\n%s", err, out)
	}
	c, err := config.Read(filepath.Join(dir, "m", config.FileName))
	if err != nil || c.MaxBatchSize != 4 || c.GetDynamicBatching().GetMaxQueueDelayMicroseconds() != 20_000 || !strings.Contains(out, config.Format(c)) {
		t.Errorf("wrote %v, %v\n%s", c, err, out)
	}
	if old := text(t, dir, "m", "config.pbtxt.1.bak"); old != sleeperConfig {
		t.Errorf("the backup is %q", old)
	}
	if html := text(t, page); !strings.Contains(html, "Throughput against latency") || !strings.Contains(html, "outputs differ") {
		t.Errorf("the report is\n%s", html)
	}
}

func TestTuneWritesNothingIfTheLimitCannotBeMet(t *testing.T) {
	t.Parallel()
	dir := sleeper(t)
	out, err := tune(t, "m", dir, "--instances 1 --batch-sizes 1 --latency-limit 10 --write")
	if err == nil || !strings.Contains(out, "no setting meets the latency limit") {
		t.Errorf("%v\n%s", err, out)
	}
	if files, _ := os.ReadDir(filepath.Join(dir, "m", "1")); len(files) != 1 || text(t, dir, "m", config.FileName) != sleeperConfig {
		t.Errorf("the repository was changed: %v", files)
	}
}

func TestTuneTriesBothRuntimesOnAModelWithNoConfig(t *testing.T) {
	t.Parallel()
	dir := harness.Files(t, map[string]string{"m/1/model.onnx": text(t, harness.Path(t, "yolo", "shapes", "shapes.onnx"))})
	out, err := tune(t, "m", dir, "--instances 2 --threads 1 --batch-sizes 1 --shape images:3,64,64")
	if err != nil || strings.Contains(out, "discarded") || !strings.Contains(out, "openvino, instances 2") || !strings.Contains(out, "onnxruntime, instances 2") || !strings.Contains(out, `name: "images"`) {
		t.Errorf("%v\n%s", err, out)
	}
	if files, _ := os.ReadDir(filepath.Join(dir, "m")); len(files) != 1 {
		t.Errorf("the repository was changed: %v", files)
	}
}
