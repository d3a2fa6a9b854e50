package observe

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
)

// Stats accumulates one model version's samples, from any number of goroutines.
type Stats struct {
	*ledger
	observer *Observer
	subject  Subject
	optional *optionalMetrics // nil unless some are on
	process  int              // its number in the timeline

	lanes map[lane]int    // each instance's index in the subject
	busy  []time.Duration // by that index, under the ledger's lock
}

type lane struct{ instance, device string }

// A ledger is shared by the Stats of one name and version, so that a reload loses no count.
type ledger struct {
	mu sync.Mutex
	totals
	batches   map[int]*computeTally // by rows
	responses []responseTally       // by position
}

type totals struct {
	last                        time.Time
	rows, executions, batchRows uint64
	invalid                     uint64
	failures                    [len(reasons)]uint64
	success, fail, queue        tally
	cacheHit, cacheMiss         tally
	compute                     computeTally

	requestTimes, queueTimes, computeTimes latencies
	batchSizes                             sizes
}

type responseTally struct{ infer, success, fail, empty, cancel tally }

// Why a request failed, in Triton's terms.
const (
	rejected = iota
	cancelled
	backend
	other
)

var reasons = [...]string{rejected: "REJECTED", cancelled: "CANCELED", backend: "BACKEND", other: "OTHER"}

func newStats(o *Observer, subject Subject) *Stats {
	s := &Stats{
		ledger: &ledger{batches: map[int]*computeTally{}}, observer: o, subject: subject,
		optional: newOptionalMetrics(o.metrics, subject, o.Log),
		lanes:    map[lane]int{}, busy: make([]time.Duration, len(subject.Instances)),
	}
	for i, instance := range subject.Instances {
		s.lanes[lane{instance.Name, instance.Device}] = i
	}
	if o.timeline != nil {
		s.process = o.timeline.addModel(subject)
	}
	return s
}

// Record adds the sample of a request that has ended, with the context that Begin returned.
func (s *Stats) Record(ctx context.Context, sample *Sample) {
	s.count(sample)
	if s.optional != nil && sample.Err == nil {
		s.optional.add(sample)
	}
	if s.observer.timeline != nil {
		s.observer.timeline.add(s.process, sample, s.subject.Pending())
	}
	if v, ok := ctx.(*visit); ok && v.stats == s {
		v.end(sample)
	}
}

func (s *Stats) count(sample *Sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sample.invalid() {
		s.invalid++ // Triton's statistics leave these out, and alerts on them must not start to fire
		return
	}
	s.last = sample.End
	if sample.BatchRows > 0 {
		s.countBatch(sample)
	}
	if config.Decoupled(s.subject.Config) {
		s.countResponses(sample)
	}
	took := sample.End.Sub(sample.Start)
	if sample.Err != nil {
		s.fail.add(took)
		s.failures[sample.reason()]++
		return
	}
	s.success.add(took)
	s.requestTimes.add(took)
	s.queue.add(sample.Queue)
	s.queueTimes.add(sample.Queue)
	switch sample.Cache {
	case CacheHit:
		s.cacheHit.add(sample.CacheTime)
		return
	case CacheMiss:
		s.cacheMiss.add(sample.CacheTime)
	}
	s.rows += uint64(sample.Rows)
	s.compute.add(sample.Compute)
	s.computeTimes.add(sample.Compute.total())
}

func (s *Stats) countBatch(sample *Sample) {
	rows := sample.BatchRows
	s.executions++
	s.batchRows += uint64(rows)
	s.batchSizes.add(rows)
	t := s.batches[rows]
	if t == nil {
		t = new(computeTally)
		s.batches[rows] = t
	}
	t.add(sample.Compute)
	if i, ok := s.lanes[lane{sample.Instance, sample.Device}]; ok {
		s.busy[i] += sample.Compute.total()
	}
}

// countResponses charges each response with the time since the one before it.
func (s *Stats) countResponses(sample *Sample) {
	previous := sample.computeStart()
	for i, response := range sample.Responses {
		t, took := s.response(i), max(0, response.At.Sub(previous))
		t.infer.add(took)
		switch {
		case response.Failed:
			t.fail.add(took)
		case response.Empty:
			t.empty.add(took)
		default:
			t.success.add(took)
		}
		previous = response.At
	}
	if sample.Err != nil && sample.Instance != "" && sample.reason() == cancelled {
		s.response(len(sample.Responses)).cancel.add(max(0, sample.End.Sub(previous)))
	}
}

func (l *ledger) response(position int) *responseTally {
	if position == len(l.responses) {
		l.responses = append(l.responses, responseTally{})
	}
	return &l.responses[position]
}

// A reading is a copy of a model version's totals.
type reading struct {
	Subject
	totals
	optional *optionalMetrics
	pending  int
	busy     []time.Duration
}

func (s *Stats) read(pending int) reading {
	s.mu.Lock()
	defer s.mu.Unlock()
	return reading{s.subject, s.totals, s.optional, pending, slices.Clone(s.busy)}
}

// invalid reports whether the request was refused for not fitting the model's config.
func (s *Sample) invalid() bool {
	return s.Err != nil && s.Rows == 0 && s.Instance == "" && protocol.KindOf(s.Err) == protocol.InvalidArgument
}

func (s *Sample) reason() int {
	switch kind := protocol.KindOf(s.Err); {
	case kind == protocol.Cancelled:
		return cancelled
	case s.Instance != "":
		return backend
	case kind == protocol.Unavailable:
		return rejected
	}
	return other
}

func (s *Sample) computeStart() time.Time { return s.Start.Add(s.Queue) }

func (c Compute) total() time.Duration { return c.Input + c.Infer + c.Output }
