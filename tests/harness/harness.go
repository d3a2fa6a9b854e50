// Package harness starts the built programs for end-to-end tests. `make test` builds them first.
package harness

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/launch"
)

// Path returns a path relative to the root of the checkout.
func Path(t testing.TB, elements ...string) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(append([]string{dir}, elements...)...)
		}
	}
	t.Fatal("the working folder is not in the checkout")
	return ""
}

// Program returns a program from the build that `make test` makes, with the race detector.
func Program(t testing.TB, name string) string {
	t.Helper()
	path := Path(t, "bin", "race", name)
	if _, err := os.Stat(path); err != nil { // also ties the test cache to the build
		t.Fatalf("%v: run `make build-race`", err)
	}
	return path
}

// Data returns a file of real weights or clips, or skips the test if there are none.
func Data(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("NESO_TESTDATA")
	if dir == "" {
		t.Skip("NESO_TESTDATA is not set")
	}
	return filepath.Join(dir, name)
}

// Try runs a command and returns its output, errors included.
func Try(t testing.TB, command ...string) (string, error) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	return string(out), err
}

// Run runs a command that must succeed, and returns its output.
func Run(t testing.TB, command ...string) string {
	t.Helper()
	out, err := Try(t, command...)
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, out)
	}
	return out
}

// Files writes a temporary folder of files, given by their relative paths.
func Files(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Add returns a new repository made by `neso add`.
func Add(t testing.TB, source string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	Run(t, append([]string{Program(t, "neso"), "add", source, "--model-repository", dir}, flags...)...)
	return dir
}

// A Server is `neso serve`, until the end of the test.
type Server struct {
	*launch.Server
	t testing.TB
}

// Serve starts a server. The test fails if it does not end cleanly, as after a data race.
func Serve(t testing.TB, repository string, flags ...string) *Server {
	t.Helper()
	s, err := launch.Start(t.Context(), append([]string{Program(t, "neso"), "serve", "--model-repository", repository}, flags...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if log := s.Log(); strings.Contains(log, "DATA RACE") {
			t.Error(log)
		}
		if err := s.Stop(); err != nil {
			t.Error(err)
		}
	})
	return &Server{s, t}
}

// Client returns a gRPC client of the server.
func (s *Server) Client() *kserve.Client {
	s.t.Helper()
	client, err := kserve.Dial(s.GRPC)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { client.Close() })
	return client
}

// Do sends an HTTP request. Headers are names and values in turn.
func (s *Server) Do(method, path, body string, headers ...string) (status int, reply string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.HTTP+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return resp.StatusCode, string(text)
}
