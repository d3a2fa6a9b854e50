package main

import (
	"context"
	"fmt"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/perf/load"
	"github.com/neso/neso/perf/plan"
	"github.com/neso/neso/protocol"
)

// checkPlan fits a live model as a user would, from a run at a few concurrencies,
// and then compares the predictions with Poisson loads that the fit has not seen.
func checkPlan(ctx context.Context, _ string) error {
	server, err := launch.Start(ctx, *neso, "serve", "--model-repository", here+"models")
	if err != nil {
		return err
	}
	defer server.Stop() //nolint:errcheck // a crash has shown in the requests
	client, err := kserve.Dial(server.GRPC)
	if err != nil {
		return err
	}
	defer client.Close()
	request := &protocol.Request{Model: "timed", Inputs: []protocol.Tensor{kserve.Tensor("x", protocol.Shape{1, 1}, []float32{1})}}
	infer := func(ctx context.Context, _ int) error {
		_, err := client.Infer(ctx, request)
		return err
	}
	for _, concurrency := range []int{1, 8, 24, 48, 64} {
		if _, err := load.Measure(ctx, load.Plan{InFlight: concurrency}, 0, pick(2*time.Second, 5*time.Second), infer); err != nil {
			return err
		}
	}
	fit, err := plan.FitServer(ctx, client, request.Model, "")
	if err != nil {
		return err
	}
	b := fit.Batcher()
	fmt.Printf("The model sleeps 10 + 0.5 n ms. Fitted, with the server's share: %.3f + %.4f n ms, capacity %.0f requests/s.\n", b.Alpha, b.Beta, b.Capacity())
	fmt.Println("Predicted against measured latency, in ms:")
	for i, share := range pick([]float64{0.3, 0.5, 0.7, 0.9}, []float64{0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9}) {
		predicted, err := b.Predict(share * b.Capacity())
		if err != nil {
			return err
		}
		// A queue wanders more slowly as it fills, and so needs longer.
		duration := time.Duration(pick(4.0, 20.0) / (1 - share) * float64(time.Second))
		w, err := load.Measure(ctx, load.Plan{InFlight: 4096, Pacer: load.Poisson(predicted.Rate, uint64(i))}, time.Second, duration, infer)
		if err != nil {
			return err
		}
		fmt.Printf("  load %2.0f%%  mean %s    p99 %s\n", 100*share,
			against(predicted.Mean, 1000*w.FromDue.Mean().Seconds(), 0.1), against(predicted.P99, 1000*w.FromDue.Percentile(99).Seconds(), 0.2))
	}
	return nil
}
