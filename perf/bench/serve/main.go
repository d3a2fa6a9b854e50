// Command serve times Neso beside the real Triton, in alternating runs, with
// default settings and the same models, under wrk and h2load.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/neso/neso/perf/launch"
)

var (
	neso    = flag.String("neso", "bin/tritonserver", "our server")
	peers   = flag.String("peers", ".deps/triton", "the `folder` that `make triton` fills")
	runs    = flag.Int("runs", 5, "runs of each row on each server; figures are medians")
	seconds = flag.Int("seconds", 2, "the length of a run")
	only    = flag.String("only", "", "a `pattern`: run only the sections and rows that match it")
)

func selected(name string) bool { return regexp.MustCompile(*only).MatchString(name) }

// programs returns the two servers: ours first, here and in every pair of figures.
func programs() [2]string { return [2]string{*neso, *peers + "/bin/tritonserver"} }

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	scratch, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	// Python models run on the same interpreter and numpy under both servers.
	if err := os.Setenv("PATH", *peers+"/bin:"+os.Getenv("PATH")); err != nil {
		return err
	}
	more, err := moreRows(scratch)
	if err != nil {
		return err
	}
	defer os.Remove("/dev/shm" + regionKey)
	return errors.Join(table(ctx, scratch, "core", coreRows()), table(ctx, scratch, "more", more),
		lifecycle(ctx, scratch), uneven(ctx), runtimes(ctx, scratch), scaling(ctx, scratch))
}

func table(ctx context.Context, scratch, section string, rows []row) (err error) {
	rows = slices.DeleteFunc(rows, func(r row) bool { return !selected(section + " " + r.String()) })
	if len(rows) == 0 {
		return nil
	}
	header, paced := "| Load, in flight, model | Neso, requests/s | Triton | Ratio | p50 ms | p99 ms | CPU µs each | Memory MiB |", section == "core"
	if paced {
		header += " p99 ms at equal load |"
	}
	fmt.Printf("\n%s\n|---|%s\n", header, strings.Repeat("--:|", strings.Count(header, "|")-2))
	logSum, compared := 0.0, 0
	for _, r := range rows {
		top, equal, rowErr := compare(ctx, scratch, r, paced)
		if rowErr != nil {
			err = errors.Join(err, fmt.Errorf("%v: %w", r, rowErr))
			continue
		}
		ours, theirs := top[0], top[1]
		fmt.Printf("| %v | %.0f | %.0f | **%.2f** | %.3g / %.3g | %.3g / %.3g | %.0f / %.0f | %.0f / %.0f |", r, ours.rate, theirs.rate, ours.rate/theirs.rate,
			ours.p50, theirs.p50, ours.p99, theirs.p99, ours.cpu, theirs.cpu, ours.memory, theirs.memory)
		if paced {
			fmt.Printf(" %.3g / %.3g |", equal[0].p99, equal[1].p99)
		}
		fmt.Println()
		logSum, compared = logSum+math.Log(ours.rate/theirs.rate), compared+1
	}
	fmt.Printf("\nGeometric mean of %d ratios: %.2f\n", compared, math.Exp(logSum/float64(compared)))
	return err
}

// compare runs a row at each server's top rate and, if paced, at half the slower one's.
// It starts both servers afresh, so that the row's memory is its own.
func compare(ctx context.Context, scratch string, r row, paced bool) (top, equal [2]result, err error) {
	var targets [2]*target
	for i, program := range programs() {
		if targets[i], err = start(ctx, scratch, program, i == 0, r); err != nil {
			return top, equal, err
		}
		defer targets[i].stop()
	}
	if top, err = alternate(ctx, targets); err != nil || !paced {
		return top, equal, err
	}
	for _, t := range targets {
		t.pace = min(top[0].rate, top[1].rate) / 2
	}
	equal, err = alternate(ctx, targets)
	return top, equal, err
}

// alternate measures two targets in turn, and returns the medians of each.
func alternate(ctx context.Context, targets [2]*target) ([2]result, error) {
	var results [2][]result
	for range *runs {
		for i, t := range targets {
			res, err := t.measure(ctx, time.Duration(*seconds)*time.Second)
			if err != nil {
				return [2]result{}, fmt.Errorf("%s: %w", t.program, err)
			}
			results[i] = append(results[i], res)
		}
	}
	return [2]result{medians(results[0]), medians(results[1])}, nil
}

func medians(results []result) result {
	of := func(field func(result) float64) float64 {
		var values []float64
		for _, r := range results {
			values = append(values, field(r))
		}
		return quantile(values, 0.5)
	}
	return result{
		rate: of(func(r result) float64 { return r.rate }), cpu: of(func(r result) float64 { return r.cpu }),
		p50: of(func(r result) float64 { return r.p50 }), p99: of(func(r result) float64 { return r.p99 }),
		memory: slices.MaxFunc(results, func(a, b result) int { return int(a.memory - b.memory) }).memory,
	}
}

func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)-1)+0.5)]
}

func serve(ctx context.Context, program, repository string, flags ...string) (*launch.Server, error) {
	return launch.Start(ctx, append([]string{program, "--model-repository", repository}, flags...)...)
}
