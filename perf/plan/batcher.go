package plan

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A Batcher is one replica of a model with a dynamic batcher: a bulk-service
// queue, in which an idle instance takes the waiting requests, up to a full batch.
type Batcher struct {
	Alpha        float64 `json:"alpha"` // ms
	Beta         float64 `json:"beta"`  // ms
	MaxBatchSize int     `json:"maxBatchSize"`
	Instances    int     `json:"instances"`  // 0 means 1
	QueueDelay   float64 `json:"queueDelay"` // ms that a request may wait for its batch to fill
	Overhead     float64 `json:"overhead"`   // ms that a request spends outside the queue and the model
}

// A Prediction is a Batcher's steady state at one rate. Times are in ms.
type Prediction struct {
	Rate      float64 `json:"rate"` // requests a second
	Load      float64 `json:"load"` // the rate as a share of capacity
	MeanBatch float64 `json:"meanBatch"`
	Mean      float64 `json:"mean"`
	P50       float64 `json:"p50"`
	P99       float64 `json:"p99"`
}

// MaxLoad is the highest share of capacity that is predicted or called safe.
// Above it a small error in alpha or beta is a large one in latency.
const MaxLoad = 0.95

// Capacity returns the requests a second that full batches complete.
func (b Batcher) Capacity() float64 {
	return 1000 * float64(b.instances()*b.MaxBatchSize) / b.time(b.MaxBatchSize)
}

// Predict returns the latency at a rate, in requests a second.
func (b Batcher) Predict(rate float64) (Prediction, error) {
	if err := errors.Join(b.check(), within("rate", rate, tiny, huge)); err != nil {
		return Prediction{}, err
	}
	if rate > MaxLoad*b.Capacity() {
		return Prediction{}, fmt.Errorf("rate %g is above %g%% of one replica's capacity, %.6g requests a second; give a latency target to learn how many replicas it takes",
			rate, 100*MaxLoad, b.Capacity())
	}
	return b.simulate(rate), nil
}

func (b Batcher) check() error {
	return errors.Join(
		checkLine(b.Alpha, b.Beta),
		within("maxBatchSize", b.MaxBatchSize, 1, 4096),
		within("instances", b.Instances, 0, 256),
		within("instances times maxBatchSize", b.Instances*b.MaxBatchSize, 0, maxBatch),
		within("queueDelay", b.QueueDelay, 0, maxTime),
		within("overhead", b.Overhead, 0, maxTime),
	)
}

func (b Batcher) instances() int     { return max(b.Instances, 1) }
func (b Batcher) time(n int) float64 { return b.Alpha + b.Beta*float64(n) }

// arrivals are the times of a Poisson process of rate 1. Every simulation scales
// the same ones, so an answer repeats exactly and varies smoothly with the rate.
var arrivals = sync.OnceValue(func() []float64 {
	random, now := rand.New(rand.NewPCG(1, 2)), 0.0
	times := make([]float64, 1<<19)
	for i := range times {
		now += random.ExpFloat64()
		times[i] = now
	}
	for i := range times { // makes the mean rate exact
		times[i] *= float64(len(times)) / now
	}
	return times
})

// simulate plays the queue through, since no formula covers percentiles, a delay or several instances.
func (b Batcher) simulate(rate float64) Prediction {
	var (
		times, gap = arrivals(), 1000 / rate
		free       = make([]float64, b.instances()) // when each instance is next idle, in order
		resolution = (b.time(1) + b.QueueDelay) / 10_000
		latencies  = hdrhistogram.New(1, 1<<40, 3)
		batches    int
		sum        float64
	)
	for next := 0; next < len(times); batches++ {
		waiting := times[next:min(next+b.MaxBatchSize, len(times))]
		start := max(free[0], min(waiting[0]*gap+b.QueueDelay, waiting[len(waiting)-1]*gap))
		n := 1
		for n < len(waiting) && waiting[n]*gap <= start {
			n++
		}
		for _, arrival := range waiting[:n] {
			latency := start - arrival*gap + b.time(n)
			sum += latency
			_ = latencies.RecordValue(int64(latency / resolution)) // a stable queue stays far inside the range
		}
		end := start + b.time(n)
		place, _ := slices.BinarySearch(free[1:], end)
		copy(free, free[1:place+1])
		free[place], next = end, next+n
	}
	percentile := func(p float64) float64 { return b.Overhead + resolution*float64(latencies.ValueAtPercentile(p)) }
	count := float64(len(times))
	return Prediction{
		Rate: rate, Load: rate / b.Capacity(), MeanBatch: count / float64(batches),
		Mean: b.Overhead + sum/count, P50: percentile(50), P99: percentile(99),
	}
}
