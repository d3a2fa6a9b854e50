package llm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/perf/llm/llmtest"
)

func options(t *testing.T, server http.Handler) Options {
	s := httptest.NewServer(server)
	t.Cleanup(s.Close)
	return Options{
		Settings:      Settings{Model: "=m<b>", Backend: "vllm", Host: "127.0.0.1", BaseURL: s.URL + "/v1/", NumPrompts: 4},
		Concurrencies: []int{1, 2}, InputLengths: []int{8, 16}, OutputLengths: []int{2, 3, 2},
		Port: 1, LogDir: t.TempDir(), Timeout: time.Minute, StartTimeout: time.Minute, Out: &bytes.Buffer{},
	}
}

func read(t *testing.T, o Options, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(o.LogDir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// saved returns the input length, output length and concurrency of each row.
func saved(t *testing.T, o Options) (points []string) {
	t.Helper()
	for _, line := range strings.Split(strings.TrimSpace(read(t, o, resultsFile)), "\n")[1:] {
		points = append(points, strings.Join(strings.Split(line, ",")[4:7], " "))
	}
	return points
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want %q", err, want)
	}
}

func TestAnInterruptedSweepResumes(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	var requests atomic.Int32
	o := options(t, llmtest.Server{Template: 1, Admit: func(_ *http.Request, _ string, tokens int) error {
		if tokens > 1 && requests.Add(1) == 3*4+2 {
			interrupt()
		}
		return nil
	}})
	all := []string{"8 2 1", "8 3 1", "16 2 1", "16 3 1", "8 2 2", "8 3 2", "16 2 2", "16 3 2"}
	wantError(t, Sweep(ctx, o), "the 5 combinations that are left")
	if got := saved(t, o); !slices.Equal(got, all[:3]) {
		t.Fatalf("saved %q", got)
	}
	before := read(t, o, resultsFile)

	changed := o
	changed.NumPrompts = 5
	wantError(t, Sweep(t.Context(), changed), `--num-prompts was "4" and is now "5"`)

	asSpreadsheet := "\ufeff" + strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(before)
	if err := os.WriteFile(filepath.Join(o.LogDir, resultsFile), []byte(asSpreadsheet), 0o666); err != nil {
		t.Fatal(err)
	}
	requests.Store(100)
	if err := Sweep(t.Context(), o); err != nil {
		t.Fatal(err)
	}
	after := read(t, o, resultsFile)
	if got := saved(t, o); !slices.Equal(got, all) || !strings.HasPrefix(after, before) || requests.Load() != 100+5*4 {
		t.Errorf("after %d more requests:\n%s\nwhich was:\n%s", requests.Load()-100, after, before)
	}
	const header = "Runtime,Optimizations,TP,Model,Input Sequence Length,Output Sequence Length,Concurrency,Mean TTFT,Mean TPOT,Output Token Throughput,Request Throughput,RAM Utilization,"
	if !strings.HasPrefix(after, header) || !strings.Contains(after, ",NA,'=m<b>,") || !strings.HasSuffix(after, ",16,0,3,0\n") {
		t.Errorf("results.csv is\n%s", after)
	}
	if page := read(t, o, reportFile); !strings.Contains(page, "=m&lt;b&gt;") || !strings.Contains(page, "16 in, 3 out") {
		t.Errorf("report.html is\n%s", page)
	}
}

func TestAFailedCombinationDoesNotStopTheRest(t *testing.T) {
	o := options(t, llmtest.Server{Admit: func(_ *http.Request, prompt string, tokens int) error {
		if len(strings.Fields(prompt))+tokens > 18 {
			return errors.New("the context is too long")
		}
		return nil
	}})
	wantError(t, Sweep(t.Context(), o), "2 of 8 combinations failed")
	if got := saved(t, o); len(got) != 6 || !strings.Contains(read(t, o, clientLog), "the context is too long") {
		t.Errorf("saved %q, and logged\n%s", got, read(t, o, clientLog))
	}
}

func TestOtherResultsAreNotOverwritten(t *testing.T) {
	o := options(t, llmtest.Server{})
	if err := os.WriteFile(filepath.Join(o.LogDir, resultsFile), []byte("mine"), 0o666); err != nil {
		t.Fatal(err)
	}
	if wantError(t, Sweep(t.Context(), o), "choose another --log-dir"); read(t, o, resultsFile) != "mine" {
		t.Error("results.csv was changed")
	}
}

func TestASilentServerTimesOut(t *testing.T) {
	o := options(t, llmtest.Server{Admit: func(r *http.Request, _ string, _ int) error {
		<-r.Context().Done()
		return r.Context().Err()
	}})
	o.Timeout = 10 * time.Millisecond
	if wantError(t, Sweep(t.Context(), o), "8 of 8"); !strings.Contains(read(t, o, clientLog), "sent nothing for 10ms") {
		t.Error(read(t, o, clientLog))
	}
}

func noSecretIn(t *testing.T, o Options, err error) {
	t.Helper()
	texts := []string{fmt.Sprint(err), fmt.Sprint(o.Out)}
	files, _ := os.ReadDir(o.LogDir)
	for _, file := range files {
		texts = append(texts, read(t, o, file.Name()))
	}
	for _, text := range texts {
		if strings.Contains(text, "s3cr") {
			t.Errorf("a secret is in:\n%s", text)
		}
	}
}

func TestAServerThatEchoesKeysLeaksNone(t *testing.T) {
	o := options(t, llmtest.Server{Admit: func(r *http.Request, _ string, tokens int) error {
		if tokens == 3 && r.Header.Get("Authorization") == "Bearer s3cr-key" {
			return fmt.Errorf("bad %s %s", r.Header.Get("Authorization"), r.Header.Get("X-Auth-Token"))
		}
		return nil
	}})
	o.APIKey, o.Headers, o.ExtraBody = "s3cr-key", []string{"X-Auth-Token=s3cr-header"}, `{"api_key": "s3cr-body"}`
	o.BaseURL = strings.Replace(o.BaseURL, "//", "//me:s3cr-url@", 1)
	err := Sweep(t.Context(), o)
	if noSecretIn(t, o, err); !strings.Contains(read(t, o, clientLog), "bad Bearer [redacted] [redacted]") {
		t.Error(read(t, o, clientLog))
	}
}

func TestAServerThatDiesLeavesItsLogAndNoChildOrSecret(t *testing.T) {
	ports, err := launch.FreePorts(1)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("MY_PASSWORD", "s3cr-env")
	o := options(t, nil)
	o.BaseURL, o.Port, o.HFToken = "", ports[0], "s3cr-hub"
	o.ServerCommand = `sh -c 'sleep 600 >/dev/null 2>&1 & echo $!; printf %.2s $HF_TOKEN; sleep 0.1; echo ${HF_TOKEN#??} "$@"; printf $MY_PASSWORD; exit 3' sh`
	o.ServerArgs = `--max-num-batched-tokens 77 --api-key s3cr-one s3cr-\'two --hf-token=s3cr-three`
	err = Sweep(t.Context(), o)
	wantError(t, err, "the server ended (exit status 3)")
	noSecretIn(t, o, err)
	log, child := read(t, o, serverLog), 0
	if _, err := fmt.Sscan(log, &child); err != nil || !strings.Contains(log, "[redacted] --max-num-batched-tokens 77 --api-key [redacted] [redacted]") {
		t.Fatalf("the server's log is %q", log)
	}
	for deadline := time.Now().Add(20 * time.Second); syscall.Kill(child, 0) == nil; time.Sleep(10 * time.Millisecond) {
		if state, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", child)); bytes.Contains(state, []byte(") Z")) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("the server's child outlived it")
		}
	}
}
