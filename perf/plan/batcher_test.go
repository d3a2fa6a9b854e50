package plan

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"
)

// embeddedChain returns the exact mean latency of one instance with no delay,
// from the chain of how many requests are waiting as each batch ends.
func embeddedChain(t *testing.T, b Batcher, rate float64) float64 {
	const states = 150
	lambda := rate / 1000
	balance, normal := mat.NewDense(states, states, nil), mat.NewVecDense(states, nil)
	for n := range states {
		taken := min(max(n, 1), b.MaxBatchSize)
		left, arrive := max(n, 1)-taken, distuv.Poisson{Lambda: lambda * b.time(taken)}
		for next := left; next < states; next++ {
			balance.Set(next, n, arrive.Prob(float64(next-left)))
		}
		balance.Set(n, n, balance.At(n, n)-1)
		balance.Set(states-1, n, 1)
	}
	normal.SetVec(states-1, 1)
	var p mat.VecDense
	if err := p.SolveVec(balance, normal); err != nil {
		t.Fatal(err)
	}
	area, cycle := 0.0, p.AtVec(0)/lambda
	for n := range states {
		took := b.time(min(max(n, 1), b.MaxBatchSize))
		area += p.AtVec(n) * (float64(max(n, 1))*took + lambda*took*took/2)
		cycle += p.AtVec(n) * took
	}
	return area / cycle / lambda
}

func predict(t *testing.T, b Batcher, rate float64) Prediction {
	t.Helper()
	p, err := b.Predict(rate)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestMeanAgreesWithTheEmbeddedChain(t *testing.T) {
	for _, size := range []int{1, 8, 32} {
		for _, load := range []float64{0.3, 0.9} {
			b := Batcher{Alpha: 5, Beta: 0.5, MaxBatchSize: size}
			near(t, "mean", predict(t, b, load*b.Capacity()).Mean, embeddedChain(t, b, load*b.Capacity()), 0.03)
		}
	}
}

// Erlang's formula gives the distribution of the wait in M/D/1.
func TestP99AgreesWithErlang(t *testing.T) {
	const load = 0.7
	wait, share := predict(t, Batcher{Alpha: 1, MaxBatchSize: 1}, 1000*load).P99-1, 0.0
	for k := 0.0; k <= wait; k++ {
		x := load * (k - wait)
		share += (1 - load) * math.Pow(x, k) * math.Exp(-x) / math.Gamma(k+1)
	}
	near(t, "the share above p99", 1-share, 0.01, 0.1)
}

func TestDelayInstancesAndOverhead(t *testing.T) {
	delayed := Batcher{Alpha: 5, Beta: 1, MaxBatchSize: 1000, QueueDelay: 20, Overhead: 3, Instances: 16}
	near(t, "a lone request's latency", predict(t, delayed, 0.001).Mean, 20+6+3, 0.001)
	near(t, "the batch that a delay gathers", predict(t, delayed, 200).MeanBatch, 1+0.2*20, 0.01)
	// The mean wait of M/D/2 at a load of 0.5 is 0.1767 service times (Crommelin's series).
	near(t, "the latency on two instances", predict(t, Batcher{Alpha: 1, MaxBatchSize: 1, Instances: 2}, 1000).Mean, 1.1767, 0.005)
}

func TestSizeMeetsTheTargetWithNoReplicaToSpare(t *testing.T) {
	s := Sizing{Batcher: Batcher{Alpha: 5, Beta: 0.5, MaxBatchSize: 3}, Rate: 2000, TargetP99: 20}
	d, err := Size(s)
	if err != nil {
		t.Fatal(err)
	}
	if d.BatchSize != 3 || len(d.Choices) != 3 || d.Predicted.P99 > 20 {
		t.Errorf("got %+v, want the largest of three batch sizes, within the target", d)
	}
	near(t, "p99 at the safe rate", predict(t, s.Batcher, d.SafeRate).P99, 20, 0.01)
	if fewer := predict(t, s.Batcher, s.Rate/float64(d.Replicas-1)); fewer.P99 <= 20 {
		t.Errorf("%d replicas were chosen, but one fewer has a p99 of %v", d.Replicas, fewer.P99)
	}
}

func TestSizeDoesNotBatchWhereThatGainsNothing(t *testing.T) {
	d, err := Size(Sizing{Batcher: Batcher{Beta: 10, MaxBatchSize: 2}, Rate: 120, TargetMean: 15})
	if err != nil || d.BatchSize != 1 || d.Replicas != 3 {
		t.Fatalf("got %+v, %v; want 3 replicas of batch size 1", d, err)
	}
	near(t, "the safe rate", d.SafeRate, 50, 0.02) // M/D/1 waits half a service time at half load
}

// Latency here passes 106 ms as batches grow, and drops far below it once they fill before the delay is over.
func TestEveryRateBelowTheSafeOneMeetsTheTarget(t *testing.T) {
	s := Sizing{Batcher: Batcher{Alpha: 1, Beta: 1, MaxBatchSize: 16, QueueDelay: 100}, TargetP99: 106}
	if p := predict(t, s.Batcher, 0.5*s.Capacity()); p.P99 > s.TargetP99 {
		t.Fatalf("p99 at half load is %v", p.P99)
	}
	if safe := s.safeRate(s.Batcher); safe == 0 || safe > 0.1*s.Capacity() {
		t.Errorf("the safe rate is %v of a capacity of %v", safe, s.Capacity())
	}
}
