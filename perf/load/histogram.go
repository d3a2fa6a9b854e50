package load

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// longest is the top of a histogram's range; longer durations count as it in percentiles.
const longest = 24 * time.Hour

// A Histogram summarises durations in a fixed 300 kB. Its percentiles are within
// 0.1%, and its other figures exact. The zero value is empty, and its figures are 0.
// It is not safe for concurrent use.
type Histogram struct {
	buckets      *hdrhistogram.Histogram
	count        int
	mean, spread float64 // spread is the sum of squared deviations
	max          time.Duration
}

// Record adds one duration.
func (h *Histogram) Record(d time.Duration) {
	_ = h.counts().RecordValue(int64(min(max(d, 0), longest))) // it is in range
	h.pool(1, float64(d), 0, d)
}

// Merge adds all of other's durations.
func (h *Histogram) Merge(other *Histogram) {
	if other.count > 0 {
		h.counts().Merge(other.buckets)
		h.pool(other.count, other.mean, other.spread, other.max)
	}
}

func (h *Histogram) counts() *hdrhistogram.Histogram {
	if h.buckets == nil {
		h.buckets = hdrhistogram.New(1, int64(longest), 3)
	}
	return h.buckets
}

// pool updates the moments by Chan's rule, which does not cancel as a sum of squares does.
func (h *Histogram) pool(count int, mean, spread float64, highest time.Duration) {
	gap, share := mean-h.mean, float64(count)/float64(h.count+count)
	h.spread += spread + gap*gap*float64(h.count)*share
	h.mean += gap * share
	h.count += count
	h.max = max(h.max, highest)
}

// Count returns the number of durations.
func (h *Histogram) Count() int { return h.count }

// Mean returns their average.
func (h *Histogram) Mean() time.Duration { return time.Duration(math.Round(h.mean)) }

// Max returns the longest.
func (h *Histogram) Max() time.Duration { return h.max }

// StdDev returns the sample standard deviation.
func (h *Histogram) StdDev() time.Duration {
	return time.Duration(math.Sqrt(h.spread / float64(max(h.count-1, 1))))
}

// Percentile returns the duration whose rank is nearest to p, from 0 to 100, without interpolating.
func (h *Histogram) Percentile(p float64) time.Duration {
	if h.count == 0 {
		return 0
	}
	rank := math.Floor(p/100*float64(h.count-1)+0.5) + 1
	return min(time.Duration(h.buckets.ValueAtPercentile(100*rank/float64(h.count))), h.max)
}
