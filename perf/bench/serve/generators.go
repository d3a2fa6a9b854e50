package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const wrkScript = `
wrk.method, wrk.body = "POST", io.open(%q, "rb"):read("*a")
local copies, requests, n = %d, {}, 0
if copies > 0 then
  function init() for i = 1, copies do requests[i] = wrk.format(nil, (wrk.path:gsub("/infer", (i - 1) .. "/infer"))) end end
  function request() n = n %% copies + 1 return requests[n] end
end
function done(s, latency)
  local e = s.errors
  print("RESULT", s.requests, s.duration, e.status + e.connect + e.read + e.write, latency:percentile(50), latency:percentile(99))
end`

func (t *target) headerFlags() (flags []string) {
	for name := range t.header {
		flags = append(flags, "-H", name+": "+t.header.Get(name))
	}
	return flags
}

func (t *target) wrk(ctx context.Context, length time.Duration) (res result, calls int, err error) {
	body, script := filepath.Join(t.scratch, "body"), filepath.Join(t.scratch, "post.lua")
	if err := errors.Join(os.WriteFile(body, t.body, 0o666), os.WriteFile(script, fmt.Appendf(nil, wrkScript, body, t.copies), 0o666)); err != nil {
		return res, 0, err
	}
	args := append(t.headerFlags(), "-t1", "-c", strconv.Itoa(t.inFlight), "-d", fmt.Sprint(max(length.Seconds(), 1)), "--timeout", "20", "-s", script, t.url())
	n, err := numbers(ctx, `RESULT\s(\d+)\s(\d+)\s0\s(\d+)\s(\d+)`, "wrk", args...)
	if err != nil {
		return res, 0, err
	}
	return result{rate: n[0] / n[1] * 1e6, p50: n[2] / 1e3, p99: n[3] / 1e3}, int(n[0]), nil
}

// h2load makes a number of calls rather than running for a time, because Triton can die when a gRPC client hangs up.
func (t *target) h2load(ctx context.Context, length time.Duration) (res result, calls int, err error) {
	if length == 0 {
		for elapsed := 0.0; elapsed < 0.2 && err == nil; elapsed = float64(calls) / res.rate {
			res, calls, err = t.h2loadCalls(ctx, max(4*calls, 2*t.inFlight))
		}
		return res, calls, err
	}
	return t.h2loadCalls(ctx, max(int(cmp.Or(t.pace, t.rate)*length.Seconds()), 2*t.inFlight))
}

func (t *target) h2loadCalls(ctx context.Context, calls int) (res result, _ int, err error) {
	body, log := filepath.Join(t.scratch, "body"), filepath.Join(t.scratch, "latencies")
	if err := errors.Join(os.WriteFile(body, t.body, 0o666), os.WriteFile(log, nil, 0o666)); err != nil {
		return res, 0, err
	}
	connections, args := min(t.inFlight, 4), t.headerFlags()
	if !t.wire.isGRPC() {
		connections, args = t.inFlight, append(args, "--h1")
	}
	if t.pace > 0 {
		args = append(args, "--rps", fmt.Sprint(t.pace/float64(connections)))
	}
	args = append(args, "-t1", "-c", strconv.Itoa(connections), "-m", strconv.Itoa(t.inFlight/connections), "-n", strconv.Itoa(calls), "-d", body, "--log-file", log, t.url())
	n, err := numbers(ctx, `(?s)finished in \S+ ([\d.]+) req/s.* 0 failed, 0 errored`, "h2load", args...)
	if err != nil {
		return res, 0, err
	}
	text, err := os.ReadFile(log)
	if err != nil {
		return res, 0, err
	}
	var latencies []float64
	for line := range strings.Lines(string(text)) {
		micros, _ := strconv.ParseFloat(strings.Fields(line)[2], 64)
		latencies = append(latencies, micros/1e3)
	}
	return result{rate: n[0], p50: quantile(latencies, 0.5), p99: quantile(latencies, 0.99)}, calls, nil
}

// numbers runs a program and returns what the pattern's groups find in its output.
func numbers(ctx context.Context, pattern, program string, args ...string) (values []float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	match := regexp.MustCompile(pattern).FindStringSubmatch(string(out))
	if err != nil || match == nil {
		return nil, errors.Join(err, fmt.Errorf("%s did not run cleanly:\n%s", program, out))
	}
	for _, text := range match[1:] {
		value, _ := strconv.ParseFloat(text, 64)
		values = append(values, value)
	}
	return values, nil
}
