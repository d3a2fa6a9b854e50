package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func sleeping(d time.Duration) Func {
	return func(ctx context.Context, _ int) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got/want-1) > tolerance {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

func TestPlansReachTheirRate(t *testing.T) {
	for name, c := range map[string]struct {
		plan            Plan
		rate, tolerance float64
	}{
		"closed loop": {Plan{InFlight: 8}, 800, 0.01},
		"constant":    {Plan{InFlight: 1000, Pacer: Constant(10_000)}, 10_000, 0.001},
		"poisson":     {Plan{InFlight: 1000, Pacer: Poisson(2000, 1)}, 2000, 0.05},
		"intervals":   {Plan{InFlight: 10, Pacer: Intervals([]time.Duration{2 * time.Millisecond, 8 * time.Millisecond})}, 200, 0.01},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, err := Measure(t.Context(), c.plan, 105*time.Millisecond, 2*time.Second, sleeping(10*time.Millisecond))
				near(t, "the rate", w.Rate(), c.rate, c.tolerance)
				if err != nil || w.Late != 0 || w.Latency.Mean() != 10*time.Millisecond || w.FromDue.Max() != 10*time.Millisecond {
					t.Errorf("error %v, %d late, mean %v, worst from due %v", err, w.Late, w.Latency.Mean(), w.FromDue.Max())
				}
			})
		})
	}
}

// Five at a time of 150 ms each is 33.3 a second, so at 50 a second a request sent after t was due at 2t/3.
func TestDelayOfRequestsThatCouldNotBeSentIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := Measure(t.Context(), Plan{InFlight: 5, Pacer: Constant(50)}, 0, 30*time.Second, sleeping(150*time.Millisecond))
		near(t, "the rate", w.Rate(), 33.3, 0.01)
		near(t, "the latency", w.Latency.Percentile(99).Seconds(), 0.15, 0.001)
		near(t, "the worst latency from due", w.FromDue.Max().Seconds(), 10.1, 0.02)
		near(t, "the late share", float64(w.Late)/float64(w.Latency.Count()), 1, 0.01)
	})
}

func TestExactlyThePlannedRequestsAreMade(t *testing.T) {
	for _, pacer := range []Pacer{nil, Constant(1e5)} {
		var seen [100]atomic.Int32
		w, err := Measure(t.Context(), Plan{InFlight: 7, Requests: len(seen), Pacer: pacer}, 0, 0, func(_ context.Context, n int) error {
			seen[n].Add(1)
			return nil
		})
		for n := range seen {
			if seen[n].Load() != 1 || err != nil || w.Latency.Count() != len(seen) {
				t.Fatalf("request %d ran %d times, of %d counted; error %v", n, seen[n].Load(), w.Latency.Count(), err)
			}
		}
	}
}

func TestRunStopsOnlyWhenMostRequestsFail(t *testing.T) {
	broken := errors.New("broken")
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		w, err := Measure(t.Context(), Plan{InFlight: 64}, 0, time.Hour, func(_ context.Context, n int) error {
			if time.Sleep(100 * time.Millisecond); time.Since(start) > 5*time.Second || n%10 == 0 {
				return broken
			}
			return nil
		})
		if took := time.Since(start); !errors.Is(err, ErrFailing) || !errors.Is(err, broken) || took < 5*time.Second || took > 6500*time.Millisecond {
			t.Errorf("ended after %v with %v", took, err)
		}
		if len(w.Failures) != 1 || w.Failures[0].Kind != "broken" || w.Failed() < 320 {
			t.Errorf("failures are %v", w.Failures)
		}
	})
}

func TestCancelledRequestsAreNotFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := Start(t.Context(), Plan{InFlight: 3}, sleeping(time.Hour))
		synctest.Wait()
		grace, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := run.Stop(grace); err != nil || run.Cut().Failed() != 0 {
			t.Error(err)
		}
	})
}

func TestMemoryStaysFlat(t *testing.T) {
	var heap []uint64
	for _, requests := range []int{1000, 100_000} {
		w, _ := Measure(t.Context(), Plan{InFlight: 2, Requests: requests}, 0, 0, func(_ context.Context, n int) error {
			if n%4 == 0 {
				return fmt.Errorf("error %d", n)
			}
			return nil
		})
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		if heap = append(heap, stats.HeapAlloc); w.Failed() != requests/4 || len(w.Failures) != maxKinds+1 {
			t.Errorf("%d failures of %d kinds", w.Failed(), len(w.Failures))
		}
	}
	if heap[1] > heap[0]+200_000 {
		t.Errorf("the heap grew from %d to %d bytes", heap[0], heap[1])
	}
}

func TestMergedHistogramsAgreeWithSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{2, 3, 10, 51, 1000} {
		var parts [3]Histogram
		var values []time.Duration
		var sum, squares float64
		for range n {
			d := time.Duration(math.Exp(5 + 15*random.Float64()))
			parts[random.IntN(len(parts))].Record(d)
			values, sum, squares = append(values, d), sum+float64(d), squares+float64(d)*float64(d)
		}
		slices.Sort(values)
		var all Histogram
		for i := range parts {
			all.Merge(&parts[i])
		}
		for p := 0.0; p <= 100; p++ {
			near(t, fmt.Sprintf("p%g of %d", p, n), float64(all.Percentile(p)), float64(values[int(p/100*float64(n-1)+0.5)]), 0.001)
		}
		near(t, "the mean", float64(all.Mean()), sum/float64(n), 1e-4)
		near(t, "the deviation", float64(all.StdDev()), math.Sqrt((squares-sum*sum/float64(n))/float64(n-1)), 1e-4)
	}
}
