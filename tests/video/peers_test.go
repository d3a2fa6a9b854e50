package video_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/tests/harness"
)

func peer(t *testing.T, variable string) string {
	t.Helper()
	if os.Getenv(variable) == "" {
		t.Skip(variable + " is not set")
	}
	return os.Getenv(variable)
}

func background(t *testing.T, command ...string) *os.Process {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd.Process
}

func TestAnRTSPStreamStallsAndReturns(t *testing.T) {
	program := peer(t, "NESO_MEDIAMTX")
	t.Parallel()
	ports, err := launch.FreePorts(1)
	if err != nil {
		t.Fatal(err)
	}
	dir := harness.Files(t, map[string]string{"mtx.yml": fmt.Sprintf(
		`{rtspAddress: "127.0.0.1:%d", rtspTransports: [tcp], rtmp: no, hls: no, webrtc: no, srt: no, paths: {all_others: {}}}`, ports[0])})
	relay := background(t, program, filepath.Join(dir, "mtx.yml"))
	s, address := newStudio(t), fmt.Sprintf("rtsp://127.0.0.1:%d/cam", ports[0])
	clip := s.convert(t, "loop.mp4", "-i IN -bf 0")
	publish := func() *os.Process {
		return background(t, "ffmpeg", "-re", "-stream_loop", "-1", "-i", clip, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", address)
	}
	camera := publish()
	for deadline := time.Now().Add(time.Minute); exec.Command("ffprobe", "-rtsp_transport", "tcp", address).Run() != nil && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	client := start(t, s.command(t, "parallel", address+"?token=secret", dir+"/out.mp4"))
	client.take(t, 10)
	_ = camera.Signal(syscall.SIGSTOP)
	time.Sleep(12 * time.Second)
	publish()
	for last, next := 0.0, 0.0; next < last+5; { // until the first frame after the gap
		if last, next = next, client.take(t, 1)[0].Time; last > 40 {
			t.Fatal("the frames' times show no gap where the stream stalled")
		}
	}
	_ = relay.Signal(syscall.SIGSTOP)
	client.interrupt(t, dir+"/out.mp4")
	if report := client.report.String(); !strings.Contains(report, "reconnecting") || strings.Contains(report, "secret") {
		t.Error(report)
	}
}

// misstated is the config of a Python detector whose real output has another rank, and which gives only its first.
const misstated = `backend: "python" max_batch_size: 1
input { name: "INPUT__0" data_type: TYPE_%s dims: %s }
output { name: "OUTPUT__0" data_type: TYPE_FP32 dims: [1, 84, 8400] }
output { name: "OUTPUT__1" data_type: TYPE_FP32 dims: [1, 144, 80, 80] }
`

const pythonModel = `import numpy as np
import triton_python_backend_utils as pb_utils
%s

class TritonPythonModel:
    def execute(self, requests):
        images = (pb_utils.get_input_tensor_by_name(r, "INPUT__0").as_numpy() for r in requests)
        return [pb_utils.InferenceResponse([pb_utils.Tensor("OUTPUT__0", detect(image))]) for image in images]
`

func pythonRepository(t *testing.T, dataType, dims, code string) string {
	t.Helper()
	return harness.Files(t, map[string]string{
		"yolov11/config.pbtxt": fmt.Sprintf(misstated, dataType, dims), "yolov11/1/model.py": fmt.Sprintf(pythonModel, code),
		".data.yaml": "names: [a, b, c]",
	})
}

func TestAPythonModelWithAMisstatedOutputWorksPlainAndWrapped(t *testing.T) {
	t.Parallel()
	for dataType, c := range map[string]struct{ dims, red string }{
		"FP16":  {"[3, 160, 160]", "image[0, 0] > 0.7"},
		"UINT8": {"[160, 160, 3]", "image[0, :, :, 0] > 180"},
	} {
		repository := pythonRepository(t, dataType, c.dims, `
def detect(image):
    y, x = np.nonzero(`+c.red+`)
    out = np.zeros((1, 7, 525), np.float32)
    out[0, :, 0] = x.mean() + 0.5, y.mean() + 0.5, np.ptp(x) + 1, np.ptp(y) + 1, 0, 0.9, 0
    return out`)
		for _, label := range []string{"1", "b"} {
			if label == "b" {
				harness.Run(t, harness.Program(t, "neso"), "add", "--wrap", "yolov11", "--labels", repository+"/.data.yaml", "--model-repository", repository)
			}
			s := studio{Server: harness.Serve(t, repository)}
			if boxes := s.detect(t, "dummy", "160x96", "--frames", "1")[0].Boxes; len(boxes) != 1 || boxes[0].XYXY != [4]float32{70, 6, 90, 26} || boxes[0].Label != label {
				t.Errorf("%s: got %+v, want the red square as %s", dataType, boxes, label)
			}
		}
	}
}

func TestTritonWithAModelPyMatchesUltralytics(t *testing.T) {
	program := peer(t, "NESO_TRITON")
	repository := pythonRepository(t, "FP32", "[3, -1, -1]", fmt.Sprintf(`import sys
sys.path.append(%q)
import onnxruntime
session = onnxruntime.InferenceSession(%q)

def detect(image):
    return session.run(None, {"images": image})[0]`, peer(t, "NESO_TRITON_PACKAGES"), harness.Data(t, "yolo11n/yolo11n-dynamic.onnx")))
	triton, err := launch.Start(t.Context(), program, "--model-repository", repository)
	if err != nil {
		t.Fatal(err)
	}
	defer triton.Stop() //nolint:errcheck // how Triton ends is not under test
	want := readRecords(t, harness.Data(t, "expected/car-detection.rect.jsonl"))
	if testing.Short() {
		want = want[:90]
	}
	path := filepath.Join(t.TempDir(), "boxes.jsonl")
	harness.Run(t, harness.Program(t, "yoloclient"), "-u", triton.GRPC, "parallel", harness.Data(t, "video/car-detection.mp4"), "", "--json", path, "--frames", fmt.Sprint(len(want)), "--shared-memory")
	share := agreement(readRecords(t, path), want)
	if t.Logf("agreement %.4f", share); !(share >= 0.99) {
		t.Error("agreement is below 0.99")
	}
}
