package llm

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/neso/neso/perf/llm/llmtest"
	"github.com/neso/neso/perf/load"
	"github.com/neso/neso/perf/sse"
)

// piped serves a handler without a socket, and so on a fake clock.
type piped struct{ http.Handler }

type pipeWriter struct{ io.Writer }

func (pipeWriter) Header() http.Header { return http.Header{} }
func (pipeWriter) WriteHeader(int)     {}
func (pipeWriter) Flush()              {}

func (p piped) RoundTrip(r *http.Request) (*http.Response, error) {
	body, w := io.Pipe()
	go func() {
		p.ServeHTTP(pipeWriter{w}, r)
		w.Close()
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func pipedClient(a api, h http.Handler) *client {
	return &client{api: a, base: "http://test", silence: time.Minute, secrets: newRedactor(nil, nil, nil), http: &http.Client{Transport: piped{h}}}
}

func replaying(stream string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, stream) })
}

func TestFiguresOfAServerWithKnownTiming(t *testing.T) {
	for _, perChunk := range []int{1, 4} {
		synctest.Test(t, func(t *testing.T) {
			c := pipedClient(openAI{chat: perChunk > 1}, llmtest.Server{First: 100 * time.Millisecond, Step: 25 * time.Millisecond, Template: 3, PerChunk: perChunk})
			m, err := c.measure(t.Context(), load.Plan{InFlight: 4, Requests: 12}, 10, 17)
			if err != nil {
				t.Fatal(err)
			}
			want := map[string]float64{
				"Mean TTFT": 100, "Mean TPOT": 25, "Mean ITL": 25 * float64(perChunk), "E2E Latency": 500,
				"Request Throughput": 8, "Output Token Throughput": 8 * 17, "Mean Input Tokens": 13, "Mean Output Tokens": 17,
			}
			for _, f := range figures {
				if v, ok := want[f.name]; ok && math.Abs(f.of(m)-v) > 1e-9 {
					t.Errorf("%d tokens a chunk: %s is %v, want %v", perChunk, f.name, f.of(m), v)
				}
			}
		})
	}
}

func TestOneTokenHasNoTPOT(t *testing.T) {
	m, err := pipedClient(openAI{}, llmtest.Server{}).measure(t.Context(), load.Plan{InFlight: 1, Requests: 2}, 1, 1)
	if err != nil || cell(m.tpot.mean()) != absent || cell(m.itl.percentile(99)) != absent {
		t.Errorf("got %v and %v, %v", m.tpot, m.itl, err)
	}
}

func TestPercentilesInterpolate(t *testing.T) {
	s := series{10, 20, 40, 80}
	if got := []float64{s.percentile(0), s.percentile(50), math.Round(s.percentile(90)), s.percentile(100)}; !slices.Equal(got, []float64{10, 30, 68, 80}) {
		t.Errorf("got %v", got)
	}
}

func TestCalibrationAllowsForWhatTheServerAdds(t *testing.T) {
	c := pipedClient(openAI{}, llmtest.Server{Template: 30})
	for _, tokens := range []int{31, 40, 1024} {
		if words, err := c.calibrate(t.Context(), tokens); words != tokens-30 || err != nil {
			t.Errorf("%d tokens: %d words, %v", tokens, words, err)
		}
	}
	if _, err := c.calibrate(t.Context(), 8); err == nil || !strings.Contains(err.Error(), "the nearest has 31") {
		t.Errorf("a prompt shorter than the template: %v", err)
	}
}

func TestPromptsShareNoPrefix(t *testing.T) {
	seen := map[string]bool{}
	for range 5000 {
		seen[strings.Join(strings.Fields(prompt(100))[:8], " ")] = true
	}
	if len(seen) != 5000 {
		t.Errorf("5000 prompts have %d distinct openings", len(seen))
	}
}

func TestStreams(t *testing.T) {
	for name, c := range map[string]struct {
		api                  api
		stream, failure      string
		steps, input, output int
	}{
		"comments, CRLF, no space, no usage": {api: openAI{}, steps: 3, output: 2,
			stream: ": ping\r\n\r\nevent: x\r\ndata:{\"choices\":[{\"delta\":{\"role\":\"a\"}}]}\r\n\r\ndata: {\"choices\":\ndata: [{\"text\":\"a\"}],\"error\":null}\n\ndata: {\"choices\":[{\"text\":\"b\"}]}"},
		"usage beside the last choice": {api: openAI{}, steps: 1, input: 5, output: 7,
			stream: `data: {"choices":[{"text":"a"}],"usage":{"prompt_tokens":5,"completion_tokens":7}}`},
		"generate_stream with counts": {api: &generateStream{}, steps: 2, input: 4, output: 3,
			stream: "data: {\"text_output\":\"a\",\"num_input_tokens\":4,\"num_output_tokens\":1}\n\ndata: {\"text_output\":\"\",\"num_input_tokens\":4,\"num_output_tokens\":2}\n\n"},
		"an error after a token": {api: openAI{}, stream: "data: {\"choices\":[{}]}\n\ndata: {\"error\":{\"message\":\"out of memory\"}}\n\n", failure: "out of memory"},
		"a model's error":        {api: &generateStream{}, stream: `data: {"error":"no such input"}`, failure: "no such input"},
		"not a stream":           {api: openAI{}, stream: `{"choices":[{"text":"a"}]}`, failure: "streamed no text"},
	} {
		r, err := pipedClient(c.api, replaying(c.stream)).generate(t.Context(), "x", 1)
		switch {
		case c.failure != "":
			if err == nil || !strings.Contains(err.Error(), c.failure) {
				t.Errorf("%s: got %v, want %q", name, err, c.failure)
			}
		case err != nil || len(r.steps) != c.steps || r.input != c.input || r.tokens() != c.output:
			t.Errorf("%s: got %+v, %v", name, r, err)
		}
	}
}

// However the bytes are cut up, the events are the same, and no event upsets a reader.
func FuzzEvents(f *testing.F) {
	f.Add("data: {\"choices\":[{\"text\":\"a\"}]}\r\n\r\n: ping\n\ndata: {\"text_output\":\ndata: \"a\"}\n\ndata: [DONE]")
	f.Fuzz(func(t *testing.T, stream string) {
		events := func(r io.Reader) (all []string) {
			_ = sse.Read(r, maxEvent, func(data []byte) error {
				for _, a := range []api{openAI{}, &generateStream{}} {
					if step, err := a.read(data, &reply{}); step && err != nil {
						t.Errorf("%q is both a step and an error", data)
					}
				}
				all = append(all, string(data))
				return nil
			})
			return all
		}
		if whole, cut := events(strings.NewReader(stream)), events(iotest.OneByteReader(strings.NewReader(stream))); !slices.Equal(whole, cut) {
			t.Errorf("%q, but byte by byte %q", whole, cut)
		}
	})
}
