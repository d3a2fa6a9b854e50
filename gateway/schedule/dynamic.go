package schedule

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A model's only instance takes several batches at once if they should all be
// over within lotTime, which saves a wake-up for each. With more instances that
// could strand work behind one slow call.
const (
	lotTime = 500 * time.Microsecond
	maxLot  = 64
)

var errTimeout = protocol.Unavailable.Errorf("Request timeout expired")

// Dynamic is one queue in front of a model's instances. A batch forms only when
// an instance can take it, so priorities, time-outs and cancellation act until then.
// It has no goroutine while it is idle.
type Dynamic struct {
	batcher   batcher
	decoupled bool

	mu    sync.Mutex
	queue queue
	slots []*slot
	down  error // set while every instance has failed
	timer *time.Timer
}

// A slot is an instance as the scheduler sees it.
type slot struct {
	*backends.Instance
	up, busy bool
	perBatch time.Duration // a recent batch's time: quick to rise, slow to fall
	lot      []*backends.Batch
}

// NewDynamic returns a scheduler that batches if c has dynamic_batching.
func NewDynamic(c *pb.ModelConfig, instances []*backends.Instance) *Dynamic {
	d := &Dynamic{batcher: newBatcher(c), decoupled: config.Decoupled(c), queue: queue{config: c.GetDynamicBatching()}}
	for _, instance := range instances {
		d.slots = append(d.slots, &slot{Instance: instance, perBatch: lotTime})
	}
	for _, instance := range instances {
		instance.Health.Watch(d.healthChanged)
	}
	d.healthChanged()
	return d
}

// Run implements Scheduler. A job that finds an instance idle runs on the calling goroutine.
func (d *Dynamic) Run(j *Job, emit func(*protocol.Response) error) error {
	if d.decoupled {
		j.Ctx, j.cancel = context.WithCancelCause(j.Ctx)
		defer j.cancel(nil)
	}
	d.mu.Lock()
	err := d.down
	if err == nil {
		err = d.queue.admit(j)
	}
	if err != nil {
		d.mu.Unlock()
		return err
	}
	var own *slot
	if d.queue.length == 1 && !d.decoupled { // a decoupled job's caller must be free to emit
		own = d.next(j.Sample.Start)
	} else {
		d.dispatch()
	}
	d.mu.Unlock()
	if j.Queued != nil {
		j.Queued()
	}
	if own != nil {
		if s := d.execute(own); s != nil {
			go d.work(s)
		}
	}
	return j.wait(d, d.queue.timeout(j), emit)
}

// Pending implements Scheduler.
func (d *Dynamic) Pending() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queue.length
}

// next gives the front of the queue to an idle instance and returns it, or nil if either is lacking.
func (d *Dynamic) next(now time.Time) *slot {
	i := slices.IndexFunc(d.slots, func(s *slot) bool { return s.up && !s.busy })
	if i < 0 || d.queue.length == 0 {
		return nil
	}
	s, size := d.slots[i], 1
	if len(d.slots) == 1 {
		size = min(max(1, int(lotTime/max(s.perBatch, 1))), maxLot)
	}
	for len(s.lot) < size && d.queue.length > 0 {
		count, wait := d.batcher.plan(&d.queue, now)
		if count == 0 {
			d.wakeIn(wait)
			break
		}
		s.lot = append(s.lot, form(&d.queue, count, now))
	}
	if s.busy = len(s.lot) > 0; !s.busy {
		return nil
	}
	return s
}

// dispatch starts every instance that has something to run.
func (d *Dynamic) dispatch() {
	if !slices.ContainsFunc(d.slots, func(s *slot) bool { return !s.busy }) {
		return
	}
	now := time.Now()
	for s := d.next(now); s != nil; s = d.next(now) {
		go d.work(s)
	}
}

func (d *Dynamic) wakeIn(wait time.Duration) {
	switch {
	case wait <= 0:
	case d.timer != nil:
		d.timer.Reset(wait)
	default:
		d.timer = time.AfterFunc(wait, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.dispatch()
		})
	}
}

func (d *Dynamic) work(s *slot) {
	for s != nil {
		s = d.execute(s)
	}
}

// execute runs the slot's lot, and returns the slot that the caller must run next, or nil.
func (d *Dynamic) execute(s *slot) *slot {
	start := s.lot[0].Start
	s.Execute(s.lot)
	now := time.Now()
	took := now.Sub(start) / time.Duration(len(s.lot))
	d.mu.Lock()
	defer d.mu.Unlock()
	s.perBatch = max(took, (3*s.perBatch+took)/4)
	clear(s.lot)
	s.lot, s.busy = s.lot[:0], false
	return d.next(now)
}

func (d *Dynamic) healthChanged() {
	d.mu.Lock()
	defer d.mu.Unlock()
	failed := 0
	for _, s := range d.slots {
		state, cause := s.Health.Get()
		if s.up = state == backends.Up; state == backends.Failed {
			failed++
			d.down = protocol.Unavailable.Errorf("no instance of the model is running: %w", cause)
		}
	}
	if failed < len(d.slots) {
		d.down = nil
	}
	for d.down != nil && d.queue.length > 0 {
		j := d.queue.after(nil)
		d.queue.remove(j)
		j.fail(d.down)
	}
	d.dispatch()
}

func (d *Dynamic) withdraw(j *Job, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if j.lane != nil {
		d.queue.remove(j)
		j.fail(err)
	}
}

func (d *Dynamic) expire(j *Job) {
	if d.queue.policy(j).GetTimeoutAction() == pb.ModelQueuePolicy_REJECT {
		d.withdraw(j, errTimeout)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if j.lane != nil {
		d.queue.remove(j)
		d.queue.push(j, true)
	}
}
