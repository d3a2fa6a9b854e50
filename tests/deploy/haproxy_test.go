package deploy

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/tests/harness"
)

var silence = flag.Duration("silence", 65*time.Second, "how long a stream through HAProxy stays silent")

// generate runs `neso deploy` and returns the folder that it wrote.
func generate(t *testing.T, flags ...string) string {
	dir := t.TempDir()
	harness.Run(t, append([]string{harness.Program(t, "neso"), "deploy", "-o", dir}, flags...)...)
	return dir
}

// haproxy runs the generated config with only its addresses changed, and returns its own.
func haproxy(t *testing.T, dir string, addresses ...string) (httpAddress, grpcAddress string) {
	ports, path := must(launch.FreePorts(2)), filepath.Join(dir, "haproxy.cfg")
	if out := harness.Run(t, "haproxy", "-c", "-f", path); strings.Contains(out, "WARNING") {
		t.Error(out)
	}
	httpAddress, grpcAddress = fmt.Sprint("127.0.0.1:", ports[0]), fmt.Sprint("127.0.0.1:", ports[1])
	write(t, path, strings.NewReplacer(append(addresses, "bind :8000", "bind "+httpAddress, "bind :8001", "bind "+grpcAddress)...).Replace(read(path)))
	background(t, "haproxy", "-f", path)
	eventually(t, "HAProxy answered", func() bool { _, err := get("http://" + httpAddress + "/health"); return err == nil })
	return httpAddress, grpcAddress
}

func get(url string) (string, error) {
	resp, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return string(text), err
}

func TestReplicasBehindHAProxy(t *testing.T) {
	heavy(t, "test-deploy")
	models := echoRepository(t)
	dir := generate(t, "--model-repository", models, "--core_ranges", "0,1")
	command := composeConfig(t, dir).Services["neso-1"].Command
	replicas := startReplicas(t, mounted(command, models)...)
	httpAddress, grpcAddress := haproxy(t, dir,
		"neso-1:8000", replicas[0].HTTP, "neso-1:8001", replicas[0].GRPC, "neso-2:8000", replicas[1].HTTP, "neso-2:8001", replicas[1].GRPC)
	addresses := []string{"http://" + httpAddress, grpcAddress}
	for _, address := range addresses {
		client, before := dial(t, address), replicas[0].served()
		for id := range int32(40) { // on one connection
			if err := echo(t.Context(), client, id); err != nil {
				t.Fatal(err)
			}
		}
		if first := replicas[0].served() - before; first < 10 || first > 30 {
			t.Errorf("%s sent %d of 40 requests to the first replica", address, first)
		}
	}
	roll(t, replicas, addresses...)
}

func TestHAProxyKeepsASilentStream(t *testing.T) {
	heavy(t, "test-deploy")
	t.Parallel()
	first := make(chan struct{})
	vllm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/health" {
			fmt.Fprint(w, "data: 1\n\n")
			w.(http.Flusher).Flush()
			select {
			case <-first:
				time.Sleep(*silence)
				fmt.Fprint(w, "data: 2\n\n")
			case <-r.Context().Done():
			}
		}
	}))
	t.Cleanup(vllm.Close)
	address, _ := haproxy(t, generate(t, "--model", "m", "--hf_cache", t.TempDir(), "--core_ranges", "0"), "vllm-1:8000", vllm.Listener.Addr().String())
	resp := must(http.Get("http://" + address + "/v1/completions")) //nolint:bodyclose // on the next line
	defer resp.Body.Close()
	must(io.ReadFull(resp.Body, make([]byte, len("data: 1\n\n")))) // events are not held back
	close(first)
	if rest, err := io.ReadAll(resp.Body); string(rest) != "data: 2\n\n" {
		t.Errorf("after %v of silence came %q, %v", *silence, rest, err)
	}
}
