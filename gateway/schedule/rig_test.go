package schedule

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A rig is a scheduler over instances that sleep and then run a model, on a fake clock.
type rig struct {
	Scheduler
	t         *testing.T
	instances []*backends.Instance
	model     backends.Func

	mu      sync.Mutex
	times   []time.Duration // a batch, by instance
	batches [][]string      // the IDs in each
	ranOn   []int
}

type executorFunc func([]*backends.Batch)

func (f executorFunc) Execute(batches []*backends.Batch) { f(batches) }

func echo(call *backends.Call) ([]protocol.Tensor, error) { return slices.Clone(call.Inputs), nil }

func withRig(t *testing.T, text string, times []time.Duration, test func(*rig)) {
	t.Helper()
	c := &pb.ModelConfig{}
	if err := prototext.Unmarshal([]byte(text), c); err != nil {
		t.Fatal(err)
	}
	config.SetDefaults(c)
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, model: echo, times: times}
		for i := range times {
			r.instances = append(r.instances, &backends.Instance{Health: &backends.Health{}, Executor: executorFunc(func(batches []*backends.Batch) {
				for _, batch := range batches {
					time.Sleep(r.note(i, batch))
					r.model.Execute([]*backends.Batch{batch})
				}
			})})
		}
		var err error
		if r.Scheduler, err = New(c, t.TempDir(), r.instances); err != nil {
			t.Fatal(err)
		}
		test(r)
		time.Sleep(time.Hour)
		if pending := r.Pending(); pending != 0 {
			t.Errorf("%d requests are still pending", pending)
		}
	})
}

func (r *rig) note(instance int, batch *backends.Batch) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	var ids []string
	for _, call := range batch.Calls {
		ids = append(ids, call.ID)
	}
	r.batches, r.ranOn = append(r.batches, ids), append(r.ranOn, instance)
	return r.times[instance]
}

func (r *rig) wantBatches(want string) {
	r.t.Helper()
	time.Sleep(time.Hour)
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := fmt.Sprint(r.batches); got != want {
		r.t.Errorf("batches are %s, want %s", got, want)
	}
}

type outcome struct {
	resp *protocol.Response
	err  error
	took time.Duration
}

func request(id string, shape ...int64) *protocol.Request {
	if shape == nil {
		shape = []int64{1, 1}
	}
	count, _ := protocol.Shape(shape).Count()
	return &protocol.Request{ID: id, Inputs: []protocol.Tensor{protocol.NewTensor("X", protocol.Int32, shape, make([]int32, count))}}
}

// send starts a request, and returns once it can get no further.
func (r *rig) send(ctx context.Context, req *protocol.Request) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		o, start := outcome{}, time.Now()
		o.err = r.Run(NewJob(ctx, req, int(req.Inputs[0].Shape[0]), start), func(resp *protocol.Response) error {
			if o.resp != nil {
				r.t.Errorf("request %s was answered twice", req.ID)
			}
			o.resp = resp
			return nil
		})
		o.took = time.Since(start)
		done <- o
	}()
	synctest.Wait()
	return done
}

func (r *rig) sendAll(requests ...*protocol.Request) (outcomes []<-chan outcome) {
	for _, req := range requests {
		outcomes = append(outcomes, r.send(r.t.Context(), req))
	}
	return outcomes
}

var oneSecond = []time.Duration{time.Second}

func discardResponse(*protocol.Response) error { return nil }
