package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// idleLoad stands for a replica with nearly nothing to do.
const idleLoad = 1e-4

// A Sizing asks what it takes to serve a rate within a latency target.
// Its MaxBatchSize is the largest that the answer may choose.
type Sizing struct {
	Batcher
	Rate       float64 `json:"rate"`       // requests a second, over all replicas
	TargetMean float64 `json:"targetMean"` // ms; 0 for none
	TargetP99  float64 `json:"targetP99"`  // ms; 0 for none
}

// A Choice is what one batch size allows.
type Choice struct {
	BatchSize int     `json:"batchSize"`
	SafeRate  float64 `json:"safeRate"` // the highest at which one replica meets the target
	Replicas  int     `json:"replicas"`
}

// A Deployment answers a Sizing.
type Deployment struct {
	Choice
	// Predicted is the state of each replica, with requests dealt to them at random.
	Predicted Prediction `json:"predicted"`
	// Choices are all the batch sizes that were tried and can meet the target.
	Choices []Choice `json:"choices"`
}

// Size chooses the fewest replicas, and for them the smallest batch size whose
// safe rate is about the best. With no target, it predicts one replica as it is.
func Size(s Sizing) (Deployment, error) {
	err := errors.Join(s.check(), within("rate", s.Rate, tiny, huge), within("targetMean", s.TargetMean, 0, huge), within("targetP99", s.TargetP99, 0, huge))
	if err != nil {
		return Deployment{}, err
	}
	if s.TargetMean == 0 && s.TargetP99 == 0 {
		predicted, err := s.Predict(s.Rate)
		only := Choice{s.MaxBatchSize, MaxLoad * s.Capacity(), 1}
		return Deployment{only, predicted, []Choice{only}}, err
	}
	var d Deployment
	for size := 1; size < 2*s.MaxBatchSize; size *= 2 {
		b := s.withBatchSize(min(size, s.MaxBatchSize))
		if safe := s.safeRate(b); safe > 0 {
			d.Choices = append(d.Choices, Choice{b.MaxBatchSize, safe, int(min(math.Ceil(s.Rate/safe), huge))})
		}
	}
	if len(d.Choices) == 0 {
		return d, fmt.Errorf("the target is impossible: a request takes %.6g ms on an idle server (alpha + beta + overhead), and more under any load", s.time(1)+s.Overhead)
	}
	best := slices.MaxFunc(d.Choices, func(a, b Choice) int { return cmp.Compare(a.SafeRate, b.SafeRate) })
	d.Choice = d.Choices[slices.IndexFunc(d.Choices, func(c Choice) bool { return c.Replicas == best.Replicas && c.SafeRate >= 0.98*best.SafeRate })]
	d.Predicted = s.withBatchSize(d.BatchSize).simulate(s.Rate / float64(d.Replicas))
	return d, nil
}

// safeRate returns the rate up to which b meets the targets, or 0 if it never does.
func (s Sizing) safeRate(b Batcher) float64 {
	meets := func(rate float64) bool {
		p := b.simulate(rate)
		return (s.TargetMean == 0 || p.Mean <= s.TargetMean) && (s.TargetP99 == 0 || p.P99 <= s.TargetP99)
	}
	low, high := idleLoad*b.withBatchSize(1).Capacity(), MaxLoad*b.Capacity()
	if !meets(low) {
		return 0
	}
	// With a delay, latency can rise and then fall as batches start to fill early, so find the first rise.
	for step := high / 16; b.QueueDelay > 0 && low+step < high; low += step {
		if !meets(low + step) {
			high = low + step
			break
		}
	}
	return highest(low, high, 0.002, meets)
}

func (b Batcher) withBatchSize(size int) Batcher {
	b.MaxBatchSize = size
	return b
}
