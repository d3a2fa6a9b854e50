package schedule

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

func prioritised(id string, priority uint64, timeout time.Duration) *protocol.Request {
	req := request(id)
	req.Priority, req.Timeout = priority, timeout
	return req
}

func TestBatchesFormAsConfigured(t *testing.T) {
	plain := func(ids string) (requests []*protocol.Request) {
		for _, id := range ids {
			requests = append(requests, request(string(id)))
		}
		return requests
	}
	for name, c := range map[string]struct {
		config   string
		requests []*protocol.Request
		want     string
	}{
		"no batching":      {`max_batch_size: 4`, plain("abc"), "[[a] [b] [c]]"},
		"whatever waits":   {`max_batch_size: 3 dynamic_batching {}`, plain("abcdef"), "[[a] [b c d] [e f]]"},
		"after a delay":    {`max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 100 }`, plain("abc"), "[[a b c]]"},
		"preferred sizes":  {`max_batch_size: 8 dynamic_batching { preferred_batch_size: [2, 4] }`, plain("abcdefgh"), "[[a] [b c d e] [f g] [h]]"},
		"by rows":          {`max_batch_size: 4 dynamic_batching {}`, append(plain("ab"), request("c", 3, 1), request("d", 2, 1)), "[[a] [b c] [d]]"},
		"equal shapes":     {`max_batch_size: 4 dynamic_batching {}`, append(plain("ab"), request("c", 1, 2), request("d", 1, 2)), "[[a] [b] [c d]]"},
		"ragged":           {`max_batch_size: 4 dynamic_batching {} input { name: "X" allow_ragged_batch: true }`, append(plain("ab"), request("c", 1, 2)), "[[a] [b c]]"},
		"priorities":       {`max_batch_size: 1 dynamic_batching { priority_levels: 3 default_priority_level: 2 }`, append(plain("a"), prioritised("b", 3, 0), prioritised("c", 9, 0), prioritised("d", 1, 0), request("e")), "[[a] [d] [c] [e] [b]]"},
		"queue size":       {`max_batch_size: 1 dynamic_batching { default_queue_policy { max_queue_size: 2 } }`, plain("abcde"), "[[a] [b] [c]]"},
		"time-out rejects": {`max_batch_size: 1 dynamic_batching { default_queue_policy { default_timeout_microseconds: 1500000 } }`, plain("abc"), "[[a] [b]]"},
		"time-out delays":  {`max_batch_size: 1 dynamic_batching { default_queue_policy { timeout_action: DELAY allow_timeout_override: true } }`, append(plain("a"), prioritised("b", 0, time.Millisecond), request("c")), "[[a] [c] [b]]"},
		"no override":      {`max_batch_size: 1 dynamic_batching {}`, append(plain("a"), prioritised("b", 0, time.Millisecond)), "[[a] [b]]"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, c.config, oneSecond, func(r *rig) {
				outcomes := r.sendAll(c.requests...)
				r.wantBatches(c.want)
				for i, done := range outcomes {
					ran := slices.Contains(slices.Concat(r.batches...), c.requests[i].ID)
					if o := <-done; ran != (o.err == nil) || (!ran && !errors.Is(o.err, protocol.Unavailable)) {
						t.Errorf("request %s: ran %v, error %v", c.requests[i].ID, ran, o.err)
					}
				}
			})
		})
	}
}

func TestAPartialBatchWaitsExactlyTheDelay(t *testing.T) {
	withRig(t, `max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 5000 }`, oneSecond, func(r *rig) {
		if o := <-r.send(r.t.Context(), request("a")); o.took != time.Second+5*time.Millisecond {
			t.Errorf("took %v", o.took)
		}
	})
}

func TestExpiredCallsNeverRun(t *testing.T) {
	withRig(t, ``, oneSecond, func(r *rig) {
		for i := range 10 {
			ctx, cancel := context.WithTimeout(r.t.Context(), 100*time.Millisecond)
			defer cancel()
			r.send(ctx, request(fmt.Sprint(i)))
		}
		if o := <-r.send(r.t.Context(), request("last")); o.err != nil || o.took != 2*time.Second {
			t.Errorf("the last call took %v: %v", o.took, o.err)
		}
		r.wantBatches("[[0] [last]]")
	})
}

func TestRequestsWaitForARestartButNotForAFailure(t *testing.T) {
	withRig(t, ``, oneSecond, func(r *rig) {
		health, cause := r.instances[0].Health, errors.New("out of memory")
		health.Set(backends.Restarting, cause)
		waiting := r.send(r.t.Context(), request("a"))
		time.Sleep(time.Second)
		health.Set(backends.Up, nil)
		if o := <-waiting; o.err != nil || o.took != 2*time.Second {
			t.Errorf("after a restart: took %v: %v", o.took, o.err)
		}
		health.Set(backends.Restarting, cause)
		waiting = r.send(r.t.Context(), request("b"))
		health.Set(backends.Failed, cause)
		for _, o := range []outcome{<-waiting, <-r.send(r.t.Context(), request("c"))} {
			if !errors.Is(o.err, protocol.Unavailable) || !errors.Is(o.err, cause) {
				t.Errorf("after a failure: %v", o.err)
			}
		}
	})
}

// Under any mix of sizes, priorities, time-outs and cancellation, each request ends once, with its own rows.
func TestNoRequestIsLostOrCrossed(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 0))
		text := fmt.Sprintf(`max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: %d preferred_batch_size: %d priority_levels: 3 default_priority_level: 2
			default_queue_policy { timeout_action: %d allow_timeout_override: true max_queue_size: %d } }`, 500*rng.IntN(3), 1+rng.IntN(8), rng.IntN(2), 20*rng.IntN(2))
		times := []time.Duration{20 * time.Microsecond, time.Millisecond, 30 * time.Millisecond}[rng.IntN(2):][:1+rng.IntN(2)]
		withRig(t, text, times, func(r *rig) {
			for i, instance := range r.instances {
				inner := executorFunc(func(batches []*backends.Batch) {
					for _, batch := range batches {
						if time.Sleep(times[i]); batch.Rows > 8 {
							t.Errorf("seed %d: a batch of %d rows", seed, batch.Rows)
						}
						backends.Func(echo).Execute([]*backends.Batch{batch})
					}
				})
				spec := &backends.Spec{Config: &pb.ModelConfig{MaxBatchSize: 8}}
				instance.Executor = backends.Merge(spec, inner)
			}
			var requests []*protocol.Request
			var outcomes []<-chan outcome
			for n := range 100 {
				req := request(fmt.Sprint(n), int64(1+rng.IntN(4)), int64(1+rng.IntN(2)))
				for i, values := 0, protocol.View[int32](req.Inputs[0].Data); i < len(values); i++ {
					values[i] = rng.Int32()
				}
				req.Priority, req.Timeout = rng.Uint64N(4), time.Duration(rng.IntN(3))*time.Millisecond
				ctx, cancel := context.WithTimeout(r.t.Context(), []time.Duration{0, time.Millisecond, time.Hour, time.Hour}[rng.IntN(4)])
				defer cancel()
				requests, outcomes = append(requests, req), append(outcomes, r.send(ctx, req))
				time.Sleep(time.Duration(rng.IntN(2)*rng.IntN(500)) * time.Microsecond)
			}
			for n, done := range outcomes {
				switch o, in := <-done, requests[n].Inputs[0]; {
				case o.err == nil && slices.Equal(o.resp.Outputs[0].Data, in.Data) && slices.Equal(o.resp.Outputs[0].Shape, in.Shape):
				case o.err != nil && o.resp == nil && protocol.KindOf(o.err) != protocol.Internal:
				default:
					t.Fatalf("seed %d: request %d got %+v", seed, n, o)
				}
			}
		})
	}
}
