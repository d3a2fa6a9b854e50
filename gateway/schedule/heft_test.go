package schedule

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

const eager = `parameters { key: "DISPATCH_POLICY" value { string_value: "eager" } }`

// poisson sends requests at a rate a second, and returns their 95th percentile.
func (r *rig) poisson(n int, rate float64) time.Duration {
	rng := rand.New(rand.NewPCG(1, 2))
	var outcomes []<-chan outcome
	for range n {
		outcomes = append(outcomes, r.send(r.t.Context(), request("")))
		time.Sleep(time.Duration(rng.ExpFloat64() / rate * float64(time.Second)))
	}
	var times []time.Duration
	for _, done := range outcomes {
		times = append(times, (<-done).took)
	}
	slices.Sort(times)
	return times[n*95/100]
}

// saturate keeps 32 requests in flight, and returns requests a second.
func (r *rig) saturate() float64 {
	start := time.Now()
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			for range 50 {
				_ = r.Run(NewJob(r.t.Context(), request(""), 1, time.Now()), discardResponse)
			}
		})
	}
	callers.Wait()
	return 32 * 50 / time.Since(start).Seconds()
}

func TestASlowInstanceIsUsedOnlyWhenItHelps(t *testing.T) {
	uneven := []time.Duration{50 * time.Millisecond, 5 * time.Millisecond}
	withRig(t, eager, uneven, func(r *rig) {
		if p95 := r.poisson(1000, 100); p95 != 50*time.Millisecond {
			t.Errorf("eager: p95 is %v, want the slow instance's time", p95)
		}
	})
	withRig(t, ``, uneven, func(r *rig) {
		if p95 := r.poisson(1000, 100); p95 > 18*time.Millisecond {
			t.Errorf("p95 is %v", p95)
		}
		if rate := r.saturate(); rate < 218 {
			t.Errorf("saturated, it serves %.0f a second of a possible 220", rate)
		}
	})
}

func TestEqualInstancesLoseNothingToTheDefault(t *testing.T) {
	var p95 []time.Duration
	for _, policy := range []string{``, eager} {
		withRig(t, policy, slices.Repeat([]time.Duration{10 * time.Millisecond}, 3), func(r *rig) { p95 = append(p95, r.poisson(1000, 240)) })
	}
	if p95[0] > p95[1] {
		t.Errorf("p95 is %v, and %v with eager", p95[0], p95[1])
	}
}

func TestAnInstanceThatBecomesFastIsNoticed(t *testing.T) {
	withRig(t, ``, []time.Duration{50 * time.Millisecond, 10 * time.Millisecond}, func(r *rig) {
		r.poisson(100, 20)
		r.mu.Lock()
		r.times[0] = time.Millisecond
		r.mu.Unlock()
		r.poisson(2000, 20)
		if p95 := r.poisson(200, 20); p95 > 2*time.Millisecond {
			t.Errorf("p95 is still %v", p95)
		}
	})
}
