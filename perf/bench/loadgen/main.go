// Command loadgen compares `neso perf` with perf_analyzer and h2load, side by side on the same servers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"text/tabwriter"

	"github.com/neso/neso/perf/launch"
)

// A bench is the programs under comparison and the servers that they load.
type bench struct {
	ours, theirs string // both take perf_analyzer's flags
	triton, neso *launch.Server
	scratch      string
	window       int // milliseconds
	rounds       int
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	peers := flag.String("peers", ".deps/triton", "the `folder` that `make triton` made")
	only := flag.String("run", "", "only the parts that match this `pattern`: agreement, cpu, large, rate")
	short := flag.Bool("short", false, "just check that it works")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := &bench{ours: "bin/perf_analyzer", theirs: filepath.Join(*peers, "bin", "perf_analyzer"), window: 1500, rounds: 3}
	if *short {
		b.window, b.rounds = 400, 1
	}
	if b.scratch, err = os.MkdirTemp("", "loadgen"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	echo := []string{"--model-repository=perf/bench/peers/models", "--model-control-mode=explicit", "--load-model=echo", "--load-model=echo_batched"}
	triton := append([]string{filepath.Join(*peers, "bin", "tritonserver"), "--model-repository=perf/bench/loadgen/models",
		"--load-model=sleep", "--load-model=sleep_sequence", "--load-model=sleep_stream"}, echo...)
	if b.triton, err = launch.Start(ctx, triton...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.triton.Stop()) }()
	if b.neso, err = launch.Start(ctx, append([]string{"bin/tritonserver"}, echo...)...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.neso.Stop()) }()

	for _, part := range []struct {
		name string
		run  func(context.Context, io.Writer) error
	}{{"agreement", b.agreement}, {"cpu", b.cpu}, {"rate", b.rate}, {"large", b.large}} {
		if wanted.MatchString(part.name) {
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			if err := errors.Join(part.run(ctx, table), table.Flush()); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
			fmt.Println()
		}
	}
	return nil
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
