package analyzer

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/neso/neso/perf/load"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/tests/harness"
)

// plainServer has none of Triton's extensions, as MLServer has none: no statistics, no
// binary tensors, and no config unless one is given. It echoes x as y once infer allows it.
func plainServer(config string, infer func(*http.Request, *protocol.Request) (status int)) *http.ServeMux {
	mux := http.NewServeMux()
	serve := func(path, text string) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
	}
	serve("/v2", `{"name":"plain","version":"1","extensions":[]}`)
	serve("/v2/models/m", `{"name":"m","versions":null,"platform":"","parameters":{},"outputs":[{"name":"y","datatype":"INT32","shape":[1]}],
		"inputs":[{"name":"x","datatype":"INT32","shape":[1]},{"name":"extra","datatype":"FP32","shape":[1]}]}`)
	serve("/metrics", "# TYPE nv_gpu_utilization gauge\nnv_gpu_utilization{gpu_uuid=\"=GPU\"} 0.5\nnv_gpu_memory_total_bytes{gpu_uuid=\"=GPU\"} 85899345920\n")
	if config != "" {
		serve("/v2/models/m/config", config)
	}
	mux.HandleFunc("POST /v2/models/m/infer", func(w http.ResponseWriter, r *http.Request) {
		var req protocol.Request
		body, _ := io.ReadAll(r.Body)
		status := http.StatusUnprocessableEntity
		if httpbody.DecodeRequest(httpbody.Source{JSON: body}, &req) == nil {
			status = infer(r, &req)
		}
		if status != http.StatusOK {
			http.Error(w, `{"error":"out of order"}`, status)
			return
		}
		fmt.Fprintf(w, `{"outputs":[{"name":"y","datatype":"INT32","shape":[1],"data":%v}]}`, protocol.View[int32](req.Inputs[0].Data))
	})
	return mux
}

func after(d time.Duration) func(*http.Request, *protocol.Request) int {
	return func(r *http.Request, _ *protocol.Request) int {
		select {
		case <-time.After(d):
		case <-r.Context().Done():
		}
		return http.StatusOK
	}
}

func run(ctx context.Context, t *testing.T, handler http.Handler, flags string) (string, error) {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	return runAt(ctx, t, server.URL, flags)
}

func runAt(ctx context.Context, t *testing.T, url, flags string) (string, error) {
	t.Helper()
	o, err := Parse(strings.Fields("-m m -u " + url + " " + strings.ReplaceAll(flags, "URL", url)))
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = Run(ctx, o, "test", &out, &out)
	return fmt.Sprint(&out, err), err
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func figure(t *testing.T, text, before string) float64 {
	t.Helper()
	match := regexp.MustCompile(before + `([\d.]+)`).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("%q is not in:\n%s", before, text)
	}
	v, _ := strconv.ParseFloat(match[1], 64)
	return v
}

func dataFile(t *testing.T, text string) string {
	return filepath.Join(harness.Files(t, map[string]string{"in.json": text}), "in.json")
}

func TestServerWithoutExtensions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	out, err := run(t.Context(), t, plainServer("", after(0)), "-p 50 -s 99999 -r 500 --concurrency-range 1:2 -f "+dir+"/o.csv --report "+dir+"/o.html")
	if err != nil || strings.Contains(out, "Server:") || strings.Contains(out, "\r") {
		t.Fatal(out)
	}
	contains(t, read(t, dir+"/o.csv"), "Concurrency,Inferences/Second,Client Send,Client Recv,p50 latency,p90 latency,p95 latency,p99 latency\n")
	contains(t, read(t, dir+"/o.html"), "Load test of m", "The server gave no statistics.")
}

func TestOptionalInputLeftOutIsNotSent(t *testing.T) {
	t.Parallel()
	server := plainServer(`{"input":[{"name":"extra","optional":true}]}`, func(r *http.Request, req *protocol.Request) int {
		return pick(len(req.Inputs) == 1 && r.Header.Get("X-Key") == "a:b" && req.Params["n"] == int64(3), http.StatusOK, http.StatusBadRequest)
	})
	file := dataFile(t, `{"data":[{"x":[1]},{"x":[2]}],"validation_data":[{"y":[1]},{"y":[2]}]}`)
	out, _ := run(t.Context(), t, server, "--request-count 6 -H X-Key:a:b --request-parameter n:3:int --input-data "+file)
	contains(t, out, "Request count: 6", "usec\n <nil>")
}

func TestWrongOutputsAreCountedAndFailTheRun(t *testing.T) {
	t.Parallel()
	file := dataFile(t, `{"data":[{"x":1,"extra":0},{"x":2,"extra":0},{"x":3,"extra":0}],"validation_data":[{"y":1},{"y":7},{"y":3}]}`)
	out, err := run(t.Context(), t, plainServer("", after(0)), "--request-count 9 --input-data "+file)
	if contains(t, out, "Request count: 6", "Failed (wrong output): 3", "in.json, data[1]"); status(err) != exitOther {
		t.Error(err)
	}
}

func TestRateThatCannotBeHeldIsReported(t *testing.T) {
	t.Parallel()
	out, _ := run(t.Context(), t, plainServer("", after(150*time.Millisecond)), "--request-rate-range 50 --max-threads 5 --request-count 50")
	// The last request is due at 0.98 s, and cannot end before 1.5 s.
	if figure(t, out, "Achieved rate: ") > 33.4 || figure(t, out, "when due: .* p99 ") < 500_000 || figure(t, out, "p50 latency: ") < 150_000 {
		t.Error(out)
	}
	contains(t, out, " of 50 requests per second", "of the requests were delayed")
}

func TestServerThatStartsFailingEndsTheRun(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	server := plainServer("", func(*http.Request, *protocol.Request) int {
		time.Sleep(20 * time.Millisecond)
		return pick(served.Add(1) < 200, http.StatusOK, http.StatusServiceUnavailable)
	})
	out, err := run(t.Context(), t, server, "--concurrency-range 64 -p 3600000") // the window would outlast the test
	if contains(t, out, "most requests are failing", "Failed (unavailable)", "out of order"); status(err) != exitOther {
		t.Error(err)
	}
}

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		delay       time.Duration
		flags, says string
		status      int
	}{
		{0, "--request-count 1", "Request count: 1", 0},
		{0, "-r 1 --measurement-mode count_windows --measurement-request-count 1", "Failed to obtain stable measurement within 1 ", exitUnstable},
		{time.Hour, "-r 3 -p 5", "No valid requests", exitEmpty},
		{time.Hour, "--timeout 10ms --request-count 3", "Failed (timed out): 3", exitOther},
		{2 * time.Millisecond, "-l 1 --request-count 3", "went over the set limit of 1 msec", 0},
		{0, "-f /no/such/folder/o.csv", "there is no folder", exitOther},
	} {
		out, err := run(t.Context(), t, plainServer("", after(c.delay)), c.flags)
		if contains(t, out, c.says); status(err) != c.status {
			t.Errorf("%s: status %d, want %d", c.flags, status(err), c.status)
		}
	}
}

func TestInterruptReportsWhatThereIs(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	var served atomic.Int64
	csv := filepath.Join(t.TempDir(), "o.csv")
	out, err := run(ctx, t, plainServer("", func(*http.Request, *protocol.Request) int {
		if served.Add(1) == 20 {
			interrupt()
		}
		return http.StatusOK
	}), "-p 3600000 --concurrency-range 1:8 -f "+csv)
	if err != nil || figure(t, out, "Request count: ") < 19 || strings.Count(read(t, csv), "\n") != 2 {
		t.Error(out)
	}
}

func TestSequencesAreWholeAndInOrder(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	open, lengths := map[any]int{}, map[int]int{}
	server := plainServer(`{"sequence_batching":{}}`, func(_ *http.Request, req *protocol.Request) int {
		mu.Lock()
		defer mu.Unlock()
		s := req.Sequence
		if id := s.ID.(uint64); id < 10 || id >= 17 || s.Start == (open[id] > 0) {
			return http.StatusBadRequest
		}
		if open[s.ID]++; s.End {
			lengths[open[s.ID]]++
			delete(open, s.ID)
		}
		return http.StatusOK
	})
	out, err := run(t.Context(), t, server, "--request-rate-range 5000 --num-of-sequences 3 --sequence-id-range 10:17 --sequence-length 4 --sequence-length-variation 0 --request-count 61")
	if err != nil || len(open) != 0 || lengths[4] < 13 || figure(t, out, "Sequence count: ") < 13 {
		t.Errorf("open %v, lengths %v\n%s", open, lengths, out)
	}
}

func TestStabilityNeedsThreeWindowsThatAgree(t *testing.T) {
	of := func(count int, latency time.Duration) window {
		w := window{Window: &load.Window{End: time.Time{}.Add(time.Second)}}
		for range count {
			w.Latency.Record(latency)
		}
		return w
	}
	o := &Options{stability: 10}
	for i, c := range []struct {
		windows          []window
		both, throughput bool
	}{
		{[]window{of(100, 100), of(109, 109), of(105, 105)}, true, true},
		{[]window{of(100, 100), of(100, 111), of(100, 100)}, false, true},
		{[]window{of(100, 100), of(111, 100), of(100, 100)}, false, false},
		{[]window{of(100, 100), of(100, 100)}, false, false},
		{[]window{of(0, 0), of(0, 0), of(0, 0)}, false, false},
	} {
		if o.stable(c.windows, true) != c.both || o.stable(c.windows, false) != c.throughput {
			t.Errorf("case %d is judged wrongly", i)
		}
	}
}

func TestGPUMetricsStayTextInTheCSV(t *testing.T) {
	t.Parallel()
	csv := filepath.Join(t.TempDir(), "o.csv")
	out, _ := run(t.Context(), t, plainServer("", after(0)), "--request-count 1 --collect-metrics --metrics-url URL/metrics --verbose-csv -f "+csv)
	contains(t, out, "    Avg GPU Utilization:\n      =GPU : 50%\n", "=GPU : 85899345920 bytes")
	contains(t, read(t, csv), ",'=GPU:0.5;,,,'=GPU:85899345920;\n")
}

func TestOpenAIEventsAreExported(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/completions", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: %s\r\n\r\n: a comment\n\ndata: [DONE]\n\n", body)
	})
	path := filepath.Join(t.TempDir(), "profile.json")
	flags := "--service-kind openai --endpoint v1/completions --request-count 3 --profile-export-file " + path + " --input-data " + dataFile(t, `{"data":[{"payload":[{"n": 1}]}]}`)
	if out, err := run(t.Context(), t, mux, flags); err != nil {
		t.Fatal(out)
	}
	var profile struct {
		Experiments []struct {
			Experiment map[string]any
			Requests   []struct {
				Timestamp int64
				Inputs    map[string]string   `json:"request_inputs"`
				Times     []int64             `json:"response_timestamps"`
				Outputs   []map[string]string `json:"response_outputs"`
			}
			Boundaries []int64 `json:"window_boundaries"`
		}
	}
	if err := json.Unmarshal([]byte(read(t, path)), &profile); err != nil {
		t.Fatal(err)
	}
	e := profile.Experiments[0]
	if r := e.Requests[0]; e.Experiment["mode"] != "concurrency" || len(e.Requests) != 3 || r.Inputs["payload"] != `{"n":1}` || len(r.Times) != 2 ||
		r.Outputs[0]["response"] != "data: {\"n\":1}\n\n" || e.Boundaries[0] > r.Timestamp || r.Timestamp > r.Times[0] || r.Times[1] > e.Boundaries[1] {
		t.Errorf("got %+v", e)
	}
	out, _ := run(t.Context(), t, mux, flags)
	contains(t, out, "must be a new file")
}

func TestHTTPSVerification(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(plainServer("", after(0)))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	dir := harness.Files(t, map[string]string{"ca.der": string(server.Certificate().Raw), "ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))})
	trusting, byName := "--ssl-https-ca-certificates-file "+dir, strings.Replace(server.URL, "127.0.0.1", "localhost", 1) // not the certificate's name
	for _, c := range []struct {
		url, flags string
		accepted   bool
	}{
		{server.URL, "", false},
		{server.Listener.Addr().String(), trusting + "/ca.pem", true},
		{server.URL, "--ssl-https-verify-peer 0", true},
		{server.URL, "--ssl-https-verify-host 0", false},
		{byName, trusting + "/ca.pem", false},
		{byName, "--ssl-https-verify-peer 0", false},
		{byName, trusting + "/ca.der --ssl-https-verify-host 0", true},
	} {
		if out, err := runAt(t.Context(), t, c.url, "--request-count 2 "+c.flags); (err == nil) != c.accepted || err != nil && !strings.Contains(out, "x509") {
			t.Errorf("%s %s:\n%s", c.url, c.flags, out)
		}
	}
}
