package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/perf/llm/llmtest"
	"github.com/neso/neso/perf/sheet"
)

// compared are the columns of results.csv, and their names in the results of vLLM's benchmark.
var compared = [][2]string{
	{"Mean TTFT", "mean_ttft_ms"}, {"Mean TPOT", "mean_tpot_ms"}, {"Mean ITL", "mean_itl_ms"},
	{"Output Token Throughput", "output_throughput"}, {"Request Throughput", "request_throughput"},
}

type combination struct{ concurrency, input, output, prompts int }

func checkSweep(ctx context.Context, dir string) error {
	const first, step = 100.0, 20.0 // ms
	known := httptest.NewServer(llmtest.Server{First: first * time.Millisecond, Step: step * time.Millisecond, Template: 1})
	defer known.Close()
	for _, c := range []combination{{1, 128, 32, 4}, {64, 128, 32, 256}} {
		requests := 1000 * float64(c.concurrency) / (first + step*float64(c.output-1))
		if err := sweepAgainst(ctx, dir, known.URL, "known timing", c, 0.05, []float64{first, step, step, requests * float64(c.output), requests}); err != nil {
			return err
		}
	}
	if *vllm == "" {
		return nil
	}
	url, stop, err := startVLLM(ctx, dir)
	if err != nil {
		return err
	}
	defer stop()
	for _, c := range pick([]combination{{1, 64, 16, 8}, {4, 64, 16, 16}}, []combination{{1, 64, 32, 24}, {4, 64, 32, 48}, {8, 128, 64, 64}}) {
		theirs, err := benchmarkVLLM(ctx, dir, url, c)
		if err != nil {
			return err
		}
		if err := sweepAgainst(ctx, dir, url, "vLLM's benchmark", c, 0.1, theirs); err != nil {
			return err
		}
	}
	return nil
}

// sweepAgainst runs one combination, and shows each compared figure beside its reference.
func sweepAgainst(ctx context.Context, dir, url, name string, c combination, bound float64, reference []float64) error {
	dir = filepath.Join(dir, fmt.Sprint(name, c))
	flags := fmt.Sprintf("--model smol --base-url %s --concurrencies %d --input-lengths %d --output-lengths %d --num-prompts %d --num-warmups %[2]d", url, c.concurrency, c.input, c.output, c.prompts)
	if out, err := exec.CommandContext(ctx, *neso, append([]string{"sweep", "--log-dir", dir}, strings.Fields(flags)...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("neso sweep: %w\n%s", err, out)
	}
	text, err := os.ReadFile(filepath.Join(dir, "results.csv"))
	if err != nil {
		return err
	}
	table, err := sheet.Parse(text, "Concurrency")
	if err != nil {
		return err
	}
	row := table.Rows[0]
	fmt.Printf("neso sweep against %s: concurrency %d, %s tokens in, %s out\n", name, c.concurrency, row.Text("Mean Input Tokens"), row.Text("Mean Output Tokens"))
	for i, names := range compared {
		ours, err := row.Number(names[0])
		if err != nil {
			return err
		}
		fmt.Printf("  %-24s %s\n", names[0], against(ours, reference[i], bound))
	}
	return nil
}

// python runs vLLM's Python, on loopback alone and with its usage reports off.
func python(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(*vllm, "bin", "python"), args...)
	cmd.Env = append(os.Environ(), "VLLM_NO_USAGE_STATS=1", "DO_NOT_TRACK=1", "HF_HUB_OFFLINE=1", "VLLM_HOST_IP=127.0.0.1", "GLOO_SOCKET_IFNAME=lo", "VLLM_CPU_KVCACHE_SPACE=1")
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, 30*time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	return cmd
}

// startVLLM starts the one server that both clients measure. It prefills one prompt a step;
// otherwise a race between arrivals decides whether a prefill counts in TTFT or in another
// request's TPOT. It has no prefix cache, which the warm-up of vLLM's benchmark would fill.
func startVLLM(ctx context.Context, dir string) (url string, stop func(), err error) {
	ports, err := launch.FreePorts(1)
	if err != nil {
		return "", nil, err
	}
	port := strconv.Itoa(ports[0])
	ctx, cancel := context.WithCancel(ctx)
	cmd := python(ctx, "-m", "vllm.entrypoints.openai.api_server", "--model", filepath.Join(*vllm, "smol"), "--served-model-name", "smol",
		"--host", "127.0.0.1", "--port", port, "--max-model-len", "512", "--enforce-eager", "--dtype", "float32",
		"--max-num-batched-tokens", "72", "--max-num-seqs", "8", "--no-enable-prefix-caching")
	cmd.Dir = dir
	var log []byte
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		log, _ = cmd.CombinedOutput() // it always ends by a signal or a failure
	}()
	url, stop = "http://"+net.JoinHostPort("127.0.0.1", port), func() { cancel(); <-ended }
	for {
		if resp, err := http.Get(url + "/health"); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
			return url, stop, nil
		}
		select {
		case <-ended:
			cancel()
			return "", nil, fmt.Errorf("vLLM ended before it was ready:\n%s", log)
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func benchmarkVLLM(ctx context.Context, dir, url string, c combination) (figures []float64, err error) {
	result := filepath.Join(dir, "vllm.json")
	flags := fmt.Sprintf("--backend vllm --served-model-name smol --dataset-name random --ignore-eos --disable-tqdm --save-result --base-url %s "+
		"--max-concurrency %d --random-input-len %d --random-output-len %d --num-prompts %d --num-warmups %[2]d --seed %[2]d", url, c.concurrency, c.input, c.output, c.prompts)
	args := append([]string{here + "vllm_benchmark.py", "--model", filepath.Join(*vllm, "smol"), "--result-filename", result}, strings.Fields(flags)...)
	if out, err := python(ctx, args...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("vLLM's benchmark: %w\n%s", err, out)
	}
	text, err := os.ReadFile(result)
	if err != nil {
		return nil, err
	}
	var fields map[string]any
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, err
	}
	for _, names := range compared {
		figure, ok := fields[names[1]].(float64)
		if !ok {
			return nil, fmt.Errorf("vLLM's results have no %s", names[1])
		}
		figures = append(figures, figure)
	}
	return figures, nil
}
