package backends

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// Merge adapts an executor that takes one call a batch, as tensor runtimes do:
// it joins a batch's inputs along the first dimension and splits the outputs again.
func Merge(spec *Spec, inner Executor) Executor {
	if spec.Config.MaxBatchSize == 0 {
		return inner
	}
	return &merger{spec.Pool, inner}
}

type merger struct {
	pool  *slab.Pool
	inner Executor
}

func (m *merger) Execute(batches []*Batch) {
	lot := make([]*Batch, 0, len(batches))
	for _, batch := range batches {
		if len(batch.Calls) == 1 {
			lot = append(lot, batch)
			continue
		}
		j := &joined{original: batch}
		start := time.Now()
		if err := j.gather(m.pool); err != nil {
			j.Respond(&protocol.Response{Err: err})
			continue
		}
		batch.Input = time.Since(start)
		j.batch = Batch{Calls: []*Call{{Ctx: context.Background(), Request: &j.request, Rows: batch.Rows, Sink: j}}, Rows: batch.Rows, Start: batch.Start}
		lot = append(lot, &j.batch)
	}
	if len(lot) > 0 {
		m.inner.Execute(lot)
	}
}

// joined is a batch of several calls posing as one.
type joined struct {
	original *Batch
	batch    Batch
	request  protocol.Request
}

func (j *joined) gather(pool *slab.Pool) error {
	calls := j.original.Calls
	for _, first := range calls[0].Inputs {
		size := 0
		for _, call := range calls {
			size += len(protocol.Find(call.Inputs, first.Name).Data)
		}
		buf, err := pool.Get(size)
		if err != nil {
			return err
		}
		rest := buf.Data
		for _, call := range calls {
			rest = rest[copy(rest, protocol.Find(call.Inputs, first.Name).Data):]
		}
		j.request.Inputs = append(j.request.Inputs, protocol.Tensor{Name: first.Name, Type: first.Type, Shape: withRows(first.Shape, j.original.Rows), Buffer: buf})
	}
	for _, call := range calls {
		if len(call.Outputs) == 0 {
			j.request.Outputs = nil
			break
		}
		for _, out := range call.Outputs {
			if j.request.Output(out.Name) == nil {
				j.request.Outputs = append(j.request.Outputs, protocol.Output{Name: out.Name})
			}
		}
	}
	return nil
}

// Respond hands each call its rows, by reference.
func (j *joined) Respond(resp *protocol.Response) {
	defer resp.Release()
	j.request.Release()
	batch, err := j.original, resp.Err
	if !j.batch.Start.IsZero() {
		batch.Start, batch.Infer = j.batch.Start, j.batch.Infer
	}
	for _, t := range resp.Outputs {
		if len(t.Shape) == 0 || t.Shape[0] != int64(batch.Rows) {
			err = protocol.Internal.Errorf("output '%s' has shape %v, which cannot be split among a batch of %d; if its first dimension is not the batch, set max_batch_size: 0", t.Name, t.Shape, batch.Rows)
		}
	}
	offsets := make([]int, len(resp.Outputs))
	for _, call := range batch.Calls {
		var outputs []protocol.Tensor
		for i := 0; i < len(resp.Outputs) && err == nil; i++ {
			t := resp.Outputs[i]
			t.Shape = withRows(t.Shape, call.Rows)
			from := offsets[i]
			offsets[i] += byteSize(t.Type, t.Shape, t.Data[from:])
			t.Buffer = t.Slice(from, offsets[i])
			outputs = append(outputs, t)
		}
		call.Reply(outputs, err)
	}
}

func withRows(shape protocol.Shape, rows int) protocol.Shape {
	shape = slices.Clone(shape)
	shape[0] = int64(rows)
	return shape
}

// byteSize returns the size of the tensor that data starts with.
func byteSize(dataType protocol.DataType, shape protocol.Shape, data []byte) (size int) {
	count, _ := shape.Count()
	if dataType != protocol.Bytes {
		return count * dataType.Size()
	}
	for range count {
		size += 4 + int(binary.LittleEndian.Uint32(data[size:]))
	}
	return size
}
