// Package schedule queues a model's requests and forms batches for its instances.
package schedule

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/protocol"
)

// A Scheduler decides when and where a model's requests run.
type Scheduler interface {
	// Run takes a job to its end, on the terms of protocol.Inferer.
	Run(job *Job, emit func(*protocol.Response) error) error
	// Pending returns how many jobs are waiting for an instance.
	Pending() int
}

// A caller that falls this far behind a decoupled model has its request cancelled.
const (
	maxBacklog   = 1 << 30 // bytes
	responseCost = 512     // bytes counted for each response beside its tensors
)

var errBacklog = protocol.Unavailable.Errorf("the client reads responses too slowly: more than %d bytes of them are waiting", maxBacklog)

// A Job is a validated request on its way through a scheduler.
type Job struct {
	backends.Call
	// Sample has Start set by the caller; its queue and compute times are set by the end of Run.
	Sample observe.Sample

	// These belong to the scheduler's lock.
	lane       *lane // nil unless queued
	prev, next *Job
	bytes      int

	batch *batch // set before a backend sees the job
	turn  *turn  // set for a request in a sequence

	mu      sync.Mutex
	inbox   []*protocol.Response
	first   [1]*protocol.Response // backs the inbox of a job with one response
	backlog int
	wake    chan struct{}           // made only if the caller has to wait
	cancel  context.CancelCauseFunc // set if the model is decoupled
}

type batch struct {
	backends.Batch
	number   uint64
	instance *backends.Instance
	counted  atomic.Bool
}

// NewJob returns a job for a request of the given batch size.
func NewJob(ctx context.Context, req *protocol.Request, rows int, start time.Time) *Job {
	j := &Job{Sample: observe.Sample{Request: req, Start: start, Rows: rows}}
	j.Call = backends.Call{Ctx: ctx, Request: req, Rows: rows, Sink: j}
	j.inbox = j.first[:0]
	return j
}

// Respond implements backends.Sink.
func (j *Job) Respond(resp *protocol.Response) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.cancel != nil && len(j.Sample.Responses) < observe.MaxResponses {
		j.Sample.Responses = append(j.Sample.Responses, observe.Response{At: time.Now(), Empty: len(resp.Outputs) == 0, Failed: resp.Err != nil})
	}
	if resp.Final {
		j.noteTimes()
	} else if j.backlog += responseCost + protocol.DataSize(resp.Outputs); j.backlog > maxBacklog && j.cancel != nil {
		j.cancel(errBacklog)
		resp.Release()
		return
	}
	j.inbox = append(j.inbox, resp)
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

func (j *Job) noteTimes() {
	b := j.batch
	if b == nil {
		return
	}
	total := time.Since(b.Start)
	input := min(b.Input, total)
	infer := total - input
	if b.Infer > 0 {
		infer = min(infer, b.Infer)
	}
	j.Sample.Instance, j.Sample.Device, j.Sample.Batch = b.instance.Name, b.instance.Device, b.number
	j.Sample.Queue = max(0, b.Start.Sub(j.Sample.Start))
	j.Sample.Compute = observe.Compute{Input: input, Infer: infer, Output: total - input - infer}
	if !b.counted.Swap(true) {
		j.Sample.BatchRows = max(b.Rows, 1)
	}
}

// fail ends a job that no backend has.
func (j *Job) fail(err error) { j.Reply(nil, err) }

// collect takes the responses that have arrived. If there are none, wake will tell of the next.
func (j *Job) collect() (responses []*protocol.Response) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.inbox) > 0 {
		responses, j.inbox, j.backlog = j.inbox, nil, 0
	} else if j.wake == nil {
		j.wake = make(chan struct{}, 1)
	}
	return responses
}

// A holder is the queue in which a job may still be waiting. Its methods do nothing once the job has left.
type holder interface {
	withdraw(j *Job, err error)
	expire(j *Job)
}

// wait emits the job's responses until the final one. A timeout of 0 never expires.
func (j *Job) wait(h holder, timeout time.Duration, emit func(*protocol.Response) error) (err error) {
	var expired <-chan time.Time
	if timeout > 0 {
		timer := time.NewTimer(timeout - time.Since(j.Sample.Start))
		defer timer.Stop()
		expired = timer.C
	}
	for cancelled := false; ; {
		responses := j.collect()
		for _, resp := range responses {
			final := resp.Final
			if err == nil && j.cancel != nil && context.Cause(j.Ctx) == errBacklog { //nolint:errorlint // the very value
				err = errBacklog
			}
			switch {
			case err != nil:
				resp.Release()
			case final && resp.Err != nil:
				err = resp.Err
			default:
				if err = emit(resp); err != nil && j.cancel != nil {
					j.cancel(err)
				}
			}
			if final {
				return err
			}
		}
		if len(responses) > 0 {
			continue
		}
		var done <-chan struct{}
		if !cancelled {
			done = j.Ctx.Done()
		}
		select {
		case <-j.wake:
		case <-expired:
			h.expire(j)
		case <-done:
			cancelled = true
			h.withdraw(j, j.Ctx.Err())
		}
	}
}
