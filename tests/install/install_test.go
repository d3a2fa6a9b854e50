package install

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/tests/harness"
)

var archive = flag.String("archive", "", "the `file` that `make dist` wrote")

const module = "github.com/neso/neso"

func TestVersionAndCompletion(t *testing.T) {
	neso := harness.Program(t, "neso")
	for _, c := range []struct {
		command []string
		want    string
	}{
		{[]string{neso, "--version"}, `^neso version \S+\n$`},
		{[]string{harness.Program(t, "tritonserver"), "--version"}, ` version \S+\n$`},
		{[]string{neso, "completion", "bash"}, `complete .* neso`},
		{[]string{neso, "__complete", "se"}, `^serve\t`},
		{[]string{neso, "__complete", "serve", "--model-rep"}, `^--model-repository\t`},
		{[]string{neso, "__complete", "serve", "--model-repository", ""}, `ShellCompDirectiveFilterDirs`},
	} {
		if out := harness.Run(t, c.command...); !regexp.MustCompile(c.want).MatchString(out) {
			t.Errorf("%q printed %.200q, want %s", c.command[1:], out, c.want)
		}
	}
}

func TestACopyNamedTritonserverStartsWorkers(t *testing.T) {
	copied := filepath.Join(t.TempDir(), "tritonserver")
	harness.Run(t, "cp", "--dereference", harness.Program(t, "tritonserver"), copied)
	server, err := launch.Start(t.Context(), copied, "--model-repository", harness.Add(t, "shapes"))
	if err == nil {
		err = server.Stop()
	}
	if err != nil {
		t.Error(err)
	}
}

// serve starts command, whose last word is neso, over the shapes detector on the given backend.
func serve(t *testing.T, backend string, command ...string) (*launch.Server, error) {
	models := t.TempDir()
	harness.Run(t, slices.Concat(command, []string{"add", "shapes", "--backend", backend, "--model-repository", models})...)
	server, err := launch.Start(t.Context(), slices.Concat(command, []string{"serve", "--model-repository", models})...)
	if err == nil {
		t.Cleanup(func() {
			if err := server.Stop(); err != nil {
				t.Error(err)
			}
		})
	}
	return server, err
}

func TestTheArchiveAnnotatesAVideoOnItsOwn(t *testing.T) {
	if *archive == "" {
		t.Skip("`make test-dist` runs this")
	}
	dir := filepath.Join(t.TempDir(), "some where")
	clip, out, boxes := filepath.Join(dir, "in.mp4"), filepath.Join(dir, "out.mp4"), filepath.Join(dir, "boxes.jsonl")
	harness.Run(t, "mkdir", dir)
	harness.Run(t, "tar", "-xf", *archive, "-C", dir, "--strip-components=1")
	harness.Run(t, "go", "run", module+"/yolo/shapes/clip", clip)
	bare := func(program string, args ...string) []string {
		return append([]string{"env", "-i", "PATH=/nowhere", "LD_DEBUG=libs", "LD_DEBUG_OUTPUT=" + filepath.Join(dir, "loader"), filepath.Join(dir, "bin", program)}, args...)
	}
	frames := func(video string) string {
		return harness.Run(t, bare("ffprobe", "-v", "error", "-count_frames", "-show_entries", "stream=nb_read_frames", "-of", "csv", video)...)
	}
	for _, backend := range []string{"openvino", "onnxruntime"} {
		server, err := serve(t, backend, bare("neso")...)
		if err != nil {
			t.Fatal(err)
		}
		harness.Run(t, bare("yoloclient", "-u", server.GRPC, "--json", boxes, "parallel", clip, out)...)
		if text, err := os.ReadFile(boxes); err != nil || !strings.Contains(string(text), `"label"`) || frames(out) != frames(clip) {
			t.Errorf("%s: %q frames of %q, with the boxes %.200q (%v)", backend, frames(out), frames(clip), text, err)
		}
	}
	glibc := regexp.MustCompile(`/(ld-linux[^/]*|lib(c|m|mvec|dl|rt|pthread|resolv|util))\.so\.\d+$`)
	loaded := strings.Split(strings.TrimSpace(harness.Run(t, "sh", "-c", `sed -n 's/.*calling init: //p' "$0"/loader.* | sort -u`, dir)), "\n")
	for _, library := range loaded {
		if !strings.HasPrefix(library, dir) && !glibc.MatchString(library) {
			t.Errorf("%q was loaded from outside the archive", library)
		}
	}
}

func TestGoInstallAndPipServeAModel(t *testing.T) {
	if testing.Short() {
		t.Skip("`make test-install` runs this")
	}
	dir, checkout := t.TempDir(), harness.Path(t)
	venv, neso := filepath.Join(dir, "venv"), filepath.Join(dir, "bin", "neso")
	commit := strings.TrimSpace(harness.Run(t, "git", "-C", checkout, "rev-parse", "HEAD"))
	harness.Run(t, "env", "-u", "PKG_CONFIG_PATH", "-u", "CGO_LDFLAGS", "-u", "CONDA_PREFIX", "-C", dir,
		"GOBIN="+filepath.Dir(neso), "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+checkout+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"go", "install", module+"/cmd/neso@"+commit)
	if version := harness.Run(t, neso, "--version"); !strings.HasPrefix(version, "neso version v") {
		t.Errorf("--version printed %q", version)
	}
	if libraries := harness.Run(t, "ldd", neso); strings.Contains(libraries, "opencv") || strings.Contains(libraries, ".deps") {
		t.Errorf("neso links to:\n%s", libraries)
	}
	harness.Run(t, "python", "-m", "venv", venv)
	activated := []string{"env", "-i", "PATH=" + filepath.Join(venv, "bin"), "VIRTUAL_ENV=" + venv, neso}
	backends := []string{"onnxruntime", "openvino"}
	for _, backend := range backends {
		if _, err := serve(t, backend, activated...); err == nil || !strings.Contains(err.Error(), "pip install "+backend) {
			t.Errorf("without %s: %v", backend, err)
		}
	}
	harness.Run(t, filepath.Join(venv, "bin", "pip"), "install", "onnxruntime", "openvino", "numpy")
	for _, backend := range backends {
		server, err := serve(t, backend, activated...)
		if err != nil {
			t.Fatal(err)
		}
		client, err := kserve.Dial(server.GRPC)
		if err != nil {
			t.Fatal(err)
		}
		image := protocol.NewTensor("images", protocol.FP32, protocol.Shape{1, 3, 64, 64}, make([]float32, 3*64*64))
		resp, err := client.Infer(t.Context(), &protocol.Request{Model: "yolov11", Inputs: []protocol.Tensor{image}})
		if client.Close(); err != nil || len(resp.Outputs[0].Data) == 0 {
			t.Errorf("%s: %v, %v", backend, resp, err)
		}
	}
}
