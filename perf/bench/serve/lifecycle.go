package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// A trial starts one of the servers and returns some figures.
type trial func(program string) ([]float64, error)

// figures alternates a trial between the servers and prints the median of each figure.
func figures(rounds int, names []string, try trial) error {
	values := [2][][]float64{make([][]float64, len(names)), make([][]float64, len(names))}
	for range rounds {
		for i, program := range programs() {
			got, err := try(program)
			if err != nil {
				return fmt.Errorf("%s: %w", program, err)
			}
			for n, value := range got {
				values[i][n] = append(values[i][n], value)
			}
		}
	}
	fmt.Println("\n| | Neso | Triton |\n|---|--:|--:|")
	for n, name := range names {
		fmt.Printf("| %s | %.4g | %.4g |\n", name, quantile(values[0][n], 0.5), quantile(values[1][n], 0.5))
	}
	return nil
}

func lifecycle(ctx context.Context, scratch string) error {
	if !selected("lifecycle") {
		return nil
	}
	repository := filepath.Join(scratch, "four")
	for _, name := range []string{"echo", "echo_batched", "py_echo", "py_echo_batched"} {
		if err := os.CopyFS(filepath.Join(repository, name), os.DirFS(filepath.Join(modelsDir, name))); err != nil {
			return err
		}
	}
	names := []string{"Ready with two echo and two Python echo models, ms", "Memory then, MiB", "Idle CPU, ms a second", "Reload of py_echo, ms", "Load of py_echo, ms"}
	return figures(min(*runs, 3), names, func(program string) ([]float64, error) {
		start := time.Now()
		since := func() float64 {
			defer func() { start = time.Now() }()
			return time.Since(start).Seconds() * 1e3
		}
		s, err := serve(ctx, program, repository, "--model-control-mode=explicit", "--load-model=*")
		if err != nil {
			return nil, err
		}
		defer kill(s)
		ready := since()
		time.Sleep(500 * time.Millisecond)
		before := usageOf(true, s)
		time.Sleep(2 * time.Second)
		got := []float64{ready, before.memory, (usageOf(false, s).cpu - before.cpu).Seconds() * 1e3 / 2}
		if err := os.Chtimes(filepath.Join(repository, "py_echo/1/model.py"), time.Now(), time.Now()); err != nil {
			return nil, err
		}
		since()
		for _, verb := range []string{"load", "unload", "load"} {
			if err := post(ctx, s, "/v2/repository/models/py_echo/"+verb, ""); err != nil {
				return nil, err
			}
			if took := since(); verb == "load" {
				got = append(got, took)
			} else {
				time.Sleep(1500 * time.Millisecond) // Triton answers before it has unloaded
				since()
			}
		}
		return got, nil
	})
}

// uneven drives a 5 ms and a 50 ms instance of one model with the real perf_analyzer.
func uneven(ctx context.Context) error {
	if !selected("uneven") {
		return nil
	}
	names := []string{"Uneven instances at 100 Poisson requests a second: mean, ms", "p95, ms", "Saturated, requests a second"}
	return figures(min(*runs, 3), names, func(program string) ([]float64, error) {
		s, err := serve(ctx, program, "perf/bench/peers/uneven")
		if err != nil {
			return nil, err
		}
		defer kill(s)
		analyze := func(pattern string, flags ...string) ([]float64, error) {
			return numbers(ctx, pattern, *peers+"/bin/perf_analyzer", append(flags, "-m", "uneven", "-u", s.GRPC, "-i", "grpc", "--async", "-s", "999")...)
		}
		latency, err := analyze(`(?s)Avg latency: (\d+).*p95 latency: (\d+)`, "--request-rate-range", "100", "--request-distribution", "poisson", "-p", "2000")
		if err != nil {
			return nil, err
		}
		rate, err := analyze(`Throughput: ([\d.]+)`, "--concurrency-range", "32", "-p", "1000")
		return append([]float64{latency[0] / 1e3, latency[1] / 1e3}, rate...), err
	})
}
