package worker

import (
	"context"
	"syscall"
	"time"

	"github.com/neso/neso/protocol"
)

const (
	// watchEvery is how often work in flight is looked at. Polling keeps the cost
	// of cancellation and time limits off the many calls that end sooner. Counting
	// its ticks, and not the clock, lets a server that was itself suspended carry on.
	watchEvery = 10 * time.Millisecond
	// dumpTime is how long a hung guest gets to print its stack.
	dumpTime = 200 * time.Millisecond
)

// watch keeps tick running while any work is in flight. It needs h.mu.
func (h *host) watch() {
	if !h.watching && len(h.calls)+len(h.lots) > 0 {
		h.watching = true
		time.AfterFunc(watchEvery, h.tick)
	}
}

func (h *host) tick() {
	h.mu.Lock()
	asides := append(h.checkLots(), h.checkCalls()...)
	h.watching = false
	h.watch()
	h.mu.Unlock()
	for _, m := range asides {
		h.tell(m)
	}
}

// checkLots hurries each lot, lest it hide a slow batch, and gives up on a guest that hangs.
func (h *host) checkLots() (asides []*Message) {
	for id, l := range h.lots {
		if l.holding {
			l.holding = false
			asides = append(asides, &Message{Kind: Hurry, ID: id + uint64(len(l.batches)) - 1})
		}
		if l.seat.silent++; h.HangLimit > 0 && time.Duration(l.seat.silent-1)*watchEvery >= h.HangLimit && !h.hung {
			h.hung = true
			_ = h.cmd.Process.Signal(syscall.SIGUSR2) // Python prints its stack; Go takes no notice
			_ = h.socket.SetDeadline(time.Now().Add(dumpTime))
		}
	}
	return asides
}

// checkCalls returns a Cancel if any call has newly lost its caller.
func (h *host) checkCalls() []*Message {
	var ids []uint64
	news := false
	for id, f := range h.calls {
		if !f.cancelled && f.Ctx.Err() != nil {
			f.cancelled, news = true, true
			h.calls[id] = f
		}
		if f.cancelled {
			ids = append(ids, id)
		}
	}
	if !news {
		return nil
	}
	h.lastID++
	return []*Message{{Kind: Cancel, ID: h.lastID, Meta: protocol.BytesOf(ids)}}
}

func (h *host) isHung() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hung
}

func (h *host) probe(ctx context.Context) error {
	result := make(chan error, 1)
	h.mu.Lock()
	h.lastID++
	id, dead := h.lastID, h.dead
	if dead == nil {
		h.probes[id] = result
	}
	h.mu.Unlock()
	if dead != nil {
		return dead
	}
	defer context.AfterFunc(ctx, func() { h.probed(id, context.Cause(ctx)) })()
	go h.tell(&Message{Kind: Probe, ID: id})
	return <-result
}

func (h *host) probed(id uint64, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if result := h.probes[id]; result != nil {
		result <- err
		delete(h.probes, id)
	}
}
