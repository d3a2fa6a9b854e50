package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/neso/neso/perf/tune"
	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
)

// checkTune tunes models that have no config, and then measures each whole grid.
func checkTune(ctx context.Context, dir string) error {
	tokens := protocol.Shape{64}
	for _, m := range []struct {
		name, source string
		limit        time.Duration
		shapes       map[string]protocol.Shape
	}{
		{"yolo11n", *yolo, 500 * time.Millisecond, map[string]protocol.Shape{"images": {3, 384, 640}}},
		{"minilm", *miniLM, 200 * time.Millisecond, map[string]protocol.Shape{"input_ids": tokens, "attention_mask": tokens, "token_type_ids": tokens}},
	} {
		if m.source == "" {
			fmt.Printf("%s is left out: no file was given\n", m.name)
			continue
		}
		weights, err := filepath.Abs(m.source)
		version := filepath.Join(dir, m.name, "1")
		if err := errors.Join(err, os.MkdirAll(version, 0o777), os.Symlink(weights, filepath.Join(version, "model.onnx"))); err != nil {
			return err
		}
		o := tune.Options{
			Repository: dir, Model: m.name, Server: []string{*neso, "serve"}, Inputs: workload.Options{Batch: 1, Shapes: m.shapes},
			LatencyLimit: m.limit, Percentile: 99, Tolerance: 1e-3, Budget: 5 * time.Minute, Window: time.Second, Rounds: 3, Progress: io.Discard,
		}
		if *short {
			o.Budget, o.Window, o.Rounds = 40*time.Second, 700*time.Millisecond, 2
			o.Space = tune.Space{Instances: []int{1, 2}, Threads: []int{1, 2}, BatchSizes: []int{1, 4}, Delays: []time.Duration{0}}
		}
		if err := againstTheGrid(ctx, o); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return nil
}

// againstTheGrid takes its ratios from the exhaustive run's last rounds, in which
// the tuner's choice, the grid's leaders and the baseline are measured in turns.
func againstTheGrid(ctx context.Context, o tune.Options) error {
	start := time.Now()
	tuned, err := tune.Run(ctx, o)
	if err != nil {
		return err
	}
	fmt.Printf("%s, p99 within %v: the tuner tried %d of %d settings in %v\n", o.Model, o.LatencyLimit, len(tuned.Trials)-1, tuned.Settings, time.Since(start).Round(time.Second))
	o.Exhaustive, o.Budget, o.Rivals = true, 24*time.Hour, []tune.Setting{tuned.Best.Setting}
	all, err := tune.Run(ctx, o)
	if err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	i := slices.IndexFunc(all.Finals, func(t tune.Trial) bool { return t.Setting == tuned.Best.Setting && t.Discarded == nil })
	if i < 0 {
		return fmt.Errorf("the tuner chose %v, which the exhaustive run discarded", tuned.Best.Setting)
	}
	choice := all.Finals[i]
	for i, t := range []tune.Trial{choice, all.Best, all.Baseline} {
		fmt.Printf("  %-15s %8.1f infer/s  p99 %8v  %v\n", []string{"tuner", "grid's best", "auto-completed"}[i], t.Throughput, t.Latency.Round(100*time.Microsecond), t.Setting)
	}
	share := choice.Throughput / all.Best.Throughput
	fmt.Printf("  The tuner's config does %.1f%% of the grid's best (%s), and %.2fx the auto-completed one.\n",
		100*share, verdict(share >= 0.95 && choice.Within, 0.05), choice.Throughput/all.Baseline.Throughput)
	return nil
}
