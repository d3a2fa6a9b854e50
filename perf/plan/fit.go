package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol/pb"
)

// A Fit is what measurements say about a server. Its JSON is part of a Problem
// if it came from a sweep, and part of a Sizing otherwise.
type Fit struct {
	Alpha        float64 `json:"alpha"`
	Beta         float64 `json:"beta"`
	MaxBatchSize int     `json:"maxBatchSize"`
	AvgNumTokens float64 `json:"avgNumTokens,omitzero"`
	Instances    int     `json:"instances,omitzero"`
	QueueDelay   float64 `json:"queueDelay,omitzero"`
	Overhead     float64 `json:"overhead,omitzero"`
	Points       []Point `json:"-"`
}

// A Point is the measured time of a batch size, in ms.
type Point struct{ Size, Time, Weight float64 }

// Batcher returns the dynamic batcher that f describes.
func (f Fit) Batcher() Batcher {
	return Batcher{f.Alpha, f.Beta, f.MaxBatchSize, f.Instances, f.QueueDelay, f.Overhead}
}

// fitLine sets Alpha and Beta by weighted least squares, neither below zero.
func (f *Fit) fitLine() error {
	var sizes, times, weights []float64
	for _, p := range f.Points {
		sizes, times, weights = append(sizes, p.Size), append(times, p.Time), append(weights, p.Weight)
	}
	switch {
	case len(sizes) == 0:
		return errors.New("there are no measurements to fit")
	case f.MaxBatchSize == 1:
		f.Alpha = stat.Mean(times, weights)
	case slices.Max(sizes)-slices.Min(sizes) < 0.5:
		return fmt.Errorf("every batch held about %.3g, so alpha cannot be told from beta; measure at several concurrencies", sizes[0])
	default:
		f.Alpha, f.Beta = stat.LinearRegression(sizes, times, weights, false)
		if f.Alpha < 0 {
			f.Alpha, f.Beta = stat.LinearRegression(sizes, times, weights, true)
		} else if f.Beta < 0 {
			f.Alpha, f.Beta = stat.Mean(times, weights), 0
		}
	}
	return checkLine(f.Alpha, f.Beta)
}

// FitServer fits the batches that a model has run since it was loaded. The empty version is the highest.
func FitServer(ctx context.Context, client *kserve.Client, model, version string) (Fit, error) {
	c, err := client.ModelConfig(ctx, model, version)
	if err != nil {
		return Fit{}, err
	}
	versions, err := client.ModelStatistics(ctx, model, version)
	if err != nil {
		return Fit{}, err
	}
	if len(versions) == 0 {
		return Fit{}, fmt.Errorf("the server has no statistics for '%s'", model)
	}
	return fitStatistics(c, slices.MaxFunc(versions, func(a, b *pb.ModelStatistics) int {
		return cmp.Or(len(a.Version)-len(b.Version), cmp.Compare(a.Version, b.Version))
	}))
}

func fitStatistics(c *pb.ModelConfig, stats *pb.ModelStatistics) (Fit, error) {
	if c.GetEnsembleScheduling() != nil {
		return Fit{}, fmt.Errorf("'%s' is an ensemble, which runs no batches of its own; fit its slowest step", c.Name)
	}
	f := Fit{MaxBatchSize: 1}
	if d := c.GetDynamicBatching(); d != nil && c.MaxBatchSize > 0 {
		f.MaxBatchSize, f.QueueDelay = int(c.MaxBatchSize), float64(d.MaxQueueDelayMicroseconds)/1000
	}
	for _, group := range c.InstanceGroup {
		f.Instances += int(group.Count) * max(len(group.Gpus), 1)
	}
	for _, b := range stats.BatchStats {
		if count := b.GetComputeInfer().GetCount(); count > 0 {
			f.Points = append(f.Points, Point{float64(b.BatchSize), meanOf(b.ComputeInput, b.ComputeInfer, b.ComputeOutput), float64(count)})
		}
	}
	if len(f.Points) == 0 {
		return f, fmt.Errorf("'%s' has run nothing yet; load it first, as with `neso perf -m MODEL --concurrency-range 1:16:3`", c.Name)
	}
	s := stats.GetInferenceStats()
	f.Overhead = max(0, meanOf(s.GetSuccess())-meanOf(s.GetQueue(), s.GetComputeInput(), s.GetComputeInfer(), s.GetComputeOutput()))
	err := f.fitLine()
	return f, err
}

// meanOf adds up the means of durations, in ms.
func meanOf(durations ...*pb.StatisticDuration) (ms float64) {
	for _, d := range durations {
		ms += float64(d.GetNs()) / 1e6 / float64(max(d.GetCount(), 1))
	}
	return ms
}
