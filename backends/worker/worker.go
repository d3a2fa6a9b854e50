package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol"
)

const (
	// exitGrace is how long a guest may take to clean up once it is told to go.
	exitGrace = 10 * time.Second
	// A worker that dies sooner than stableAfter waits longer before each restart.
	stableAfter = 10 * time.Second
	maxBackoff  = 30 * time.Second
)

// Options describe a worker.
type Options struct {
	backends.Env
	Name    string // for errors and logs
	Command Command
	Load    any // sent as the JSON of the Load message, at each start
	// Oblige, if set, handles the Meta of each Query and Note; its result is sent as JSON.
	// It runs on several goroutines at once, and must not block on a Note.
	Oblige func(ctx context.Context, meta []byte) (any, error)
}

// A Worker is a guest process that is started again whenever it dies.
type Worker struct {
	options Options
	health  backends.Health
	host    atomic.Pointer[host]
	stop    context.CancelFunc
	stopped chan struct{}
}

// Start returns once the guest has loaded its model, with the Meta of its Ready message.
func Start(ctx context.Context, options Options) (*Worker, []byte, error) {
	w := &Worker{options: options, stopped: make(chan struct{})}
	ready, err := w.launch(ctx)
	if err != nil {
		return nil, nil, err
	}
	ctx, w.stop = context.WithCancel(context.WithoutCancel(ctx))
	go w.supervise(ctx)
	return w, ready, nil
}

// Instance returns the guest's instance with the given index.
func (w *Worker) Instance(index int, placement device.Placement) *backends.Instance {
	return &backends.Instance{
		Placement: placement,
		Executor:  &seat{worker: w, index: uint64(index), done: make(chan struct{}, 1)},
		Health:    &w.health,
	}
}

// EnableProbe makes readiness checks ask the guest, which must answer Probes. Call it before the model serves.
func (w *Worker) EnableProbe(timeout time.Duration) {
	late := protocol.Unavailable.Errorf("worker %s did not say within %v whether it is ready", w.options.Name, timeout)
	w.health.Probe = func() error {
		ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, late)
		defer cancel()
		return w.host.Load().probe(ctx)
	}
}

// Close tells the guest to exit, and waits until it has.
func (w *Worker) Close() {
	w.stop()
	<-w.stopped
}

func (w *Worker) launch(ctx context.Context) (ready []byte, err error) {
	load, err := json.Marshal(w.options.Load)
	if err != nil {
		return nil, err
	}
	p, err := startProcess(w.options.Command, w.options.Pool.File())
	if err != nil {
		return nil, fmt.Errorf("start a worker: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = p.socket.Close() })()
	h := newHost(p, &w.options)
	h.write((&Message{Kind: Load, Meta: load}).Append(nil))
	reply, err := h.next()
	switch {
	case ctx.Err() != nil:
		p.stop(0)
		err = ctx.Err()
	case err != nil:
		err = fmt.Errorf("the worker died while loading: %s", p.stop(time.Second))
	case reply.Err() != nil:
		p.stop(time.Second)
		err = reply.Err()
	default:
		w.host.Store(h)
		return reply.Meta, nil
	}
	h.fail(err)
	return nil, err
}

func (w *Worker) supervise(ctx context.Context) {
	defer close(w.stopped)
	log := w.options.Log.With("worker", w.options.Name)
	for backoff := time.Duration(0); ; {
		started := time.Now()
		cause := w.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		log.Error("worker died; restarting it", "error", cause)
		if time.Since(started) > stableAfter {
			backoff = 0
		}
		for cause != nil {
			select {
			case <-ctx.Done():
				return
			case <-time.After(backoff):
			}
			backoff = min(max(2*backoff, 50*time.Millisecond), maxBackoff)
			if _, cause = w.launch(ctx); cause != nil && ctx.Err() == nil {
				log.Error("worker did not restart", "error", cause, "retry_in", backoff)
				w.health.Set(backends.Failed, cause)
			}
		}
		w.health.Set(backends.Up, nil)
	}
}

// serve lasts for one life of the guest, and returns why that ended.
func (w *Worker) serve(ctx context.Context) error {
	h := w.host.Load()
	defer context.AfterFunc(ctx, func() { // it may still log as it cleans up
		_, _ = h.socket.CloseWrite(), h.socket.SetReadDeadline(time.Now().Add(exitGrace))
	})()
	_, err := h.next()
	w.health.Set(backends.Restarting, fmt.Errorf("worker %s is restarting", w.options.Name))
	grace, fault := time.Second, "died:"
	switch {
	case h.isHung():
		grace, fault = 0, fmt.Sprintf("made no progress for %v (--hang-limit):", w.options.HangLimit)
	case err == nil || errors.Is(err, errMalformed):
		grace, fault = 0, fmt.Sprintf("sent a %v:", cmp.Or(err, errMalformed))
	}
	cause := protocol.Internal.Errorf("worker %s %s %s", w.options.Name, fault, h.stop(grace))
	h.fail(cause)
	return cause
}
