package ensemble

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/protocol/slab"
)

// models are steps that map the number in I to numbers in O, in slabs so that leaks show.
type models struct {
	pool *slab.Pool
	mu   sync.Mutex
	ran  []string
}

func (m *models) tensor(name string, n int32) protocol.Tensor {
	buf, _ := m.pool.Get(slab.Threshold)
	protocol.View[int32](buf.Data)[0] = n
	return protocol.Tensor{Name: name, Type: protocol.Int32, Shape: protocol.Shape{slab.Threshold / 4}, Buffer: buf}
}

func (m *models) Infer(_ context.Context, req *protocol.Request, emit func(*protocol.Response) error) error {
	n := protocol.View[int32](req.Inputs[0].Data)[0]
	send := func(n int32, final bool) error {
		return emit(&protocol.Response{Outputs: []protocol.Tensor{m.tensor("O", n)}, Final: final})
	}
	switch req.Model {
	case "fail":
		return protocol.NotFound.Errorf("no luck")
	case "sleep":
		time.Sleep(time.Duration(n) * time.Second)
	case "count":
		for i := range n {
			if err := send(i+1, false); err != nil {
				return err
			}
		}
		return emit(&protocol.Response{Final: true})
	case "double":
		n *= 2
	}
	m.mu.Lock()
	m.ran = append(m.ran, fmt.Sprint(req.Model, n))
	m.mu.Unlock()
	return send(n, true)
}

// withEnsemble builds one from steps such as "IN double OUT". Its input is IN, and tensors that start with OUT are outputs.
func withEnsemble(t *testing.T, steps []string, test func(infer func(int32, *protocol.Request) (string, error), m *models)) {
	t.Helper()
	spec, outputs, graph := &backends.Spec{Config: &pb.ModelConfig{}}, "", ""
	for _, s := range steps {
		f := strings.Fields(s)
		graph += fmt.Sprintf(`step { model_name: %q input_map { key: "I" value: %q } output_map { key: "O" value: %q } }`, f[1], f[0], f[2])
		spec.Steps = append(spec.Steps, &pb.ModelConfig{ModelTransactionPolicy: &pb.ModelTransactionPolicy{Decoupled: f[1] == "count"}})
		if strings.HasPrefix(f[2], "OUT") {
			outputs += fmt.Sprintf(`output { name: %q dims: -1 }`, f[2])
		}
	}
	if err := prototext.Unmarshal([]byte(`name: "e" input { name: "IN" }`+outputs+`ensemble_scheduling {`+graph+`}`), spec.Config); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		m := &models{}
		m.pool, _ = slab.NewPool(1 << 30)
		spec.Inferer = m
		model, err := Load(t.Context(), spec)
		if err != nil {
			t.Fatal(err)
		}
		test(func(n int32, req *protocol.Request) (got string, err error) {
			req.Inputs = []protocol.Tensor{m.tensor("IN", n)}
			defer req.Release()
			err = model.Direct.Infer(t.Context(), req, func(resp *protocol.Response) error {
				defer resp.Release()
				for _, out := range resp.Outputs {
					got += fmt.Sprintf("%s=%d ", out.Name, protocol.View[int32](out.Data)[0])
				}
				if resp.Final {
					got += "end"
				}
				return nil
			})
			return got, err
		}, m)
		if inUse := m.pool.InUse(); inUse != 0 {
			t.Errorf("%d bytes were not released", inUse)
		}
	})
}

func TestGraphs(t *testing.T) {
	for name, c := range map[string]struct {
		steps   []string
		outputs []protocol.Output
		want    string
		took    time.Duration
	}{
		"out of order":         {[]string{"A double OUT", "IN double A"}, nil, "OUT=8 end", 0},
		"parallel branches":    {[]string{"IN sleep OUT1", "IN sleep A", "A double OUT2"}, nil, "OUT1=2 OUT2=4 end", 2 * time.Second},
		"only what is wanted":  {[]string{"IN sleep OUT1", "IN double OUT2"}, []protocol.Output{{Name: "OUT2"}}, "OUT2=4 end", 0},
		"decoupled":            {[]string{"IN count A", "A double OUT1", "IN double OUT2"}, nil, "OUT1=2 OUT2=4 OUT1=4 OUT2=4 end", 0},
		"decoupled, then more": {[]string{"IN count A", "A count OUT"}, nil, "OUT=1 OUT=1 OUT=2 end", 0},
	} {
		withEnsemble(t, c.steps, func(infer func(int32, *protocol.Request) (string, error), _ *models) {
			start := time.Now()
			if got, err := infer(2, &protocol.Request{Outputs: c.outputs}); err != nil || got != c.want || time.Since(start) != c.took {
				t.Errorf("%s: got %q and %v after %v, want %q after %v", name, got, err, time.Since(start), c.want, c.took)
			}
		})
	}
}

func TestAFailedStepEndsTheRunWithItsKind(t *testing.T) {
	withEnsemble(t, []string{"IN fail OUT1", "IN sleep A", "A double OUT2"}, func(infer func(int32, *protocol.Request) (string, error), m *models) {
		if _, err := infer(1, &protocol.Request{}); !errors.Is(err, protocol.NotFound) || err.Error() != "in ensemble 'e', no luck" || fmt.Sprint(m.ran) != "[sleep1]" {
			t.Errorf("got %v after %v", err, m.ran)
		}
	})
}

func TestASequenceReachesLaterStepsInOrder(t *testing.T) {
	withEnsemble(t, []string{"IN sleep A", "A double OUT"}, func(infer func(int32, *protocol.Request) (string, error), m *models) {
		var requests sync.WaitGroup
		for _, n := range []int32{3, 1} {
			queued := make(chan struct{})
			requests.Go(func() {
				_, _ = infer(n, &protocol.Request{Sequence: protocol.Sequence{ID: "s"}, Queued: func() { close(queued) }})
			})
			<-queued
		}
		if requests.Wait(); fmt.Sprint(m.ran) != "[sleep3 double6 sleep1 double2]" {
			t.Errorf("ran %v", m.ran)
		}
	})
}
