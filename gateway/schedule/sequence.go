package schedule

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// Sequences gives each sequence a seat on one instance, and lets its requests
// through to that instance's queue one at a time, in order.
type Sequences struct {
	model     string
	extras    *extras
	idleLimit time.Duration
	decoupled bool

	mu      sync.Mutex
	hosts   []*host
	open    map[any]*sequence // by ID, until the request that ends them arrives
	backlog []*sequence       // waiting for a seat, oldest first
	waiting int               // turns that have not begun
	bytes   int               // in their inputs
}

// A host is an instance with its queue and its seats.
type host struct {
	*Dynamic
	health   *backends.Health
	state    backends.State
	capacity int
	seats    []*sequence // nil where free
	taken    int
}

type sequence struct {
	id    any
	host  *host // nil while in the backlog
	seat  int
	turns []*turn // the first has begun, if there is a host
	idle  *time.Timer
	lost  error // why its requests can no longer run
	// state belongs to the turn that has begun.
	state []protocol.Tensor
}

// A turn is one request's place in its sequence.
type turn struct {
	sequence *sequence
	begin    chan error // receives nil when it may run, or why it may not
	begun    bool
	bytes    int
}

func newSequences(c *pb.ModelConfig, dir string, instances []*backends.Instance) (*Sequences, error) {
	extras, err := newExtras(c, dir)
	if err != nil {
		return nil, err
	}
	settings := c.GetSequenceBatching()
	s := &Sequences{model: c.Name, extras: extras, idleLimit: protocol.Microseconds(settings.MaxSequenceIdleMicroseconds), decoupled: config.Decoupled(c), open: map[any]*sequence{}}
	capacity, batching := max(int(c.MaxBatchSize), 1), &pb.ModelDynamicBatching{}
	if oldest := settings.GetOldest(); oldest != nil {
		batching.PreferredBatchSize, batching.MaxQueueDelayMicroseconds = oldest.PreferredBatchSize, oldest.MaxQueueDelayMicroseconds
		if oldest.MaxCandidateSequences > 0 {
			capacity = int(oldest.MaxCandidateSequences)
		}
	} else if direct := settings.GetDirect(); direct.GetMinimumSlotUtilization() > 0 {
		batching.MaxQueueDelayMicroseconds = direct.MaxQueueDelayMicroseconds
		for size := int32(math.Ceil(float64(direct.MinimumSlotUtilization * float32(capacity)))); size <= c.MaxBatchSize; size++ {
			batching.PreferredBatchSize = append(batching.PreferredBatchSize, size)
		}
	}
	batches := new(atomic.Uint64)
	for _, instance := range instances {
		seated := *instance
		seated.Executor = &seating{s, instance.Executor, settings.GetOldest() == nil}
		s.hosts = append(s.hosts, &host{Dynamic: newDynamic(c, batching, []*backends.Instance{&seated}, false, batches), health: instance.Health, capacity: capacity})
	}
	for _, instance := range instances {
		instance.Health.Watch(s.healthChanged)
	}
	s.healthChanged()
	return s, nil
}

// Pending implements Scheduler.
func (s *Sequences) Pending() int {
	s.mu.Lock()
	pending := s.waiting
	s.mu.Unlock()
	for _, h := range s.hosts {
		pending += h.Pending()
	}
	return pending
}

// Run implements Scheduler.
func (s *Sequences) Run(j *Job, emit func(*protocol.Response) error) error {
	t, err := s.join(j)
	if err != nil {
		return err
	}
	if j.Queued != nil {
		j.Queued()
	}
	ctx := j.Ctx
	if err := s.await(ctx, t, j.Timeout); err != nil {
		return err
	}
	defer s.pass(t)
	q := t.sequence
	j.turn = t
	own := len(j.Inputs)
	j.Request = s.extras.add(j.Request, &q.state)
	defer protocol.Release(j.Inputs[own:])
	err = q.host.Run(j, func(resp *protocol.Response) error {
		if !s.decoupled {
			s.extras.keepState(resp, q.state)
		}
		return emit(resp)
	})
	if err != nil && ctx.Err() != nil {
		s.abort(q, errCancelled)
	}
	return err
}

var errCancelled = protocol.Cancelled.Errorf("an earlier request of the sequence was cancelled")

func (s *Sequences) join(j *Job) (*turn, error) {
	id := j.Sequence.ID
	switch {
	case id == nil:
		return nil, protocol.InvalidArgument.Errorf("inference request to model '%s' must specify a non-zero or non-empty correlation ID", s.model)
	case j.Rows != 1:
		return nil, protocol.InvalidArgument.Errorf("inference request to model '%s' must specify batch-size 1 due to requirements of sequence batcher", s.model)
	}
	if err := s.extras.checkID(id); err != nil {
		return nil, err
	}
	t := &turn{begin: make(chan error, 1), bytes: protocol.DataSize(j.Inputs)}
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.open[id]
	switch {
	case overfull(s.waiting, s.bytes+t.bytes):
		return nil, errOverfull(s.waiting, s.bytes)
	case j.Sequence.Start && (q == nil || q.lost != nil):
		q = &sequence{id: id}
		s.open[id], s.backlog = q, append(s.backlog, q)
	case q == nil:
		return nil, protocol.InvalidArgument.Errorf("inference request for sequence %v to model '%s' must specify the START flag on the first request of the sequence", id, s.model)
	case q.lost != nil:
		return nil, q.lost
	}
	if j.Sequence.End {
		delete(s.open, id)
	}
	t.sequence, q.turns = q, append(q.turns, t)
	s.waiting++
	s.bytes += t.bytes
	s.advance(q)
	s.seatBacklog()
	return t, nil
}

// await blocks until the turn begins. A request's own timeout covers only the wait for a seat.
func (s *Sequences) await(ctx context.Context, t *turn, timeout time.Duration) error {
	select {
	case err := <-t.begin:
		return err
	default:
	}
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if t.sequence.host == nil {
				s.drop(t.sequence, errTimeout)
			}
		}).Stop()
	}
	select {
	case err := <-t.begin:
		return err
	case <-ctx.Done():
		s.abort(t.sequence, errCancelled)
		if <-t.begin == nil {
			s.pass(t)
		}
		return ctx.Err()
	}
}

// pass ends a turn that has begun, unless it has ended already.
func (s *Sequences) pass(t *turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q := t.sequence; len(q.turns) > 0 && q.turns[0] == t {
		q.turns[0], q.turns = nil, q.turns[1:]
		s.advance(q)
	}
}

// advance begins a seated sequence's next turn, or lets it idle, or frees its seat.
func (s *Sequences) advance(q *sequence) {
	switch {
	case q.host == nil:
	case len(q.turns) > 0:
		if t := q.turns[0]; !t.begun {
			t.begun = true
			s.resolve(t, nil)
		}
	case q.lost != nil || s.open[q.id] != q:
		if s.open[q.id] == q {
			s.startIdling(q)
		}
		protocol.Release(q.state)
		q.host.seats[q.seat] = nil
		q.host.taken--
		q.host = nil
		s.seatBacklog()
	default:
		s.startIdling(q)
	}
}

func (s *Sequences) resolve(t *turn, err error) {
	s.waiting--
	s.bytes -= t.bytes
	t.begin <- err
}

// startIdling forgets the sequence if no request comes within the limit.
func (s *Sequences) startIdling(q *sequence) {
	if q.idle != nil {
		q.idle.Reset(s.idleLimit)
		return
	}
	q.idle = time.AfterFunc(s.idleLimit, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(q.turns) == 0 && s.open[q.id] == q {
			delete(s.open, q.id)
			s.advance(q)
		}
	})
}

// seatBacklog seats waiting sequences, each on the emptiest instance that is up.
// If none is up, the next best state will do: its queue knows whether to wait or to fail.
func (s *Sequences) seatBacklog() {
	for len(s.backlog) > 0 {
		state := backends.Failed
		for _, h := range s.hosts {
			state = min(state, h.state)
		}
		var best *host
		for _, h := range s.hosts {
			if h.state == state && h.taken < h.capacity && (best == nil || h.taken < best.taken) {
				best = h
			}
		}
		if best == nil {
			return
		}
		q := s.backlog[0]
		if s.backlog[0], s.backlog = nil, s.backlog[1:]; q.lost != nil {
			continue
		}
		if q.seat = slices.Index(best.seats, nil); q.seat < 0 {
			q.seat, best.seats = len(best.seats), append(best.seats, nil)
		}
		q.host, best.seats[q.seat] = best, q
		best.taken++
		s.advance(q)
	}
}

func (s *Sequences) abort(q *sequence, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(q, cause)
}

// drop fails the turns that have not begun, and those that arrive until the sequence is forgotten.
func (s *Sequences) drop(q *sequence, cause error) {
	q.lost = cause
	q.turns = slices.DeleteFunc(q.turns, func(t *turn) bool {
		if !t.begun {
			s.resolve(t, cause)
		}
		return !t.begun
	})
	s.startIdling(q)
	s.advance(q)
}

// healthChanged drops the sequences of an instance that went down, because
// whatever it remembered of them went with it.
func (s *Sequences) healthChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lost []*sequence
	for _, h := range s.hosts {
		state, _ := h.health.Get()
		if h.state <= backends.Draining && state > backends.Draining {
			lost = append(lost, h.seats...)
		}
		h.state = state
	}
	for _, q := range lost {
		if q != nil {
			s.drop(q, protocol.Unavailable.Errorf("sequence %v of model '%s' was lost with the instance that ran it; start it again", q.id, s.model))
		}
	}
	s.seatBacklog()
}
