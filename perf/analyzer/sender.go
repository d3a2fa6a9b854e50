package analyzer

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
)

// A sender makes the requests of one level of load.
type sender struct {
	*test
	export *exporter // may be nil

	mu   sync.Mutex
	idle []*lane // the last is taken next
	sums sums
}

// sums are totals over successful requests.
type sums struct {
	requests, responses, sequences int
	send, receive                  time.Duration
}

func (s *sums) add(other sums) {
	s.requests += other.requests
	s.responses += other.responses
	s.sequences += other.sequences
	s.send += other.send
	s.receive += other.receive
}

// A lane carries one request at a time, and keeps what the next can reuse.
type lane struct {
	target
	sequencer *sequencer // nil without sequences
	outputs   *sharedOutputs
	request   protocol.Request
	receive   func(*protocol.Response)

	step      *workload.Step
	responses int
	mismatch  error
	record    *record // nil unless exporting
}

func (t *test) newSender(inFlight int, export *exporter) *sender {
	s := &sender{test: t, export: export}
	if t.model.Sequences {
		for i := range inFlight {
			l := s.newLane()
			l.sequencer = &sequencer{Options: t.Options, data: t.data, stringIDs: t.model.StringIDs,
				index: uint64(i), count: uint64(inFlight), random: rand.New(rand.NewPCG(uint64(i), 0))}
			s.idle = append(s.idle, l)
		}
	}
	return s
}

func (s *sender) newLane() *lane {
	l := &lane{target: s.newTarget(), request: s.template}
	l.receive = l.accept
	return l
}

// request implements load.Func.
func (s *sender) request(ctx context.Context, n int) error {
	l := s.take()
	done, err := s.send(ctx, l, n)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sums.add(done)
	if l.sequencer != nil {
		s.idle = slices.Insert(s.idle, 0, l) // open sequences take turns
	} else {
		s.idle = append(s.idle, l)
	}
	return err
}

func (s *sender) take() *lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		return s.newLane()
	}
	l := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return l
}

func (s *sender) send(ctx context.Context, l *lane, n int) (done sums, err error) {
	l.step, l.responses, l.mismatch, l.record = s.data.Step(n), 0, nil, nil
	if l.sequencer != nil {
		l.step, l.request.Sequence = l.sequencer.next()
	}
	if l.request.Inputs = l.step.Request.Inputs; s.shared != nil {
		if l.outputs == nil {
			if l.outputs, err = s.shared.takeOutputs(ctx); err != nil {
				return done, err
			}
		}
		l.request.Inputs, l.request.Outputs = s.shared.inputs[l.step], l.outputs.list
	}
	if s.export != nil {
		l.record = &record{sent: time.Now(), sequenceID: l.request.Sequence.ID, inputs: l.step.Request.Inputs}
	}
	timing, err := l.send(ctx, &l.request, l.receive)
	if err != nil && l.request.Sequence.Start {
		l.sequencer.abandon()
	}
	if l.record != nil {
		s.export.add(l.record, err == nil)
	}
	if err = cmp.Or(err, l.mismatch); err != nil {
		return done, err
	}
	done = sums{requests: 1, responses: l.responses, send: timing.Send, receive: timing.Receive}
	if l.request.Sequence.End {
		done.sequences = 1
	}
	return done, nil
}

func (l *lane) accept(resp *protocol.Response) {
	l.responses++
	if l.step.Expected != nil && l.mismatch == nil {
		l.mismatch = l.step.Check(l.outputs.resolve(resp.Outputs))
	}
	if l.record != nil {
		l.record.responses = append(l.record.responses, arrival{time.Now(), resp})
	} else {
		resp.Release()
	}
}

// cut returns the sums since the last cut.
func (s *sender) cut() (since sums) {
	s.mu.Lock()
	defer s.mu.Unlock()
	since, s.sums = s.sums, sums{}
	return since
}

// close ends the open sequences, which would otherwise hold the server's slots until they time out.
func (s *sender) close(ctx context.Context) {
	s.export = nil
	var lanes sync.WaitGroup
	for _, l := range s.idle {
		lanes.Go(func() {
			if l.sequencer != nil && l.sequencer.open() {
				l.sequencer.endNext()
				_, _ = s.send(ctx, l, 0) // the server ends it in time anyway
			}
			if l.close(); l.outputs != nil {
				s.shared.returnOutputs(l.outputs)
			}
		})
	}
	lanes.Wait()
}

// classify names an error's kind.
func classify(err error) string {
	switch {
	case errors.Is(err, workload.ErrMismatch):
		return "wrong output"
	case errors.Is(err, context.DeadlineExceeded):
		return "timed out"
	case errors.Is(err, kserve.ErrNotSent):
		return "not sent"
	}
	return protocol.KindOf(err).Error()
}
