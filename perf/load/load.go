// Package load calls a function many times, at a set concurrency or rate, and
// measures it. It knows nothing of the protocol, and its memory does not grow
// with the number of calls.
package load

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A Func makes request number n, counted from 0, and returns when it is
// answered or ctx ends. It is called from many goroutines.
type Func func(ctx context.Context, n int) error

// A Plan says when requests are made.
type Plan struct {
	// InFlight is the most requests that may be unanswered at once; at least 1.
	InFlight int
	// Pacer says when each request is due. If nil, one is due whenever there is room.
	Pacer Pacer
	// Requests ends the run after that many. At 0 it lasts until it is stopped.
	Requests int
	// Classify names an error's kind. If nil, errors are told apart by their text.
	Classify func(error) string
}

// A Run is a Plan in progress. It stops by itself when most requests fail.
type Run struct {
	plan     Plan
	request  Func
	ctx      context.Context // ends the requests in flight
	abort    context.CancelFunc
	issuing  context.Context // ends the making of new ones
	halt     context.CancelFunc
	workers  sync.WaitGroup
	next     atomic.Int64
	finished chan struct{}

	mu     sync.Mutex
	window *Window
	health health
}

// Start begins a run. The caller must Stop it.
// The end of ctx cancels the requests in flight, which are then not counted.
func Start(ctx context.Context, plan Plan, request Func) *Run {
	start := time.Now()
	r := &Run{plan: plan, request: request, finished: make(chan struct{}), window: &Window{Start: start}, health: health{since: start}}
	r.ctx, r.abort = context.WithCancel(ctx)
	r.issuing, r.halt = context.WithCancel(r.ctx)
	go func() {
		if plan.Pacer != nil {
			r.pace(start)
		} else {
			for range plan.InFlight {
				r.spawn(r.backToBack)
			}
		}
		r.workers.Wait()
		r.abort()
		close(r.finished)
	}()
	return r
}

// spawn gives each worker a context of its own, so that they do not contend for one's lock.
func (r *Run) spawn(work func(context.Context)) {
	r.workers.Go(func() {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		work(ctx)
	})
}

// take returns the next request's number, unless the run is over.
func (r *Run) take() (n int, ok bool) {
	n = int(r.next.Add(1) - 1)
	return n, r.issuing.Err() == nil && (r.plan.Requests == 0 || n < r.plan.Requests)
}

func (r *Run) backToBack(ctx context.Context) {
	for n, ok := r.take(); ok; n, ok = r.take() {
		r.do(ctx, ticket{n: n})
	}
}

type ticket struct {
	n   int
	due time.Time // zero without a pacer
}

// pace hands each request, once it is due, to an idle worker or a new one. While
// all are busy the schedule runs on, so that a stall shows in later requests' delay.
func (r *Run) pace(start time.Time) {
	tickets := make(chan ticket)
	defer close(tickets)
	alarm := newAlarm()
	defer alarm.close()
	workers := 0
	for n, ok := r.take(); ok; n, ok = r.take() {
		t := ticket{n, start.Add(r.plan.Pacer())}
		if !alarm.wait(r.issuing, t.due) {
			return
		}
		select {
		case tickets <- t:
			continue
		default:
		}
		if workers < r.plan.InFlight {
			workers++
			r.spawn(func(ctx context.Context) {
				for t := range tickets {
					r.do(ctx, t)
				}
			})
		}
		select {
		case tickets <- t:
		case <-r.issuing.Done():
		}
	}
}

func (r *Run) do(ctx context.Context, t ticket) {
	sent := time.Now()
	err := r.request(ctx, t.n)
	latency := time.Since(sent)
	if err != nil && r.ctx.Err() != nil {
		return
	}
	var delay time.Duration
	if !t.due.IsZero() {
		delay = sent.Sub(t.due)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.window.succeed(latency, delay)
	} else {
		r.window.fail(Failure{r.classify(err), 1, err})
	}
	if r.health.record(sent.Add(latency), err); r.health.verdict != nil {
		r.halt()
	}
}

func (r *Run) classify(err error) string {
	if r.plan.Classify == nil {
		return err.Error()
	}
	return r.plan.Classify(err)
}

// Cut returns what has ended since the last Cut, or the start, and begins a new window.
func (r *Run) Cut() *Window {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.window
	w.End = time.Now()
	r.window = &Window{Start: w.End}
	return w
}

// Count returns how many requests have succeeded since the last Cut.
func (r *Run) Count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.window.Latency.Count()
}

// Halted is closed once the run has finished its requests, or is stopped or failing.
func (r *Run) Halted() <-chan struct{} { return r.issuing.Done() }

// Stop makes no more requests, and waits for those in flight until ctx ends, when it
// cancels them. Its error matches ErrFailing if most requests failed.
func (r *Run) Stop(ctx context.Context) error {
	r.halt()
	defer context.AfterFunc(ctx, r.abort)()
	<-r.finished
	return r.health.conclude()
}

// Measure runs a plan for warmup, which it ignores, and then for duration, or at
// 0 until the plan's requests are done. It returns what it has even with an error.
func Measure(ctx context.Context, plan Plan, warmup, duration time.Duration, request Func) (*Window, error) {
	r := Start(ctx, plan, request)
	wait := func(limit <-chan time.Time) {
		select {
		case <-limit:
		case <-r.Halted():
		}
	}
	if warmup > 0 {
		wait(time.After(warmup))
		r.Cut()
	}
	var limit <-chan time.Time
	if duration > 0 {
		limit = time.After(duration)
	}
	wait(limit)
	w := r.Cut()
	grace, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return w, errors.Join(r.Stop(grace), ctx.Err())
}
