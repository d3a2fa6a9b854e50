package analyzer

import (
	"context"
	"fmt"
	"time"

	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol/pb"
)

// A snapshot is the server's counters at the edge of a window.
type snapshot []*pb.ModelStatistics

func (t *test) snapshot(ctx context.Context) (snapshot, error) {
	if !t.hasStats {
		return nil, nil
	}
	name, version := t.model.Name, t.model.Version
	if len(t.model.Composing) > 0 {
		name, version = "", ""
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	stats, err := t.control.ModelStatistics(ctx, name, version)
	if err != nil {
		return nil, fmt.Errorf("failed to get the server's statistics: %w", err)
	}
	return stats, nil
}

// A tally is a count and the time that it took in all.
type tally struct {
	count int64
	total time.Duration
}

func (t tally) mean() time.Duration { return t.total / time.Duration(max(t.count, 1)) }

func (t *tally) add(sign int64, d *pb.StatisticDuration) {
	t.count += sign * int64(d.GetCount())
	t.total += time.Duration(sign * int64(d.GetNs()))
}

// serverStats is what a model, and those it calls, did between two snapshots.
type serverStats struct {
	name, version                                   string
	inferences, executions                          int64
	success, queue, input, infer, output, hit, miss tally
	composing                                       []*serverStats
}

// between takes, of a model that is not pinned to a version, the version that was busiest.
func between(m *workload.Model, before, after snapshot) *serverStats {
	busiest := &serverStats{name: m.Name, version: m.Version}
	for _, end := range after {
		if end.Name != m.Name || m.Version != "" && end.Version != m.Version {
			continue
		}
		s := &serverStats{name: m.Name, version: end.Version}
		s.add(1, end)
		for _, start := range before {
			// Counters that have fallen were reset by a reload.
			if start.Name == end.Name && start.Version == end.Version && start.InferenceCount <= end.InferenceCount {
				s.add(-1, start)
			}
		}
		if s.success.count >= busiest.success.count {
			busiest = s
		}
	}
	for _, part := range m.Composing {
		busiest.composing = append(busiest.composing, between(part, before, after))
	}
	return busiest
}

func (s *serverStats) add(sign int64, m *pb.ModelStatistics) {
	s.inferences += sign * int64(m.InferenceCount)
	s.executions += sign * int64(m.ExecutionCount)
	times := m.InferenceStats
	s.success.add(sign, times.GetSuccess())
	s.queue.add(sign, times.GetQueue())
	s.input.add(sign, times.GetComputeInput())
	s.infer.add(sign, times.GetComputeInfer())
	s.output.add(sign, times.GetComputeOutput())
	s.hit.add(sign, times.GetCacheHit())
	s.miss.add(sign, times.GetCacheMiss())
}

func (s *serverStats) compute() time.Duration {
	return s.input.mean() + s.infer.mean() + s.output.mean()
}

// served is the mean time to produce a response, from the cache or not.
func (s *serverStats) served() time.Duration {
	return tally{s.infer.count + s.hit.count, s.input.total + s.infer.total + s.output.total + s.hit.total + s.miss.total}.mean()
}

// overLeaves adds up a mean over the models that call no other.
func (s *serverStats) overLeaves(mean func(*serverStats) time.Duration) (sum time.Duration) {
	if len(s.composing) == 0 {
		return mean(s)
	}
	for _, part := range s.composing {
		sum += part.overLeaves(mean)
	}
	return sum
}
