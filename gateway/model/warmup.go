package model

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/gateway/schedule"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// warmUp runs the config's samples on every instance that is up, outside the statistics.
func (m *Model) warmUp(ctx context.Context) error {
	for i, sample := range m.Config.ModelWarmup {
		req, err := m.warmUpRequest(sample)
		if err == nil {
			var instances errgroup.Group
			for _, instance := range m.backend.Instances {
				if state, _ := instance.Health.Get(); state == backends.Up {
					instances.Go(func() error { return warm(ctx, instance, req, sample) })
				}
			}
			err = instances.Wait()
		}
		if err != nil {
			return &config.Problem{Field: fmt.Sprintf("model_warmup[%d]", i), Text: fmt.Sprintf("sample '%s': %v", sample.Name, err)}
		}
	}
	return nil
}

func (m *Model) warmUpRequest(sample *pb.ModelWarmup) (*protocol.Request, error) {
	if limit := max(m.Config.MaxBatchSize, 1); int64(sample.BatchSize) > int64(limit) {
		return nil, fmt.Errorf("batch_size must be at most %d", limit)
	}
	req := &protocol.Request{Model: m.Config.Name, Version: m.Version}
	var extras []protocol.Tensor // a sequence's controls and state
	for name, input := range sample.Inputs {
		t, err := schedule.Constant(name, input.DataType, schedule.OneRow(m.Config, input.Dims), filepath.Join(m.Dir, "warmup"), input.GetInputDataFile())
		if err != nil {
			return nil, err
		}
		if input.GetRandomData() {
			randomise(&t)
		}
		if m.inputs[name] == nil && m.Config.GetSequenceBatching() != nil {
			extras = append(extras, t)
		} else {
			req.Inputs = append(req.Inputs, t)
		}
	}
	_, err := m.admit(req)
	req.Inputs = append(req.Inputs, extras...)
	return req, err
}

// randomise keeps every element valid: floats finite, and integers small enough to be an index.
func randomise(t *protocol.Tensor) {
	switch t.Type {
	case protocol.Bytes:
	case protocol.FP16, protocol.BF16, protocol.FP32, protocol.FP64:
		for i := range t.Data {
			if t.Data[i] = byte(rand.N(256)); (i+1)%t.Type.Size() == 0 {
				t.Data[i] = 0x3F // in every format, an exponent that gives less than 2
			}
		}
	default:
		for i := 0; i < len(t.Data); i += t.Type.Size() {
			t.Data[i] = byte(rand.N(2))
		}
	}
}

func warm(ctx context.Context, instance *backends.Instance, req *protocol.Request, sample *pb.ModelWarmup) error {
	var sink firstError
	for range max(sample.Count, 1) {
		if sample.BatchSize == 0 || sink.err != nil || ctx.Err() != nil {
			break
		}
		batch := &backends.Batch{Rows: int(sample.BatchSize), Start: time.Now()}
		for range batch.Rows {
			batch.Calls = append(batch.Calls, &backends.Call{Ctx: ctx, Request: req, Rows: 1, Sink: &sink})
		}
		sink.pending.Add(batch.Rows)
		instance.Execute([]*backends.Batch{batch})
		sink.pending.Wait()
	}
	return cmp.Or(sink.err, ctx.Err())
}

// firstError is a sink that keeps nothing else.
type firstError struct {
	pending sync.WaitGroup
	once    sync.Once
	err     error
}

func (f *firstError) Respond(resp *protocol.Response) {
	if resp.Release(); resp.Err != nil {
		f.once.Do(func() { f.err = resp.Err })
	}
	if resp.Final {
		f.pending.Done()
	}
}
