package worker

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/internal/socket"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

// A host is the gateway's side of the conversation with one process.
type host struct {
	*process
	*Options
	loans loans
	in    *bufio.Reader
	out   *socket.Conn

	mu       sync.Mutex
	lastID   uint64
	calls    map[uint64]flight
	lots     map[uint64]*lot               // by the ID of the batch that each is running
	errands  map[uint64]context.CancelFunc // the guest's Infers and Queries
	probes   map[uint64]chan<- error
	watching bool
	hung     bool
	dead     error
}

// A flight is a call that awaits its final response.
type flight struct {
	*backends.Call
	batch     *backends.Batch
	seat      *seat
	cancelled bool
}

// A lot is the batches of one Execute, which have consecutive IDs.
type lot struct {
	batches []*backends.Batch
	seat    *seat
	holding bool // the guest may hold responses back, to write them all at once
}

func newHost(p *process, options *Options) *host {
	conn := socket.Wrap(p.socket)
	return &host{
		process: p,
		Options: options,
		loans:   newLoans(options.Pool),
		in:      bufio.NewReaderSize(conn, 64<<10),
		out:     conn,
		calls:   map[uint64]flight{},
		lots:    map[uint64]*lot{},
		errands: map[uint64]context.CancelFunc{},
		probes:  map[uint64]chan<- error{},
	}
}

// write sends encoded messages, whole. A failure means that the guest is gone, which next reports.
func (h *host) write(encoded []byte) { _, _ = h.out.Write(encoded) }

// tell is write for an aside.
func (h *host) tell(m *Message) { _, _ = h.aside.Write(m.Append(nil)) }

// execute sends batches in one write and waits until the guest is done with them.
func (h *host) execute(s *seat, batches []*backends.Batch) {
	type refusal struct {
		call *backends.Call
		err  error
	}
	var refused []refusal
	out := s.scratch[:0]
	h.mu.Lock()
	firstID := h.lastID + 1
	h.lastID += uint64(len(batches))
	for i, batch := range batches {
		for _, call := range batch.Calls {
			err := h.dead
			if err == nil {
				s.tensors, err = h.loans.lend(call.Inputs, s.tensors[:0])
			}
			if err != nil {
				refused = append(refused, refusal{call, err})
				continue
			}
			h.lastID++
			h.calls[h.lastID] = flight{Call: call, batch: batch, seat: s}
			out = (&Message{Kind: Request, ID: h.lastID, Meta: requestMeta(call.Request), Tensors: s.tensors}).Append(out)
		}
		out = (&Message{Kind: Execute, ID: firstID + uint64(i), Arg: s.index, Tensors: h.offers(s)}).Append(out)
	}
	alive := h.dead == nil
	if alive {
		h.lots[firstID], s.silent = &lot{batches: batches, seat: s, holding: len(batches) > 1}, 0
		h.watch()
	}
	h.mu.Unlock()
	for _, r := range refused {
		r.call.Reply(nil, r.err)
	}
	if s.scratch = out; alive {
		h.write(out)
		<-s.done
	}
}

// offers lends slabs like those that the instance's last outputs took, which saves it asking.
func (h *host) offers(s *seat) (offers []Tensor) {
	for _, size := range s.outputSizes {
		if t, err := h.loans.lendNew(size); err == nil {
			offers = append(offers, t)
		}
	}
	s.outputSizes = s.outputSizes[:0]
	return offers
}

// next handles the guest's messages until a Ready, which it returns, the end of the stream or a wrong one.
func (h *host) next() (ready *Message, err error) {
	for m := new(Message); err == nil; {
		if err = m.Read(h.in); err != nil {
			break
		}
		switch m.Kind {
		case Ready:
			h.mu.Lock()   // so that the caller sees what the errands of the load did
			h.mu.Unlock() //nolint:staticcheck,gocritic // for that alone
			return m, nil
		case Response:
			err = h.response(m)
		case Done:
			err = h.done(m.ID)
		case Release:
			for _, offset := range protocol.View[uint64](m.Meta) {
				if err = h.loans.end(offset); err != nil {
					break
				}
			}
		case Probed:
			h.probed(m.ID, m.Err())
		default:
			err = h.oblige(m)
		}
	}
	return nil, err
}

func (h *host) response(m *Message) (err error) {
	resp := &protocol.Response{Err: m.Err()}
	if resp.Err == nil && len(m.Meta) > 0 {
		resp.Err = httpbody.DecodeParams(m.Meta, resp.SetParam)
	}
	resp.Final = m.Flags&Final != 0
	if resp.Outputs, err = h.loans.claim(m.Tensors); err != nil {
		return err
	}
	h.mu.Lock()
	f, ok := h.calls[m.ID]
	if ok {
		f.seat.silent = 0
		f.seat.noteOutputs(resp.Outputs, f.Inputs)
	}
	if resp.Final {
		delete(h.calls, m.ID)
	}
	h.mu.Unlock()
	if !ok {
		resp.Release()
		return fmt.Errorf("%w: call %d is not in flight", errMalformed, m.ID)
	}
	for i := range resp.Outputs {
		if err := resp.Outputs[i].CheckData(); err != nil {
			resp.Err = protocol.Internal.Errorf("the model's output '%s' is broken: %v", resp.Outputs[i].Name, err)
		}
	}
	if resp.Err != nil {
		resp.Release()
		resp.Outputs = nil
	}
	// Responses that were held back arrive together, so a batch may have begun before the last one's Done came.
	if f.batch.Infer = time.Duration(m.Arg); f.batch.Infer > time.Since(f.batch.Start) {
		f.batch.Start = time.Now().Add(-f.batch.Infer)
	}
	f.Respond(resp)
	return nil
}

func (h *host) done(id uint64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.lots[id]
	if l == nil {
		return fmt.Errorf("%w: batch %d is not running", errMalformed, id)
	}
	delete(h.lots, id)
	l.seat.silent = 0
	if l.batches = l.batches[1:]; len(l.batches) == 0 {
		l.seat.done <- struct{}{}
	} else {
		l.batches[0].Start = time.Now()
		h.lots[id+1] = l
	}
	return nil
}

// fail ends all work in flight with cause; the process must be dead.
func (h *host) fail(cause error) {
	h.mu.Lock()
	calls, lots := h.calls, h.lots
	h.dead, h.calls, h.lots = cause, nil, nil
	for _, cancel := range h.errands {
		cancel()
	}
	for _, probe := range h.probes {
		probe <- cause
	}
	clear(h.probes)
	h.mu.Unlock()
	h.loans.close()
	for _, f := range calls {
		f.Reply(nil, cause)
	}
	for _, l := range lots {
		l.seat.done <- struct{}{}
	}
}

// A seat is one instance of a worker. It outlives the worker's processes.
type seat struct {
	worker  *Worker
	index   uint64
	done    chan struct{}
	scratch []byte
	tensors []Tensor

	// The host's mu guards the rest.
	outputSizes []int
	silent      int // ticks of the watch since its last sign of progress
}

// Execute implements backends.Executor.
func (s *seat) Execute(batches []*backends.Batch) { s.worker.host.Load().execute(s, batches) }

func (s *seat) noteOutputs(outputs, inputs []protocol.Tensor) {
	const maxOffers = 16
	for _, out := range outputs {
		echoed := slices.ContainsFunc(inputs, func(in protocol.Tensor) bool { return in.Slab == out.Slab })
		if out.Slab != nil && !echoed && len(s.outputSizes) < maxOffers {
			s.outputSizes = append(s.outputSizes, len(out.Data))
		}
	}
}
