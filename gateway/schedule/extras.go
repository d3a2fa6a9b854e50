package schedule

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// extras are the inputs that the server adds to a sequence's requests: controls and implicit state.
type extras struct {
	controls []control
	initial  []protocol.Tensor // one for each state
	states   []*pb.ModelSequenceBatching_State
	outputs  []protocol.Output // all of the config's
}

type control struct {
	kind    pb.ModelSequenceBatching_Control_Kind
	tensor  protocol.Tensor
	off, on []byte
}

func newExtras(c *pb.ModelConfig, dir string) (*extras, error) {
	e := &extras{states: c.GetSequenceBatching().State}
	if len(e.states) > 0 && config.Decoupled(c) {
		return nil, &config.Problem{Field: "sequence_batching.state", Text: "a decoupled model cannot have implicit state"}
	}
	for _, out := range c.Output {
		e.outputs = append(e.outputs, protocol.Output{Name: out.Name})
	}
	for _, input := range c.GetSequenceBatching().ControlInput {
		for _, spec := range input.Control {
			next := control{kind: spec.Kind, tensor: protocol.Tensor{Name: input.Name, Type: protocol.DataType(spec.DataType), Shape: OneRow(c, []int64{1})}}
			var pair []byte
			switch {
			case spec.Kind == pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_CORRID:
			case len(spec.Int32FalseTrue) == 2:
				next.tensor.Type, pair = protocol.Int32, protocol.BytesOf(spec.Int32FalseTrue)
			case len(spec.Fp32FalseTrue) == 2:
				next.tensor.Type, pair = protocol.FP32, protocol.BytesOf(spec.Fp32FalseTrue)
			case len(spec.BoolFalseTrue) == 2:
				next.tensor.Type, pair = protocol.Bool, protocol.BytesOf(spec.BoolFalseTrue)
			default:
				return nil, &config.Problem{Field: "sequence_batching.control_input", Text: fmt.Sprintf("'%s' needs a pair of values, such as int32_false_true: [0, 1]", input.Name)}
			}
			next.off, next.on = pair[:len(pair)/2], pair[len(pair)/2:]
			e.controls = append(e.controls, next)
		}
	}
	for _, state := range e.states {
		dims, file := state.Dims, ""
		if len(state.InitialState) > 0 {
			dims, file = state.InitialState[0].Dims, state.InitialState[0].GetDataFile()
		}
		t, err := Constant(state.InputName, state.DataType, OneRow(c, dims), filepath.Join(dir, "initial_state"), file)
		if err != nil {
			return nil, &config.Problem{Field: "sequence_batching.state", Text: err.Error()}
		}
		e.initial = append(e.initial, t)
	}
	return e, nil
}

// checkID refuses an ID that the model's CORRID input could not hold.
func (e *extras) checkID(id any) error {
	for _, c := range e.controls {
		if c.kind != pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_CORRID {
			continue
		}
		limit := map[protocol.DataType]uint64{protocol.Int32: math.MaxInt32, protocol.Uint32: math.MaxUint32, protocol.Int64: math.MaxInt64, protocol.Uint64: math.MaxUint64}[c.tensor.Type]
		if n, isNumber := id.(uint64); isNumber == (c.tensor.Type == protocol.Bytes) || n > limit {
			return protocol.InvalidArgument.Errorf("sequence ID %v does not fit the model's control input '%s', which is %v", id, c.tensor.Name, c.tensor.Type)
		}
	}
	return nil
}

// add returns a copy of req with the extra inputs, which the caller releases.
// At the start of a sequence it resets the state.
func (e *extras) add(req *protocol.Request, state *[]protocol.Tensor) *protocol.Request {
	if req.Sequence.Start {
		protocol.Release(*state)
		*state = slices.Clone(e.initial)
	}
	full := *req
	full.Queued, full.Priority, full.Inputs = nil, 0, slices.Grow(slices.Clip(req.Inputs), len(e.controls)+len(*state))
	for _, c := range e.controls {
		full.Inputs = append(full.Inputs, c.value(req.Sequence))
	}
	for _, t := range *state {
		full.Inputs = append(full.Inputs, t.Share())
	}
	if len(e.states) > 0 && len(full.Outputs) == 0 {
		full.Outputs = e.outputs
	}
	for _, s := range e.states {
		if full.Output(s.OutputName) == nil {
			full.Outputs = append(slices.Clip(full.Outputs), protocol.Output{Name: s.OutputName})
		}
	}
	return &full
}

// value returns the control's tensor for a request or, given no ID, for an empty seat.
func (c *control) value(s protocol.Sequence) protocol.Tensor {
	t, on := c.tensor, s.ID != nil
	switch c.kind {
	case pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_START:
		on = s.Start
	case pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_END:
		on = s.End
	case pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_CORRID:
		text, _ := s.ID.(string)
		n, _ := s.ID.(uint64)
		if t.Data = protocol.BytesOf([]uint64{n})[:t.Type.Size()]; t.Type == protocol.Bytes {
			t.Data = protocol.AppendElement(nil, text)
		}
		return t
	}
	if t.Data = c.off; on {
		t.Data = c.on
	}
	return t
}

// keepState makes a response's state outputs the next request's inputs.
func (e *extras) keepState(resp *protocol.Response, state []protocol.Tensor) {
	for i, s := range e.states {
		if t := protocol.Find(resp.Outputs, s.OutputName); t != nil {
			state[i].Release()
			state[i] = t.Share()
			state[i].Name = s.InputName
		}
	}
}

// seating is the executor between a sequence host's queue and its instance.
type seating struct {
	*Sequences
	inner backends.Executor
	fixed bool // a sequence's row in every batch is its seat, as in the direct strategy
}

func (s *seating) Execute(batches []*backends.Batch) {
	var turns []*turn
	for _, batch := range batches {
		for _, call := range batch.Calls {
			turns = append(turns, call.Sink.(*Job).turn)
		}
		if s.fixed {
			s.arrange(batch)
		}
	}
	s.inner.Execute(batches)
	if s.decoupled { // the model may keep a request open until it has seen the next
		for _, t := range turns {
			s.pass(t)
		}
	}
}

// arrange puts each call in its seat's row, and blanks in the rows between.
func (s *seating) arrange(batch *backends.Batch) {
	var rows []*backends.Call
	for _, call := range batch.Calls {
		seat := call.Sink.(*Job).turn.sequence.seat
		rows = append(rows, make([]*backends.Call, max(0, seat+1-len(rows)))...)
		rows[seat] = call
	}
	for i := range rows {
		if rows[i] == nil {
			rows[i] = s.blank(batch.Calls[0])
		}
	}
	batch.Calls, batch.Rows = rows, len(rows)
}

// blank returns a call of zeros in the shape of like, whose controls say that it is not ready.
func (s *seating) blank(like *backends.Call) *backends.Call {
	req := &protocol.Request{Model: like.Model, Version: like.Version, Outputs: like.Outputs}
	for _, t := range like.Inputs {
		if i := slices.IndexFunc(s.extras.controls, func(c control) bool { return c.tensor.Name == t.Name }); i >= 0 {
			t = s.extras.controls[i].value(protocol.Sequence{})
		} else {
			t = zeros(t.Name, t.Type, t.Shape)
		}
		req.Inputs = append(req.Inputs, t)
	}
	return &backends.Call{Ctx: context.Background(), Request: req, Rows: 1, Sink: discard{}}
}

type discard struct{}

func (discard) Respond(resp *protocol.Response) { resp.Release() }
