package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

// oblige handles a message in which the guest asks for something.
func (h *host) oblige(m *Message) (err error) {
	id, arg, meta := m.ID, m.Arg, m.Meta
	switch {
	case m.Kind == Allocate:
		h.errand(id, func(context.Context) (*Message, error) {
			t, err := h.loans.lendNew(int(min(arg, math.MaxInt/2)))
			return &Message{Tensors: []Tensor{t}}, err
		})
	case m.Kind == Infer:
		req := &protocol.Request{}
		if req.Inputs, err = h.loans.claim(m.Tensors); err == nil {
			h.errand(id, func(ctx context.Context) (*Message, error) { return h.infer(ctx, id, req, meta, arg == 1) })
		}
	case m.Kind == Abandon:
		h.endErrand(id)
	case m.Kind == Query && h.Oblige != nil:
		h.errand(id, func(ctx context.Context) (*Message, error) {
			result, err := h.Oblige(ctx, meta)
			if err == nil {
				meta, err = json.Marshal(result)
			}
			return &Message{Meta: meta}, err
		})
	case m.Kind == Note && h.Oblige != nil:
		if _, err := h.Oblige(context.Background(), meta); err != nil {
			h.Log.Error("ignored a worker's note", "worker", h.Name, "error", err)
		}
	default:
		err = fmt.Errorf("%w: kind %d", errMalformed, m.Kind)
	}
	return err
}

// errand sends run's result as the final Answer. It does not wait, since reading must never wait for a write.
func (h *host) errand(id uint64, run func(context.Context) (*Message, error)) {
	ctx, cancel := context.WithCancel(context.Background())
	h.mu.Lock()
	h.errands[id] = cancel
	h.mu.Unlock()
	go func() {
		answer, err := run(ctx)
		h.endErrand(id)
		if err != nil {
			answer = new(Message).Fail(err)
		}
		answer.Kind, answer.ID, answer.Flags = Answer, id, answer.Flags|Final
		h.tell(answer)
	}()
}

func (h *host) endErrand(id uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if cancel := h.errands[id]; cancel != nil {
		cancel()
		delete(h.errands, id)
	}
}

// infer runs a guest's request and releases it. It sends all answers but the last, which it returns.
func (h *host) infer(ctx context.Context, id uint64, req *protocol.Request, meta []byte, stream bool) (*Message, error) {
	defer req.Release()
	if err := decodeInfer(meta, req); err != nil {
		return nil, err
	}
	if !stream {
		resp, err := protocol.InferOne(ctx, h.Inferer, req)
		if err != nil {
			return nil, err
		}
		return h.answer(id, resp), nil
	}
	var last *Message
	err := h.Inferer.Infer(ctx, req, func(resp *protocol.Response) error {
		if resp.Final {
			last = h.answer(id, resp)
		} else {
			h.tell(h.answer(id, resp))
		}
		return nil
	})
	if last == nil {
		return new(Message), err
	}
	return last, nil
}

// answer lends resp's outputs to the guest, and releases it.
func (h *host) answer(id uint64, resp *protocol.Response) *Message {
	defer resp.Release()
	m, err := &Message{Kind: Answer, ID: id}, resp.Err
	if len(resp.Params) > 0 {
		m.Meta = httpbody.AppendParams(nil, maps.All(resp.Params))
	}
	if err == nil {
		m.Tensors, err = h.loans.lend(resp.Outputs, nil)
	}
	for i := range m.Tensors {
		if t := &m.Tensors[i]; t.Extent == nil && t.Slab != nil { // a small part of a slab that is about to go
			t.Data = slices.Clone(t.Data)
		}
	}
	return m.Fail(err)
}
