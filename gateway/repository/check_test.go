package repository

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/ensemble"
	"github.com/neso/neso/tests/harness"
)

func TestCheckReportsEveryMistakeWithItsLine(t *testing.T) {
	onnx, err := os.ReadFile(harness.Path(t, "yolo/shapes/shapes.onnx"))
	if err != nil {
		t.Fatal(err)
	}
	files := stored("fine")
	for name, text := range map[string]string{
		"bare/1/model.onnx":   string(onnx),
		"cut/1/model.onnx":    string(onnx[:len(onnx)/2]),
		"empty/config.pbtxt":  plain,
		"graph/config.pbtxt":  strings.ReplaceAll(chain("fnie", "fine"), "step", "\nstep"),
		"loop/config.pbtxt":   chain("loop"),
		"plan/1/model.plan":   "",
		"syntax/config.pbtxt": "name: \"syntax\"\nmax_batch_size 8",
		"typos/1/model.onnx":  string(onnx),
		"typos/config.pbtxt": `name: "typo"
max_bach_size: 0
input { name: "image" data_type: FP32 dims: [1, 3, 64, 64] }
output { name: "output0" data_type: TYPE_FP16 label_filename: "labels.txt" }`,
	} {
		files[name] = text
	}
	root := harness.Files(t, files)
	o := Options{Roots: []string{root}, Env: backends.Env{AutoComplete: true, Log: slog.Default()}, Backends: map[string]backends.Loader{}}
	for _, name := range []string{"text", "onnxruntime", "ensemble"} {
		o.Backends[name] = ensemble.Load // never called
	}
	count, problems, err := Check(t.Context(), o)
	if count != 9 || err != nil {
		t.Fatalf("%d models, %v", count, err)
	}
	want := [][2]string{
		{"cut: ", "export or copy it again"},
		{"empty: ", "no version folder"},
		{"graph/config.pbtxt:2: ", "did you mean 'fine'?"},
		{"loop/config.pbtxt:1: ", "cycle"},
		{"plan: ", "onnxruntime"},
		{"syntax/config.pbtxt:2: ", "missing field separator"},
		{"typos/config.pbtxt:1: ", "must equal the model's folder"},
		{"typos/config.pbtxt:2: ", "did you mean 'max_batch_size'?"},
		{"typos/config.pbtxt:3: ", "did you mean 'images'?"},
		{"typos/config.pbtxt:3: ", "did you mean 'TYPE_FP32'?"},
		{"typos/config.pbtxt:4: ", "write TYPE_FP32"},
		{"typos/config.pbtxt:4: ", "no file 'labels.txt'"},
	}
	if len(problems) != len(want) {
		t.Fatalf("got %d problems, want %d: %q", len(problems), len(want), problems)
	}
	for i, p := range problems {
		if got := strings.TrimPrefix(p.Error(), root+"/"); !strings.HasPrefix(got, want[i][0]) || !strings.Contains(got, want[i][1]) {
			t.Errorf("got %q, want %q", got, want[i])
		}
	}
}
