package main

import (
	"context"
	"errors"
	"fmt"
)

// scaling shows what ten times the tensor size, models or connections costs our server.
func scaling(ctx context.Context, scratch string) (err error) {
	if !selected("scaling") {
		return nil
	}
	fmt.Println("\n| From | To | CPU each, times | p50 | Memory | Start |\n|---|---|--:|--:|--:|--:|")
	for _, sized := range []func(times int) row{
		func(n int) row { return load(httpJSON, n*100e3, 4, "echo") },
		func(n int) row { return load(httpBinary, n*6e6, 2, "echo") },
		func(n int) row { return load(grpcUnary, n*6e6, 2, "echo") },
		func(n int) row { return load(grpcUnary, n*6e6, 2, "py_echo") },
		func(n int) row { return row{wire: httpJSON, bytes: 64, inFlight: 32, model: "echo", copies: n * 100} },
		func(n int) row { return load(httpJSON, 64, n*100, "echo_batched") },
	} {
		err = errors.Join(err, growth(ctx, scratch, sized(1), sized(10)))
	}
	return err
}

func growth(ctx context.Context, scratch string, from, to row) (err error) {
	var targets [2]*target
	for i, r := range []row{from, to} {
		if targets[i], err = start(ctx, scratch, *neso, true, r); err != nil {
			return err
		}
		defer targets[i].stop()
	}
	got, err := alternate(ctx, targets)
	if err == nil {
		fmt.Printf("| %v | %v | %.1f | %.1f | %.1f | %.1f |\n", from, to, got[1].cpu/got[0].cpu, got[1].p50/got[0].p50,
			got[1].memory/got[0].memory, float64(targets[1].startUp)/float64(targets[0].startUp))
	}
	return err
}
