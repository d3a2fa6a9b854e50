package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/perf/sheet"
)

// An outcome is what one load generator printed, wrote and used.
type outcome struct {
	console, csv string
	cpu          time.Duration
	memory       float64 // peak RSS, in MiB
}

// analyze runs a program for exactly three windows. Flags that start with -i grpc get the gRPC port.
func (b *bench) analyze(ctx context.Context, program string, server *launch.Server, window int, flags string) (o outcome, err error) {
	address, csv := server.HTTP, filepath.Join(b.scratch, "results.csv")
	if strings.HasPrefix(flags, "-i grpc") {
		address = server.GRPC
	}
	if program, err = filepath.Abs(program); err != nil {
		return o, err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, strings.Fields(fmt.Sprintf("%s -u %s -p %d -s 999999 -f %s", flags, address, window, filepath.Base(csv)))...)
	cmd.Dir, cmd.Stderr = b.scratch, &stderr
	console, err := cmd.Output()
	if err != nil {
		return o, fmt.Errorf("%v: %w\n%s%s", cmd, err, console, &stderr)
	}
	text, err := os.ReadFile(csv)
	state := cmd.ProcessState
	return outcome{string(console), string(text), state.UserTime() + state.SystemTime(), float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024}, err
}

// numbers returns columns of the first result.
func (o outcome) numbers(columns ...string) ([]float64, error) {
	table, err := sheet.Parse([]byte(o.csv), "Inferences/Second")
	if err != nil {
		return nil, err
	}
	return table.Rows[0].Numbers(columns...)
}

func (o outcome) header() string {
	header, _, _ := strings.Cut(o.csv, "\n")
	return header
}

var (
	figure = regexp.MustCompile(`\b\d+(\.\d+)?(e[-+]\d+)?\b`)
	// These lines are our additions, or come and go with the machine's load.
	incidental = regexp.MustCompile(`(?m)^ *(Achieved rate|Latency from when due|Avg send request rate|\[WARNING\] Perf Analyzer).*\n`)
	// perf_analyzer has since corrected the first, and times the last response as we do.
	rewording = strings.NewReplacer("inference requests per seconds", "inference requests per second", "using the first response", "using the last response")
)

// layout returns the console's lines without their figures.
func (o outcome) layout() string {
	return figure.ReplaceAllString(rewording.Replace(incidental.ReplaceAllString(o.console, "")), "N")
}
