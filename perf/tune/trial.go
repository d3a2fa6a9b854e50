package tune

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/load"
)

// A Probe is a measurement at one concurrency.
type Probe struct {
	Concurrency int
	Throughput  float64       // inferences a second
	Latency     time.Duration // at the chosen percentile
	Within      bool          // the latency limit
}

// A Trial is what one run of the server showed about a setting.
type Trial struct {
	Setting
	Probe     // the best of Probes
	Probes    []Probe
	Discarded error // why the setting cannot be used
	took      time.Duration
}

// compareProbes puts the better first: the faster of those within the limit, else the nearer to it.
func compareProbes(a, b Probe) int {
	switch {
	case a.Within && b.Within:
		return cmp.Compare(b.Throughput, a.Throughput)
	case a.Within:
		return -1
	case b.Within:
		return 1
	}
	return cmp.Compare(a.Latency, b.Latency)
}

func compareTrials(a, b Trial) int { return compareProbes(a.Probe, b.Probe) }

// try serves a setting, checks its outputs and measures it.
func (t *tuner) try(ctx context.Context, s Setting, window time.Duration) Trial {
	trial, start := Trial{Setting: s}, time.Now()
	trial.Discarded = t.scratch.serve(ctx, t.model.config(s), func(client *kserve.Client) (err error) {
		instances, rows := t.model.capacity(s)
		batch := max(rows/t.Inputs.Batch, 1) // in requests
		if err := t.verify(ctx, client, instances+batch); err != nil {
			return err
		}
		// Enough to have a full batch waiting for each instance, or what the limit allows at about the best rate yet.
		most := 2 * instances * batch
		first := most
		if t.LatencyLimit > 0 && t.peak > 0 {
			first = min(most, max(1, int(t.peak/float64(t.Inputs.Batch)*t.LatencyLimit.Seconds())))
		}
		trial.Probes, err = findConcurrency(first, most, t.LatencyLimit, func(concurrency int) (Probe, error) {
			return t.probe(ctx, client, concurrency, window)
		})
		return err
	})
	if trial.took = time.Since(start); trial.Discarded == nil {
		trial.Probe = slices.MinFunc(trial.Probes, compareProbes)
		t.peak = max(t.peak, trial.Throughput)
	}
	return trial
}

// findConcurrency closes in on the highest concurrency that is within the limit, taking latency to grow in step with it.
func findConcurrency(first, most int, limit time.Duration, probe func(concurrency int) (Probe, error)) (probes []Probe, err error) {
	within, beyond := 0, most+1
	for concurrency := first; ; {
		p, err := probe(concurrency)
		if err != nil {
			return nil, err
		}
		if probes = append(probes, p); p.Within {
			within = concurrency
		} else {
			beyond = concurrency
		}
		guess := int(min(float64(concurrency)*float64(limit)/float64(max(p.Latency, 1)), float64(most)))
		// Fewer requests can take longer, where they wait for a batch to fill, so the search is bounded.
		if beyond-within <= 1 || len(probes) >= 5 || p.Within && guess <= concurrency+concurrency/8 {
			return probes, nil
		}
		concurrency = min(max(guess, within+1), beyond-1)
	}
}

// verify sends the samples at a concurrency that fills a batch, and compares what comes back.
func (t *tuner) verify(ctx context.Context, client *kserve.Client, concurrency int) error {
	w, err := load.Measure(ctx, load.Plan{InFlight: concurrency, Requests: max(len(t.expected), 2*concurrency)}, 0, 0, func(ctx context.Context, n int) error {
		n %= len(t.expected)
		resp, err := client.Infer(ctx, t.requests[n])
		if err != nil || math.IsInf(t.Tolerance, 1) {
			return err
		}
		return compareOutputs(resp.Outputs, t.expected[n], t.Tolerance)
	})
	return cmp.Or(firstFailure(w), err)
}

func firstFailure(w *load.Window) error {
	if len(w.Failures) > 0 {
		return w.Failures[0].First
	}
	return nil
}

func (t *tuner) probe(ctx context.Context, client *kserve.Client, concurrency int, window time.Duration) (Probe, error) {
	run := load.Start(ctx, load.Plan{InFlight: concurrency}, func(ctx context.Context, n int) error {
		_, err := client.Infer(ctx, t.requests[n%len(t.requests)])
		return err
	})
	cut := func(least time.Duration, requests int) *load.Window {
		for wait := least; ; wait = 10 * time.Millisecond {
			select {
			case <-run.Halted():
				return run.Cut()
			case <-time.After(wait):
				if run.Count() >= requests {
					return run.Cut()
				}
			}
		}
	}
	warmup, w := cut(window/4, concurrency), cut(window, max(2*concurrency, 10))
	if err := cmp.Or(firstFailure(warmup), firstFailure(w), run.Stop(ctx), ctx.Err()); err != nil {
		return Probe{}, err
	}
	latency := w.Latency.Percentile(t.Percentile)
	// By Little's law. A count would jump by a whole batch with where the window's edges fall.
	throughput := float64(concurrency*t.Inputs.Batch) / w.Latency.Mean().Seconds()
	return Probe{concurrency, throughput, latency, t.LatencyLimit == 0 || latency <= t.LatencyLimit}, nil
}
