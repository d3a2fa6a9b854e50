package observe

import (
	"math/bits"
	"slices"
	"time"
)

// A tally is a count of events and their total duration.
type tally struct {
	count uint64
	total time.Duration
}

func (t *tally) add(d time.Duration) { t.count, t.total = t.count+1, t.total+d }

type computeTally struct{ input, infer, output tally }

func (t *computeTally) add(c Compute) {
	t.input.add(c.Input)
	t.infer.add(c.Infer)
	t.output.add(c.Output)
}

func (t *computeTally) total() time.Duration { return t.input.total + t.infer.total + t.output.total }

// decade holds the bounds within each power of ten, in hundredths. They are close enough
// for the status page's percentiles; Prometheus gets only 1, 2.5 and 5, to keep its series few.
var (
	decade   = [...]time.Duration{100, 125, 150, 200, 250, 300, 400, 500, 600, 800}
	exported = []time.Duration{100, 250, 500}
)

// latencyBounds run from 10 µs to 100 s.
var latencyBounds = func() (bounds [7*len(decade) + 1]time.Duration) {
	scale := 10 * time.Microsecond / 100
	for i := range bounds {
		if i > 0 && i%len(decade) == 0 {
			scale *= 10
		}
		bounds[i] = decade[i%len(decade)] * scale
	}
	return bounds
}()

// latencies counts the durations up to each of latencyBounds, and then those above them all.
type latencies [len(latencyBounds) + 1]uint64

func (h *latencies) add(d time.Duration) {
	i, _ := slices.BinarySearch(latencyBounds[:], d)
	h[i]++
}

// buckets returns the cumulative counts that Prometheus gets, by their bounds in seconds.
func (h *latencies) buckets() map[float64]uint64 {
	buckets, sum := map[float64]uint64{}, uint64(0)
	for i, bound := range latencyBounds {
		if sum += h[i]; slices.Contains(exported, decade[i%len(decade)]) {
			buckets[bound.Seconds()] = sum
		}
	}
	return buckets
}

// sizes counts the batches of up to 1, 2, 4 ... 1024 rows, and then the larger ones.
type sizes [12]uint64

func (h *sizes) add(rows int) { h[min(bits.Len(uint(rows-1)), len(h)-1)]++ }

func (h *sizes) buckets() map[float64]uint64 {
	buckets, sum := map[float64]uint64{}, uint64(0)
	for i, count := range h[:len(h)-1] {
		sum += count
		buckets[float64(int(1)<<i)] = sum
	}
	return buckets
}
