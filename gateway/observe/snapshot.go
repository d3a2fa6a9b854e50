package observe

import (
	"maps"
	"slices"
	"strconv"

	"github.com/neso/neso/protocol/pb"
)

func (t tally) proto() *pb.StatisticDuration {
	return &pb.StatisticDuration{Count: t.count, Ns: uint64(t.total)}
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
			CacheHit: s.cacheHit.proto(), CacheMiss: s.cacheMiss.proto(),
		},
		ResponseStats: map[string]*pb.InferResponseStatistics{},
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
	for position, t := range s.responses {
		stats.ResponseStats[strconv.Itoa(position)] = &pb.InferResponseStatistics{
			ComputeInfer: t.infer.proto(), ComputeOutput: tally{count: t.success.count}.proto(),
			Success: t.success.proto(), Fail: t.fail.proto(), EmptyResponse: t.empty.proto(), Cancel: t.cancel.proto(),
		}
	}
	return stats
}
