package add

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/neso/neso/yolo/shapes"
)

// expect runs Run, and checks its error and how many entries the repository then has.
func expect(t *testing.T, o Options, cause string, entries int) {
	t.Helper()
	o.Out = io.Discard
	if err := Run(t.Context(), o); (err == nil) != (cause == "") || !strings.Contains(fmt.Sprint(err), cause) {
		t.Errorf("got %v, want %q", err, cause)
	}
	if got, _ := os.ReadDir(o.Repository); len(got) != entries {
		t.Errorf("the repository holds %v, want %d entries", got, entries)
	}
}

func put(t *testing.T, path, text string) string {
	t.Helper()
	if err := writeFile(path, strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestADownloadMustMatchItsChecksum(t *testing.T) {
	publisher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(shapes.Model) }))
	defer publisher.Close()
	size := int64(len(shapes.Model))
	releases["bad"] = release{url: publisher.URL, size: size, sha256: "00"}
	releases["good"] = release{url: publisher.URL, size: size, sha256: fmt.Sprintf("%x", sha256.Sum256(shapes.Model))}
	expect(t, Options{Source: "bad", Repository: t.TempDir()}, "checksum", 0)
	expect(t, Options{Source: "good", Repository: t.TempDir()}, "", 5)
}

func TestACheckpointNeedsUltralytics(t *testing.T) {
	checkpoint := put(t, filepath.Join(t.TempDir(), "best.pt"), "")
	t.Setenv("PATH", "")
	expect(t, Options{Source: checkpoint, Repository: t.TempDir()}, "yolo export model=", 0)
}

func TestACheckpointIsExported(t *testing.T) {
	bin, _ := filepath.Abs("../../.deps/ultralytics/bin")
	if _, err := os.Stat(bin); err != nil || testing.Short() || os.Getenv("NESO_TESTDATA") == "" {
		t.Skip("this needs `make ultralytics` and NESO_TESTDATA, and is not short")
	}
	t.Setenv("PATH", bin)
	t.Setenv("YOLO_OFFLINE", "1")
	t.Setenv("YOLO_AUTOINSTALL", "false")
	expect(t, Options{Source: os.Getenv("NESO_TESTDATA") + "/yolo11n/yolo11n.pt", Repository: t.TempDir()}, "", 5)
}

func TestNothingIsOverwrittenOrHalfWritten(t *testing.T) {
	dir := t.TempDir()
	mine := put(t, dir+"/yolov11_image/notes", "mine")
	expect(t, Options{Source: "shapes", Repository: dir}, "already exists", 1)
	expect(t, Options{Source: "shapes", Repository: dir, Force: true, Name: strings.Repeat("n", 244)}, "too long", 1) // only its third model's name is
	if _, err := os.Stat(mine); err != nil {
		t.Error(err)
	}
	expect(t, Options{Source: "shapes", Repository: dir, Force: true}, "", 5)
}

func TestWrap(t *testing.T) {
	dir := t.TempDir()
	put(t, dir+"/bare/3/model.onnx", string(shapes.Model))
	put(t, dir+"/resnet/config.pbtxt", `backend: "tensorrt" max_batch_size: 8
		input { name: "x" data_type: TYPE_FP32 dims: [3, 224, 224] } output { name: "y" data_type: TYPE_FP32 dims: [1000] }`)
	expect(t, Options{Wrap: "resnet", Repository: dir}, "not a detector: its output is FP32 of shape [1 1000]", 2)
	expect(t, Options{Wrap: "absent", Repository: dir}, "no such file", 2)
	expect(t, Options{Wrap: "bare", Repository: dir}, "", 6)
	if text, err := os.ReadFile(dir + "/bare_postprocess/config.pbtxt"); !strings.Contains(string(text), "green") {
		t.Errorf("the labels are not in %s, %v", text, err)
	}
}
