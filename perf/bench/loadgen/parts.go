package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/grpcwire"
	"github.com/neso/neso/protocol/pb"
)

var modes = []struct{ name, flags string }{
	{"concurrency", "-m sleep --concurrency-range 4"},
	{"rate", "-i grpc -m sleep --request-rate-range 30"},
	{"sequence", "-m sleep_sequence --concurrency-range 2"},
	{"streaming", "-i grpc -m sleep_stream --streaming --concurrency-range 2"},
	{"shared memory", "-m sleep --shared-memory system -b 2"},
}

func (b *bench) agreement(ctx context.Context, out io.Writer) error {
	fmt.Fprintln(out, "Triton, a 20 ms model: ours / perf_analyzer's\nMode\tinfer/s\tp50, µs\tp90\tp95\tp99\tWidest gap\tWithin 5%\tSame CSV header\tSame console lines")
	for _, mode := range modes {
		var outcomes [2]outcome
		var figures [2][]float64
		_, err := b.analyze(ctx, b.ours, b.triton, 200, mode.flags) // a Python model's first request is slow
		for i, program := range []string{b.ours, b.theirs} {
			if err == nil {
				outcomes[i], err = b.analyze(ctx, program, b.triton, b.window, mode.flags)
			}
			if err == nil {
				figures[i], err = outcomes[i].numbers("Inferences/Second", "p50 latency", "p90 latency", "p95 latency", "p99 latency")
			}
		}
		if err != nil {
			return err
		}
		fmt.Fprint(out, mode.name)
		widest := 0.0
		for i, ours := range figures[0] {
			fmt.Fprintf(out, "\t%.5g / %.5g", ours, figures[1][i])
			widest = max(widest, math.Abs(ours/figures[1][i]-1))
		}
		fmt.Fprintf(out, "\t%.1f%%\t%s\t%s\t%s\n", 100*widest, verdict(widest <= 0.05), verdict(outcomes[0].header() == outcomes[1].header()), verdict(outcomes[0].layout() == outcomes[1].layout()))
	}
	return nil
}

// cpu divides each process's whole time, its start included, by the requests that the server counted.
func (b *bench) cpu(ctx context.Context, out io.Writer) error {
	client, err := kserve.Dial(b.triton.GRPC)
	if err != nil {
		return err
	}
	defer client.Close()
	var counted uint64
	costOf := func(program, flags string) (float64, error) {
		o, err := b.analyze(ctx, program, b.triton, b.window/3, flags)
		if err != nil {
			return 0, err
		}
		stats, err := client.ModelStatistics(ctx, "echo_batched", "")
		if err != nil {
			return 0, err
		}
		requests := stats[0].InferenceCount - counted
		counted += requests
		return float64(o.cpu.Microseconds()) / float64(requests), nil
	}
	fmt.Fprintf(out, "Triton, 64-byte tensors: CPU µs a request, median of %d\nProtocol\tIn flight\tOurs\tperf_analyzer\tRatio\tHalf or less\n", b.rounds)
	for _, protocol := range []string{"http", "grpc"} {
		for _, inFlight := range []int{1, 8, 32} {
			var costs [2][]float64
			for turn := range 2 * b.rounds {
				cost, err := costOf([]string{b.ours, b.theirs}[turn%2], fmt.Sprintf("-i %s -m echo_batched --shape INPUT0:16 --concurrency-range %d", protocol, inFlight))
				if err != nil {
					return err
				}
				costs[turn%2] = append(costs[turn%2], cost)
			}
			ours, theirs := median(costs[0]), median(costs[1])
			fmt.Fprintf(out, "%s\t%d\t%.1f\t%.1f\t%.2f\t%s\n", protocol, inFlight, ours, theirs, ours/theirs, verdict(ours <= theirs/2))
		}
	}
	return nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (b *bench) rate(ctx context.Context, out io.Writer) error {
	const target = 10_000
	fmt.Fprintln(out, "Neso, 10,000 requests a second: rate achieved\nFlags\tOurs\tperf_analyzer\tWithin 1%")
	for _, flags := range []string{"-i http", "-i grpc", "-i http --async", "-i grpc --async"} {
		all := fmt.Sprintf("%s -m echo --shape INPUT0:16 --request-rate-range %d", flags, target)
		ours, _, err := b.throughput(ctx, b.ours, b.neso, b.window/2, all)
		if err != nil {
			return err
		}
		theirs := "failed" // it can, once it falls behind
		if rate, _, err := b.throughput(ctx, b.theirs, b.neso, b.window/2, all); err == nil {
			theirs = fmt.Sprintf("%.1f", rate)
		}
		fmt.Fprintf(out, "%s\t%.1f\t%s\t%s\n", flags, ours, theirs, verdict(math.Abs(ours/target-1) <= 0.01))
	}
	return nil
}

func (b *bench) throughput(ctx context.Context, program string, server *launch.Server, window int, flags string) (rate, memory float64, err error) {
	o, err := b.analyze(ctx, program, server, window, flags)
	if err != nil {
		return 0, 0, err
	}
	figures, err := o.numbers("Inferences/Second")
	if err != nil {
		return 0, 0, err
	}
	return figures[0], o.memory, nil
}

const (
	largeElements = 3 * 800 * 800
	largeInFlight = 4
)

func (b *bench) large(ctx context.Context, out io.Writer) error {
	flags := fmt.Sprintf("-i grpc -m echo --shape INPUT0:%d --concurrency-range %d", largeElements, largeInFlight)
	fmt.Fprintf(out, "7.7 MB over gRPC, %d in flight: requests a second, median of %d\n", largeInFlight, b.rounds)
	fmt.Fprintln(out, "Server\tOurs\th2load\tRatio\t85% or more\tOur MiB\tUnder 200\tperf_analyzer\tIts MiB")
	for i, server := range []*launch.Server{b.triton, b.neso} {
		var ours, h2load []float64
		peak := 0.0
		for range b.rounds {
			rate, memory, err := b.throughput(ctx, b.ours, server, b.window/3, flags)
			if err != nil {
				return err
			}
			ours, peak = append(ours, rate), max(peak, memory)
			if rate, err = b.h2load(ctx, server, max(int(rate*1.2*float64(b.window)/1000), largeInFlight)); err != nil {
				return err
			}
			h2load = append(h2load, rate)
		}
		theirs, theirMemory, err := b.throughput(ctx, b.theirs, server, 500, flags) // briefly, as it keeps every tensor
		if err != nil {
			return err
		}
		ratio := median(ours) / median(h2load)
		fmt.Fprintf(out, "%s\t%.1f\t%.1f\t%.2f\t%s\t%.0f\t%s\t%.1f\t%.0f\n", []string{"Triton", "Neso"}[i],
			median(ours), median(h2load), ratio, verdict(ratio >= 0.85), peak, verdict(peak < 200), theirs, theirMemory)
	}
	return nil
}

var h2loadRate = regexp.MustCompile(`(?s)finished in \S+ ([\d.]+) req/s.* 0 failed, 0 errored`)

// h2load sends the large request that `neso perf` does.
func (b *bench) h2load(ctx context.Context, server *launch.Server, requests int) (float64, error) {
	model := &workload.Model{Name: "echo", MaxBatch: 1, Inputs: []workload.Port{{Name: "INPUT0", Type: protocol.FP32, Shape: protocol.Shape{largeElements}}}}
	data, err := workload.Generate(model, workload.Options{})
	if err != nil {
		return 0, err
	}
	message, err := grpcwire.Codec{}.Marshal(data.Request(0))
	if err != nil {
		return 0, err
	}
	body := filepath.Join(b.scratch, "body")
	if err := os.WriteFile(body, append(binary.BigEndian.AppendUint32([]byte{0}, uint32(message.Len())), message.Materialize()...), 0o666); err != nil {
		return 0, err
	}
	text, err := exec.CommandContext(ctx, "h2load", "-c", strconv.Itoa(largeInFlight), "-n", strconv.Itoa(requests), "-d", body,
		"-H", "content-type: application/grpc", "-H", "te: trailers", "http://"+server.GRPC+pb.GRPCInferenceService_ModelInfer_FullMethodName).CombinedOutput()
	match := h2loadRate.FindSubmatch(text)
	if err != nil || match == nil {
		return 0, fmt.Errorf("h2load failed (%v):\n%s", err, text) //nolint:errorlint // it may be nil
	}
	return strconv.ParseFloat(string(match[1]), 64)
}
