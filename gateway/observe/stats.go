package observe

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// A tally is a count of events and their total duration.
type tally struct {
	count uint64
	total time.Duration
}

func (t *tally) add(d time.Duration) { t.count, t.total = t.count+1, t.total+d }

func (t tally) proto() *pb.StatisticDuration {
	return &pb.StatisticDuration{Count: t.count, Ns: uint64(t.total)}
}

type computeTally struct{ input, infer, output tally }

func (t *computeTally) add(c Compute) {
	t.input.add(c.Input)
	t.infer.add(c.Infer)
	t.output.add(c.Output)
}

// Stats accumulates one model version's samples, from any number of goroutines.
type Stats struct {
	mu                   sync.Mutex
	last                 time.Time
	rows, executions     uint64
	success, fail, queue tally
	compute              computeTally
	batches              map[int]*computeTally
}

// Begin is called as a request arrives. Its result is the request's context from then on.
func (s *Stats) Begin(ctx context.Context, _ *protocol.Request) context.Context { return ctx }

// Close is called when the model has been unloaded.
func (s *Stats) Close() {}

// Record adds the sample of a request that has ended, with the context that Begin returned.
func (s *Stats) Record(_ context.Context, sample *Sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = sample.End
	if sample.BatchRows > 0 {
		s.executions++
		s.batch(sample.BatchRows).add(sample.Compute)
	}
	if sample.Err != nil {
		s.fail.add(sample.End.Sub(sample.Start))
		return
	}
	s.rows += uint64(sample.Rows)
	s.success.add(sample.End.Sub(sample.Start))
	s.queue.add(sample.Queue)
	s.compute.add(sample.Compute)
}

func (s *Stats) batch(rows int) *computeTally {
	t := s.batches[rows]
	if t == nil {
		if t = new(computeTally); s.batches == nil {
			s.batches = map[int]*computeTally{}
		}
		s.batches[rows] = t
	}
	return t
}

// Snapshot returns the statistics so far, with every duration present even if it is zero.
func (s *Stats) Snapshot(name, version string) *pb.ModelStatistics {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := &pb.ModelStatistics{
		Name: name, Version: version, InferenceCount: s.rows, ExecutionCount: s.executions,
		InferenceStats: &pb.InferStatistics{
			Success: s.success.proto(), Fail: s.fail.proto(), Queue: s.queue.proto(),
			ComputeInput: s.compute.input.proto(), ComputeInfer: s.compute.infer.proto(), ComputeOutput: s.compute.output.proto(),
			CacheHit: tally{}.proto(), CacheMiss: tally{}.proto(),
		},
	}
	if !s.last.IsZero() {
		stats.LastInference = uint64(s.last.UnixMilli())
	}
	for _, rows := range slices.Sorted(maps.Keys(s.batches)) {
		t := s.batches[rows]
		stats.BatchStats = append(stats.BatchStats, &pb.InferBatchStatistics{
			BatchSize: uint64(rows), ComputeInput: t.input.proto(), ComputeInfer: t.infer.proto(), ComputeOutput: t.output.proto(),
		})
	}
	return stats
}
