package rest

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/neso/neso/internal/socket"
)

// pollEvery is how often the connection of a request that lasts is looked at.
const pollEvery = 10 * time.Millisecond

// A hangup is a context that is cancelled when the client closes its connection,
// which fasthttp never reports. It starts polling only once someone asks, and a
// quick request is over before the first poll.
type hangup struct {
	conn net.Conn

	mu      sync.Mutex
	start   time.Time
	err     error
	done    chan struct{}
	timer   *time.Timer
	stopped bool
}

func (h *hangup) Deadline() (time.Time, bool) { return time.Time{}, false }

func (h *hangup) Value(any) any { return nil }

func (h *hangup) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.start.IsZero() {
		h.start = time.Now()
	} else if h.timer == nil && time.Since(h.start) >= pollEvery {
		h.check()
	}
	return h.err
}

func (h *hangup) Done() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.done == nil {
		if h.done = make(chan struct{}); h.err != nil {
			close(h.done)
		}
		h.timer = time.AfterFunc(pollEvery, h.poll)
	}
	return h.done
}

func (h *hangup) poll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.check(); h.err == nil && !h.stopped {
		h.timer.Reset(pollEvery)
	}
}

func (h *hangup) check() {
	if h.err == nil && !h.stopped && socket.HungUp(h.conn) {
		if h.err = context.Canceled; h.done != nil {
			close(h.done)
		}
	}
}

// stop must be called by the end of the response, since fasthttp reuses the connection.
func (h *hangup) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopped = true; h.timer != nil {
		h.timer.Stop()
	}
}
