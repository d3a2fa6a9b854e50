package plan

import (
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

func near(t testing.TB, name string, got, want, relative float64) {
	t.Helper()
	if !(math.Abs(got-want) <= relative*math.Abs(want)) {
		t.Errorf("%s is %v, want %v within %g%%", name, got, want, 100*relative)
	}
}

func post(t testing.TB, path, body string) (int, map[string]any) {
	t.Helper()
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	var reply map[string]any
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil {
		t.Errorf("%s %s: reply %q: %v", path, body, w.Body, err)
	}
	return w.Code, reply
}

const server = `"maxBatchSize": 48, "avgNumTokens": 1024, "alpha": 19, "beta": 1, "maxQueueSize": 200`

// The examples are those of llm-inferno/queue-analysis, which computes in float32.
func TestWorkedExamplesUnderConcurrentCalls(t *testing.T) {
	examples := []struct {
		path, body string
		want       map[string]float64
	}{
		{"/solve", `{"RPM": 30, ` + server + `}`, map[string]float64{
			"throughput": 29.999998, "avgRespTime": 41.96881, "avgWaitTime": 0.0027617188, "avgNumInServ": 20.983025,
			"avgTokenTime": 40.98247, "maxRPM": 41.93564, "RMPTargetWait": 0, "RPMTargetITL": 0}},
		{"/target", `{"targetWait": 1.0, "targetITL": 50.0, ` + server + `}`, map[string]float64{
			"throughput": 35.200314, "avgRespTime": 51.532883, "avgWaitTime": 0.33288673, "avgNumInServ": 30.037598,
			"avgTokenTime": 49.999996, "maxRPM": 41.93564, "RMPTargetWait": 36.61307, "RPMTargetITL": 35.200314}},
	}
	var calls sync.WaitGroup
	for _, e := range slices.Repeat(examples, 20) {
		calls.Go(func() {
			status, reply := post(t, e.path, e.body)
			if status != http.StatusOK || len(reply) != len(e.want) {
				t.Errorf("%s: %d %v", e.path, status, reply)
			}
			for field, want := range e.want {
				if got, ok := reply[field].(float64); !ok || math.Abs(got-want) > max(1e-5, 1e-6*want) {
					t.Errorf("%s: %s is %v, want %v", e.path, field, reply[field], want)
				}
			}
		})
	}
	calls.Wait()
}

// stateByState solves the chain as it is defined, in logarithms.
func stateByState(p Problem) Analysis {
	logs := make([]float64, p.MaxBatchSize+p.MaxQueueSize+1)
	for n := 1; n < len(logs); n++ {
		logs[n] = logs[n-1] + math.Log(p.RPM/p.service(min(n, p.MaxBatchSize)))
	}
	var total, serving, waiting, weight float64
	top := slices.Max(logs)
	for n, log := range logs {
		weight = math.Exp(log - top)
		total, serving, waiting = total+weight, serving+weight*float64(min(n, p.MaxBatchSize)), waiting+weight*float64(max(0, n-p.MaxBatchSize))
	}
	x := p.RPM * (1 - weight/total)
	return Analysis{Throughput: x, AvgNumInServ: serving / total, AvgRespTime: 60 * (serving + waiting) / total / x}
}

func agreesWithTheChain(t testing.TB, p Problem) {
	t.Helper()
	got, err := Solve(p)
	if err != nil {
		t.Fatal(err)
	}
	want := stateByState(p)
	near(t, "throughput", got.Throughput, want.Throughput, 1e-6)
	near(t, "avgNumInServ", got.AvgNumInServ, want.AvgNumInServ, 1e-6)
	near(t, "avgRespTime", got.AvgRespTime, want.AvgRespTime, 1e-6)
}

func TestSolveAgreesWithTheChain(t *testing.T) {
	for _, batch := range []int{1, 2, 48, 512, maxBatch} {
		for _, queue := range []int{0, 1, 200, 100_000} {
			for _, load := range []float64{1e-4, 0.5, 1} {
				p := Problem{MaxBatchSize: batch, MaxQueueSize: queue, AvgNumTokens: 494, Alpha: 8, Beta: 0.06}
				p.RPM = load * p.maxRPM()
				agreesWithTheChain(t, p)
			}
		}
	}
}

func TestTargetIsMetAndTight(t *testing.T) {
	p := Problem{MaxBatchSize: 512, MaxQueueSize: 100_000, AvgNumTokens: 494, Alpha: 8, Beta: 0.06}
	for _, targets := range [][2]float64{{1000, 10}, {0, 10}, {0.5, 0}, {0.5, 1000}} {
		p.TargetWait, p.TargetITL = targets[0], targets[1]
		a, err := Target(p)
		if err != nil {
			t.Fatal(err)
		}
		if p.TargetITL == 10 {
			near(t, "avgTokenTime", a.AvgTokenTime, 10, 1e-6)
		} else {
			near(t, "avgWaitTime", a.AvgWaitTime, 0.5, 1e-4)
		}
		if p.TargetITL == 1000 && a.RPMTargetITL != a.MaxRPM {
			t.Errorf("a target that always holds allows %v, want maxRPM, %v", a.RPMTargetITL, a.MaxRPM)
		}
	}
}

func TestRefusalsGiveTheReason(t *testing.T) {
	for _, c := range []struct{ path, body, want string }{
		{"/solve", `{` + server + `}`, "RPM must be from"},
		{"/solve", `{"RPM": 42, ` + server + `}`, "the most that this server sustains, 41.9356"},
		{"/solve", `{"RPM": 1, ` + server + `, "maxBatchSize": 1000000000}`, "maxBatchSize must be from 1 to 16384"},
		{"/solve", `{"RPM": 1, ` + server + `, "maxQueueSize": -1}`, "maxQueueSize must be from 0"},
		{"/solve", `{"RPM": 1, ` + server + `, "alpha": 0, "beta": 0}`, "alpha + beta must be"},
		{"/solve", `{"RPM": "30"}`, "RPM must be a number, got string"},
		{"/solve", `{"maxBatchSize": 1.5}`, "maxBatchSize must be a whole number"},
		{"/solve", `{"alpha": null}`, "alpha must be a number, got null"},
		{"/target", `{"targetWait": 1, ` + server + `, "maxQueueSize": 0}`, "needs a maxQueueSize above 0"},
		{"/solve", `{} {}`, "more text after"},
		{"/solve", ``, "expected a JSON object"},
		{"/solve", strings.Repeat(" ", 2*maxInput), "larger than 1 MiB"},
		{"/target", `{` + server + `}`, "give targetWait, targetITL or both"},
		{"/target", `{"target_itl": 50, "targetWait": 1, ` + server + `}`, `unknown field "target_itl"`},
		{"/target", `{"targetITL": 19, ` + server + `}`, "targetITL of 19 ms is impossible: a nearly idle server takes 20.001 ms"},
		{"/size", `{"alpha": 5, "beta": 1, "maxBatchSize": 2, "rate": 10, "targetP99": 5}`, "impossible: a request takes 6 ms"},
		{"/size", `{"alpha": 5, "beta": 1, "maxBatchSize": 5, "rate": 499}`, "capacity, 500 requests"},
		{"/size", `{"alpha": 5, "maxBatchSize": 5, "rate": 1, "instances": 1000000}`, "instances must be from"},
	} {
		status, reply := post(t, c.path, c.body)
		if message, _ := reply["message"].(string); status != http.StatusBadRequest || !strings.Contains(message, c.want) {
			t.Errorf("%s %.80s: %d %q, want 400 %q", c.path, c.body, status, message, c.want)
		}
	}
}

// Every reply is JSON, which it could not be with a NaN or an infinity in it.
func FuzzEndpoints(f *testing.F) {
	f.Add(`{"RPM": 30, "targetITL": 50, ` + server + `}`)
	f.Add("\ufeff" + `{"RPM": 1e-6, "targetWait": 1e-300, "maxBatchSize": 16384, "avgNumTokens": 1, "alpha": 1e-6, "maxQueueSize": 100000000}`)
	f.Add(`{"alpha": 1e-6, "maxBatchSize": 1, "queueDelay": 3600000, "rate": 1e-6}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range []string{"/solve", "/target", "/size"} {
			post(t, path, body)
		}
	})
}
