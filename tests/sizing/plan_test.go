// Package sizing tests neso plan, tune and sweep end to end.
package sizing

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/neso/neso/perf/load"
	"github.com/neso/neso/perf/plan"
	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/tests/harness"
)

func TestPlanAnswersAlikeOverHTTPAndFromAFileWithFlags(t *testing.T) {
	t.Parallel()
	neso := harness.Program(t, "neso")
	server := exec.CommandContext(t.Context(), neso, "plan", "serve", "--port", "0")
	log, err := server.StderrPipe()
	if err != nil || server.Start() != nil {
		t.Fatal("the planner did not start")
	}
	defer func() {
		if _ = server.Process.Signal(os.Interrupt); server.Wait() != nil {
			t.Errorf("the planner ended with %v", server.ProcessState)
		}
	}()
	line, _ := bufio.NewReader(log).ReadString('\n')
	_, port, ok := strings.Cut(strings.TrimSpace(line), "http://127.0.0.1:")
	if !ok {
		t.Fatalf("the planner said %q", line)
	}
	const problem = `{"RPM": 30, "maxBatchSize": 48, "avgNumTokens": 1024, "alpha": 19, "beta": 1, "maxQueueSize": 200}`
	resp, err := http.Post("http://127.0.0.1:"+port+"/solve", "application/x-www-form-urlencoded", strings.NewReader(problem))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	served, _ := io.ReadAll(resp.Body)
	dir := harness.Files(t, map[string]string{"p.json": "\ufeff" + strings.Replace(problem, "30", "5", 1)})
	printed := harness.Run(t, neso, "plan", "solve", "--rpm", "30", filepath.Join(dir, "p.json"))
	if strings.Join(strings.Fields(printed), "") != strings.TrimSpace(string(served)) || !strings.Contains(printed, `"avgRespTime": 41.968`) {
		t.Errorf("served %s, printed %s", served, printed)
	}
}

func TestPlanFitsALiveModelAndSizesIt(t *testing.T) {
	t.Parallel()
	neso, server := harness.Program(t, "neso"), harness.Serve(t, harness.Path(t, "perf", "bench", "sizing", "models"))
	client := server.Client()
	model, err := workload.Describe(t.Context(), client, "timed", "")
	if err != nil {
		t.Fatal(err)
	}
	for _, batch := range []int{1, 32} {
		data, err := workload.Generate(model, workload.Options{Batch: batch})
		if err == nil {
			_, err = load.Measure(t.Context(), load.Plan{InFlight: 1, Requests: 5}, 0, 0, func(ctx context.Context, n int) error {
				_, err := client.Infer(ctx, data.Request(n))
				return err
			})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	fitted, err := exec.CommandContext(t.Context(), neso, "plan", "fit", "-m", "timed", "-u", server.HTTP).Output()
	var fit plan.Fit
	if err != nil || json.Unmarshal(fitted, &fit) != nil || fit.MaxBatchSize != 32 || fit.Instances != 1 || fit.Alpha+32*fit.Beta < 10 {
		t.Fatalf("%v\n%s", err, fitted)
	}
	dir := harness.Files(t, map[string]string{"fit.json": string(fitted)})
	page := filepath.Join(dir, "plan.html")
	out := harness.Run(t, neso, "plan", "size", filepath.Join(dir, "fit.json"), "--max-batch-size", "1", "--rate", "1000", "--target-p99", "1e6", "--report", page)
	var d plan.Deployment
	if err := json.Unmarshal([]byte(out), &d); err != nil || d.Replicas < 10 || !strings.Contains(text(t, page), "Latency against load") {
		t.Errorf("%v\n%s", err, out)
	}
}
