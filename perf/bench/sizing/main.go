// Command sizing checks the planner, the tuner and the sweep against measurements.
// Run it on a quiet machine, through make bench-plan, bench-tune or bench-sweep.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"syscall"
)

var (
	short  = flag.Bool("short", false, "finish in about two minutes for each model, with fewer and noisier figures")
	neso   = flag.String("neso", "bin/neso", "the `program` to check")
	yolo   = flag.String("yolo", "", "YOLO11n, as an ONNX `file` with free sizes; empty to leave it out")
	miniLM = flag.String("minilm", "", "all-MiniLM-L6-v2, as an ONNX `file`; empty to leave it out")
	vllm   = flag.String("vllm", "", "the `folder` that install-vllm made; empty to leave it out")
)

// here is this program's folder, from the root of the checkout.
const here = "perf/bench/sizing/"

func main() {
	flag.Parse()
	log.SetFlags(0)
	check := map[string]func(context.Context, string) error{"plan": checkPlan, "tune": checkTune, "sweep": checkSweep}[flag.Arg(0)]
	if check == nil {
		log.Fatal("usage: sizing [flags] plan|tune|sweep")
	}
	dir, err := os.MkdirTemp("", "sizing-")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = errors.Join(check(ctx, dir), os.RemoveAll(dir))
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// pick returns the value for the length of run that was asked for.
func pick[T any](ifShort, otherwise T) T {
	if *short {
		return ifShort
	}
	return otherwise
}

// against shows a figure beside its reference, and whether they agree within a share of it.
func against(got, reference, bound float64) string {
	miss := got/reference - 1
	return fmt.Sprintf("%9.2f against %9.2f  %+6.1f%%  %s", got, reference, 100*miss, verdict(math.Abs(miss) <= bound, bound))
}

func verdict(ok bool, bound float64) string {
	if ok {
		return fmt.Sprintf("within %g%%", 100*bound)
	}
	return fmt.Sprintf("NOT within %g%%", 100*bound)
}
