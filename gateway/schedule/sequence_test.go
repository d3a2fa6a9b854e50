package schedule

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
)

// step returns a request from a name such as "a<" (start), "a" or "a>" (end).
func step(name string, value int32) *protocol.Request {
	req := request(name)
	req.Sequence = protocol.Sequence{ID: strings.TrimRight(name, "<>"), Start: strings.Contains(name, "<"), End: strings.Contains(name, ">")}
	protocol.View[int32](req.Inputs[0].Data)[0] = value
	return req
}

func steps(names string) (requests []*protocol.Request) {
	for name := range strings.FieldsSeq(names) {
		requests = append(requests, step(name, 0))
	}
	return requests
}

func wantKind(t *testing.T, o outcome, kind protocol.Kind, text string) {
	t.Helper()
	if !errors.Is(o.err, kind) || !strings.Contains(o.err.Error(), text) {
		t.Errorf("got %v, want an error that is %v and mentions %q", o.err, kind, text)
	}
}

func TestSequencesTakeTurnsForASeat(t *testing.T) {
	withRig(t, `sequence_batching {}`, oneSecond, func(r *rig) {
		r.sendAll(steps("a< b< b> a a>")...)
		r.wantBatches("[[a<] [a] [a>] [b<] [b>]]")
	})
}

func TestDirectKeepsEachSequenceInItsRow(t *testing.T) {
	const text = `max_batch_size: 4 sequence_batching { max_sequence_idle_microseconds: 60000000
		control_input { name: "START" control { kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 1] } }
		control_input { name: "READY" control { kind: CONTROL_SEQUENCE_READY int32_false_true: [5, 7] } }
		control_input { name: "END" control { kind: CONTROL_SEQUENCE_END bool_false_true: [false, true] } }
		control_input { name: "ID" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_STRING } } }`
	withRig(t, text, oneSecond, func(r *rig) {
		var rows []string
		r.model = func(call *backends.Call) ([]protocol.Tensor, error) {
			data := func(name string) []byte { return protocol.Find(call.Inputs, name).Data }
			rows = append(rows, fmt.Sprintf("%s%v%v%v", data("ID")[4:], protocol.View[float32](data("START")), protocol.View[int32](data("READY")), data("END")))
			return nil, nil
		}
		for _, req := range steps("a< b< b>") {
			<-r.send(r.t.Context(), req)
		}
		if got, want := fmt.Sprint(rows), "[a[1][7][0] [0][5][0] b[1][7][0] [0][5][0] b[0][7][1]]"; got != want {
			t.Errorf("the model saw %s, want %s", got, want)
		}
		numbered := step("c<", 0)
		numbered.Sequence.ID = uint64(3)
		wantKind(t, <-r.send(r.t.Context(), numbered), protocol.InvalidArgument, "'ID'")
	})
}

func TestBadSequencesAreRefused(t *testing.T) {
	withRig(t, `max_batch_size: 2 sequence_batching {}`, oneSecond, func(r *rig) {
		send := func(req *protocol.Request) outcome { return <-r.send(r.t.Context(), req) }
		wantKind(t, send(request("none")), protocol.InvalidArgument, "correlation ID")
		wantKind(t, send(step("a", 0)), protocol.InvalidArgument, "START flag")
		send(step("a<", 0))
		time.Sleep(1001 * time.Millisecond)
		wantKind(t, send(step("a", 0)), protocol.InvalidArgument, "START flag")

		send(step("b<", 0))
		r.instances[0].Health.Set(backends.Restarting, errors.New("killed"))
		r.instances[0].Health.Set(backends.Up, nil)
		wantKind(t, send(step("b", 0)), protocol.Unavailable, "was lost")
		if o := send(step("b<", 0)); o.err != nil {
			t.Errorf("starting again: %v", o.err)
		}
	})
}

func TestCancellingDropsTheRestOfASequence(t *testing.T) {
	withRig(t, `sequence_batching {}`, oneSecond, func(r *rig) {
		ctx, cancel := context.WithCancel(r.t.Context())
		r.sendAll(step("a<", 0))
		r.send(ctx, step("a", 0))
		rest := r.sendAll(steps("a> b<>")...)
		cancel()
		wantKind(t, <-rest[0], protocol.Cancelled, "cancelled")
		r.wantBatches("[[a<] [b<>]]")
	})
}

// Interleaved sequences each get the running sum of their own values, kept as implicit state.
func TestStateFollowsItsSequence(t *testing.T) {
	for seed := range uint64(20) {
		strategy := []string{"direct {}", "oldest { max_candidate_sequences: 3 max_queue_delay_microseconds: 200 }"}[seed%2]
		text := `max_batch_size: 2 sequence_batching { max_sequence_idle_microseconds: 60000000 ` + strategy + `
			state { input_name: "IN" output_name: "OUT" data_type: TYPE_INT32 dims: [-1] } }`
		withRig(t, text, []time.Duration{time.Millisecond, 3 * time.Millisecond}, func(r *rig) {
			r.model = func(call *backends.Call) ([]protocol.Tensor, error) {
				value := func(name string) int32 { return protocol.View[int32](protocol.Find(call.Inputs, name).Data)[0] }
				return []protocol.Tensor{protocol.NewTensor("OUT", protocol.Int32, protocol.Shape{1, 1}, []int32{value("X") + value("IN")})}, nil
			}
			rng, sums := rand.New(rand.NewPCG(seed, 0)), map[string]int32{}
			var got []<-chan outcome
			var want []int32
			send := func(id string, end bool) {
				name, value := id, rng.Int32N(100)
				if _, open := sums[id]; !open {
					name += "<"
				}
				sums[id] += value
				if want = append(want, sums[id]); end {
					name += ">"
					delete(sums, id)
				}
				got = append(got, r.send(r.t.Context(), step(name, value)))
			}
			for range 200 {
				send(fmt.Sprint(rng.IntN(9)), rng.IntN(5) == 0)
				time.Sleep(time.Duration(rng.IntN(900)) * time.Microsecond)
			}
			for id := range 9 {
				send(fmt.Sprint(id), true)
			}
			for i, done := range got {
				if o := <-done; o.err != nil || !slices.Equal(protocol.View[int32](o.resp.Outputs[0].Data), want[i:i+1]) {
					t.Fatalf("seed %d: request %d got %+v, want %d", seed, i, o, want[i])
				}
			}
		})
	}
}
