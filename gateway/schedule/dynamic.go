package schedule

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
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
	heft      bool
	batches   *atomic.Uint64 // numbers the model's batches

	mu    sync.Mutex
	queue queue
	slots []*slot
	down  error // set while every instance has failed
	timer *time.Timer
}

// A slot is an instance as the scheduler sees it.
type slot struct {
	*backends.Instance
	pace
	up       bool
	lot      []*backends.Batch // empty while it is idle
	perBatch time.Duration     // a recent batch's time: quick to rise, slow to fall
}

func (s *slot) idle() bool { return s.up && len(s.lot) == 0 }

// New returns the scheduler that a model's config asks for. Its files lie in dir.
func New(c *pb.ModelConfig, dir string, instances []*backends.Instance) (Scheduler, error) {
	if c.GetSequenceBatching() != nil {
		return newSequences(c, dir, instances)
	}
	heft, err := usesHEFT(c)
	if err != nil {
		return nil, err
	}
	return newDynamic(c, c.GetDynamicBatching(), instances, heft, new(atomic.Uint64)), nil
}

// newDynamic returns a scheduler that runs each job alone if batching is nil.
func newDynamic(c *pb.ModelConfig, batching *pb.ModelDynamicBatching, instances []*backends.Instance, heft bool, batches *atomic.Uint64) *Dynamic {
	d := &Dynamic{batcher: newBatcher(c, batching), decoupled: config.Decoupled(c), heft: heft && len(instances) > 1, batches: batches, queue: queue{config: batching}}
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

// next gives the front of the queue to an idle instance and returns it, or nil if none should start now.
func (d *Dynamic) next(now time.Time) *slot {
	i := slices.IndexFunc(d.slots, (*slot).idle)
	if i < 0 || d.queue.length == 0 {
		return nil
	}
	s := d.slots[i]
	count, rows, wait := d.batcher.plan(&d.queue, now)
	if count > 0 && d.heft {
		s, wait = earliestFinish(d.slots, d.batches.Load()+1, rows, d.queue.rows, now)
	}
	if count == 0 || s == nil {
		d.wakeIn(wait)
		return nil
	}
	d.form(s, count, now)
	if len(d.slots) == 1 {
		for size := min(int(lotTime/max(s.perBatch, 1)), maxLot); len(s.lot) < size && d.queue.length > 0; {
			if count, _, _ = d.batcher.plan(&d.queue, now); count == 0 {
				break
			}
			d.form(s, count, now)
		}
	}
	s.begin(d.batches.Load(), rows, now)
	return s
}

// form moves count jobs from the front of the queue into a new batch of the slot's lot.
func (d *Dynamic) form(s *slot, count int, now time.Time) {
	b := &batch{Batch: backends.Batch{Calls: make([]*backends.Call, count), Start: now}, number: d.batches.Add(1), instance: s.Instance}
	for i := range b.Calls {
		j := d.queue.after(nil)
		d.queue.remove(j)
		j.batch, b.Calls[i] = b, &j.Call
		b.Rows += j.Rows
	}
	s.lot = append(s.lot, &b.Batch)
}

// dispatch starts every instance that has something to run.
func (d *Dynamic) dispatch() {
	if d.queue.length == 0 || !slices.ContainsFunc(d.slots, (*slot).idle) {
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
	s.lot = s.lot[:0]
	if d.heft {
		s.end(now)
	}
	next := d.next(now)
	if next != nil {
		d.dispatch() // another instance may have held back for this one
	}
	return next
}

func (d *Dynamic) healthChanged() {
	d.mu.Lock()
	defer d.mu.Unlock()
	failed := 0
	for _, s := range d.slots {
		state, cause := s.Health.Get()
		if s.up = state <= backends.Draining; state == backends.Failed {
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
