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
		b := s.WithBatchSize(min(size, s.MaxBatchSize))
		meets := func(rate float64) bool { return s.met(b.simulate(rate)) }
		if idle := idleLoad * s.WithBatchSize(1).Capacity(); meets(idle) {
			safe := highest(idle, MaxLoad*b.Capacity(), 0.002, meets)
			d.Choices = append(d.Choices, Choice{b.MaxBatchSize, safe, int(min(math.Ceil(s.Rate/safe), huge))})
		}
	}
	if len(d.Choices) == 0 {
		return d, fmt.Errorf("the target is impossible: a request takes %.6g ms on an idle server (alpha + beta + overhead), and more under any load", s.time(1)+s.Overhead)
	}
	best := slices.MaxFunc(d.Choices, func(a, b Choice) int { return cmp.Compare(a.SafeRate, b.SafeRate) })
	d.Choice = d.Choices[slices.IndexFunc(d.Choices, func(c Choice) bool { return c.Replicas == best.Replicas && c.SafeRate >= 0.98*best.SafeRate })]
	d.Predicted = s.WithBatchSize(d.BatchSize).simulate(s.Rate / float64(d.Replicas))
	return d, nil
}

func (s Sizing) met(p Prediction) bool {
	return (s.TargetMean == 0 || p.Mean <= s.TargetMean) && (s.TargetP99 == 0 || p.P99 <= s.TargetP99)
}

// WithBatchSize returns b with another MaxBatchSize.
func (b Batcher) WithBatchSize(size int) Batcher {
	b.MaxBatchSize = size
	return b
}
