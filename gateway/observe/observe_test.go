package observe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

const ms = time.Millisecond

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func observer(t testing.TB, options Options, traceConfig ...string) *Observer {
	t.Helper()
	for _, setting := range traceConfig {
		must(t, options.Trace.Set(setting))
	}
	o, err := New(options)
	must(t, err)
	return o
}

func watch(o *Observer, c *pb.ModelConfig) *Stats {
	instance := &backends.Instance{Placement: device.Placement{Name: "i", Device: "cpu"}}
	return o.Watch(Subject{Config: c, Version: "1", Instances: []*backends.Instance{instance}, Pending: func() int { return 3 }})
}

func success() *Sample {
	start := time.Now()
	return &Sample{
		Request: &protocol.Request{ID: "a\"\n\xff"}, Start: start, End: start.Add(2 * time.Second), Rows: 2, BatchRows: 3,
		Queue: ms, Compute: Compute{ms, 2 * ms, 3 * ms}, Instance: "i", Device: "cpu",
	}
}

func serve(ctx context.Context, s *Stats, sample *Sample, inside ...*Stats) {
	ctx = s.Begin(ctx, sample.Request)
	for _, step := range inside {
		serve(ctx, step, success())
	}
	s.Record(ctx, sample)
}

func wantMetrics(t *testing.T, o *Observer, lines ...string) {
	t.Helper()
	w := httptest.NewRecorder()
	o.ServeMetrics(w, nil)
	for _, line := range lines {
		if !strings.Contains(w.Body.String(), "\n"+line+"\n") {
			t.Fatalf("no %s in\n%s", line, w.Body)
		}
	}
}

func TestARequestAllocatesNothing(t *testing.T) {
	s, sample, ctx := watch(observer(t, Options{}), &pb.ModelConfig{Name: "m"}), success(), t.Context()
	if n := testing.AllocsPerRun(100, func() { serve(ctx, s, sample) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkRecord(b *testing.B) {
	s, sample, ctx := watch(observer(b, Options{}), &pb.ModelConfig{Name: "m"}), success(), b.Context()
	for b.Loop() {
		serve(ctx, s, sample)
	}
}

func TestMetrics(t *testing.T) {
	o := observer(t, Options{Metrics: MetricsOptions{Summaries: true}})
	s := watch(o, &pb.ModelConfig{Name: "m", ResponseCache: &pb.ModelResponseCache{Enable: true}})
	watch(o, &pb.ModelConfig{Name: "odd\"\xff", MetricTags: map[string]string{"team": "x"}})
	serve(t.Context(), s, success())
	for _, sample := range []*Sample{
		{Rows: 1, Cache: CacheHit, CacheTime: ms},
		{Err: invalid("bad shape")},
		{Rows: 1, Err: context.Canceled},
		{Rows: 1, Err: protocol.Unavailable.Errorf("full")},
		{Rows: 1, Err: errors.New("boom"), Instance: "i"},
	} {
		serve(t.Context(), s, sample)
	}
	wantMetrics(t, o,
		`nv_inference_request_success{model="m",version="1"} 2`,
		`nv_inference_count{model="m",version="1"} 2`,
		`nv_inference_request_duration_us{model="m",version="1"} 2000000`,
		`nv_inference_compute_output_summary_us{model="m",version="1",quantile="0.5"} 3000`,
		`nv_cache_hit_duration_per_model{model="m",version="1"} 1000`,
		`nv_inference_request_failure{model="m",reason="CANCELED",version="1"} 1`,
		`nv_inference_request_failure{model="m",reason="REJECTED",version="1"} 1`,
		`nv_inference_request_failure{model="m",reason="BACKEND",version="1"} 1`,
		`nv_inference_request_failure{model="m",reason="OTHER",version="1"} 0`,
		`neso_invalid_requests_total{model="m",version="1"} 1`,
		`neso_queue_duration_seconds_bucket{model="m",version="1",le="0.0005"} 1`,
		`neso_queue_duration_seconds_bucket{model="m",version="1",le="0.001"} 2`,
		`neso_batch_size_bucket{model="m",version="1",le="2"} 0`,
		`neso_batch_size_bucket{model="m",version="1",le="4"} 1`,
		`neso_instance_busy_seconds_total{device="cpu",instance_name="i",model="m",version="1"} 0.006`,
		"nv_inference_count{_team=\"x\",model=\"odd\\\"\uFFFD\",version=\"1\"} 0",
	)
}

func TestAReloadLosesNoCount(t *testing.T) {
	o := observer(t, Options{})
	old, fresh := watch(o, &pb.ModelConfig{Name: "m"}), watch(o, &pb.ModelConfig{Name: "m"})
	serve(t.Context(), old, success())
	serve(t.Context(), fresh, success())
	wantMetrics(t, o, `nv_inference_pending_request_count{model="m",version="1"} 6`)
	old.Close()
	wantMetrics(t, o, `nv_inference_request_success{model="m",version="1"} 2`)
	if fresh.Close(); len(o.Status().Models) != 0 {
		t.Error("an unloaded model is still shown")
	}
}

func TestEachResponseIsTimedFromTheOneBefore(t *testing.T) {
	o := observer(t, Options{Metrics: MetricsOptions{Histograms: true}})
	s := watch(o, &pb.ModelConfig{Name: "m", ModelTransactionPolicy: &pb.ModelTransactionPolicy{Decoupled: true}})
	sample := success()
	sample.Responses = []Response{{At: sample.Start.Add(5 * ms)}, {At: sample.Start.Add(7 * ms), Empty: true}}
	serve(t.Context(), s, sample)
	sample.Err = context.Canceled
	serve(t.Context(), s, sample)
	stats := s.Snapshot("m", "1").ResponseStats
	if stats["0"].Success.Ns != uint64(8*ms) || stats["1"].EmptyResponse.Ns != uint64(4*ms) || stats["2"].Cancel.Count != 1 {
		t.Error(stats)
	}
	wantMetrics(t, o, `nv_inference_first_response_histogram_ms_sum{model="m",version="1"} 5`)
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return text
}

func TestTraceFilesFollowRateCountAndFrequency(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace")
	o := observer(t, Options{}, "triton,file="+path, "level=timestamps", "rate=2", "count=3", "triton,log-frequency=2")
	ensemble, step := watch(o, &pb.ModelConfig{Name: "ensemble"}), watch(o, &pb.ModelConfig{Name: "step"})
	for range 20 {
		serve(t.Context(), ensemble, success(), step)
	}
	for i, want := range []string{"step<1 ensemble<0 step<3 ensemble<0 ", "step<5 ensemble<0 "} {
		var entries []struct {
			Model  string `json:"model_name"`
			Parent int    `json:"parent_id"`
		}
		must(t, json.Unmarshal(read(t, fmt.Sprint(path, ".", i)), &entries))
		got := ""
		for _, e := range entries {
			if e.Model != "" {
				got += fmt.Sprintf("%s<%d ", e.Model, e.Parent)
			}
		}
		if got != want {
			t.Errorf("file %d: got %q, want %q", i, got, want)
		}
	}
}

func TestARefusedTraceSettingChangesNothing(t *testing.T) {
	o := observer(t, Options{})
	for _, level := range []string{"TIMESTAMPS", "LOUD"} { // the first needs a file
		if _, err := o.Tracing.Settings("m", map[string][]string{levelKey: {level}, rateKey: {"5"}}); !errors.Is(err, protocol.InvalidArgument) {
			t.Errorf("%s: %v", level, err)
		}
	}
	if settings, _ := o.Tracing.Settings("m", nil); settings[rateKey][0] != "1000" || o.WantsCaller() {
		t.Error(settings)
	}
}

func TestOpenTelemetryContinuesTheCallersTrace(t *testing.T) {
	received := make(chan *otlp.Span, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export collector.ExportTraceServiceRequest
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &export); err != nil || r.URL.Path != "/v1/traces" {
			t.Error(r.URL, err)
			return
		}
		for _, span := range export.ResourceSpans[0].ScopeSpans[0].Spans {
			received <- span
		}
	}))
	defer server.Close()
	o := observer(t, Options{}, "mode=opentelemetry", "level=TIMESTAMPS", "rate=0", "opentelemetry,url="+server.URL)
	ensemble, step := watch(o, &pb.ModelConfig{Name: "ensemble"}), watch(o, &pb.ModelConfig{Name: "step"})
	const traceID, callerID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	for _, parent := range []string{"", "junk", "00-" + traceID + "-" + callerID + "-00", "00-" + traceID + "-" + callerID + "-01"} {
		sample := success()
		sample.Instance = ""
		serve(WithCaller(t.Context(), Caller{TraceParent: parent}), ensemble, sample, step)
	}
	o.Close()
	close(received)
	names, parents := map[string]string{callerID: "caller"}, map[string]string{}
	for span := range received {
		if fmt.Sprintf("%x", span.TraceId) != traceID || parents[span.Name] != "" {
			t.Errorf("an extra span: %v", span)
		}
		names[fmt.Sprintf("%x", span.SpanId)], parents[span.Name] = span.Name, fmt.Sprintf("%x", span.ParentSpanId)
	}
	for child, parent := range map[string]string{"InferRequest": "caller", "ensemble": "InferRequest", "step": "ensemble", "queue": "step", "compute": "step"} {
		if got := names[parents[child]]; got != parent {
			t.Errorf("%s lies within %q, want %s", child, got, parent)
		}
	}
}

func TestTheAccessLogHasALineForEachClientsRequest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access")
	o := observer(t, Options{AccessLog: path})
	sample := success()
	sample.Err = invalid("two\nlines")
	serve(WithCaller(t.Context(), Caller{Protocol: "grpc"}), watch(o, &pb.ModelConfig{Name: "m"}), sample, watch(o, &pb.ModelConfig{Name: "step"}))
	o.Close()
	var line accessLine
	must(t, json.Unmarshal(read(t, path), &line)) // fails on a second line
	if line.Model != "m" || line.Status != 400 || line.Error != "two\nlines" || line.Protocol != "grpc" || line.TotalMS != 2000 {
		t.Errorf("%+v", line)
	}
}

func TestLogFormatsAndLevels(t *testing.T) {
	for format, want := range map[string]string{
		"":        `^W\d{4} \d\d:\d\d:\d\d\.\d{6} \d+ observe_test.go:\d+\] "a\\nb" model=m address=x:1\n$`,
		"ISO8601": `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ W \d+ .*"a\\nb" model=m address=x:1\n$`,
		"json":    `^\{.*"msg":"a\\nb","model":"m","address":"x:1"\}\n$`,
	} {
		path := filepath.Join(t.TempDir(), "log")
		log := observer(t, Options{Log: LogOptions{File: path, Format: format, NoInfo: true}}).Log.With("model", "m")
		log.Debug("hidden")
		log.Info("hidden")
		log.Warn("a\nb", "address", "x:1")
		if got := read(t, path); !regexp.MustCompile(want).Match(got) {
			t.Errorf("%q: got %s", format, got)
		}
	}
}
