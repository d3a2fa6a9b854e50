package backends

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/protocol/slab"
)

// Merge adapts an executor that takes one call a batch, as tensor runtimes do:
// it joins a batch's inputs along the first dimension and splits the outputs again.
func Merge(spec *Spec, inner Executor) Executor {
	if spec.Config.MaxBatchSize == 0 {
		return inner
	}
	c := spec.Config
	ragged := len(c.BatchInput)+len(c.BatchOutput) > 0 || slices.ContainsFunc(c.Input, (*pb.ModelInput).GetAllowRaggedBatch)
	return &merger{spec.Pool, c, ragged, inner}
}

type merger struct {
	pool   *slab.Pool
	config *pb.ModelConfig
	ragged bool // even a lone call changes shape
	inner  Executor
}

func (m *merger) Execute(batches []*Batch) {
	lot := make([]*Batch, 0, len(batches))
	for _, batch := range batches {
		if len(batch.Calls) == 1 && !m.ragged {
			lot = append(lot, batch)
			continue
		}
		j := &joined{merger: m, original: batch}
		start := time.Now()
		if err := j.gather(); err != nil {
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
	*merger
	original *Batch
	batch    Batch
	request  protocol.Request
}

func (j *joined) gather() error {
	calls := j.original.Calls
	for _, first := range calls[0].Inputs {
		size, elements := 0, 0
		for _, call := range calls {
			t := protocol.Find(call.Inputs, first.Name)
			size, elements = size+len(t.Data), elements+count(t.Shape)
		}
		shape := withRows(first.Shape, j.original.Rows)
		if config.Find(j.config.Input, first.Name).GetAllowRaggedBatch() {
			shape = protocol.Shape{int64(elements)}
		}
		buf, err := j.pool.Get(size)
		if err != nil {
			return err
		}
		rest := buf.Data
		for _, call := range calls {
			rest = rest[copy(rest, protocol.Find(call.Inputs, first.Name).Data):]
		}
		j.request.Inputs = append(j.request.Inputs, protocol.Tensor{Name: first.Name, Type: first.Type, Shape: shape, Buffer: buf})
	}
	j.request.Inputs = append(j.request.Inputs, batchInputs(j.config, calls)...)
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
	for i := 0; i < len(resp.Outputs) && err == nil; i++ {
		err = j.checkSplit(&resp.Outputs[i])
	}
	offsets := make([]int, len(resp.Outputs))
	for _, call := range batch.Calls {
		var outputs []protocol.Tensor
		for i := 0; i < len(resp.Outputs) && err == nil; i++ {
			t := resp.Outputs[i]
			t.Shape = j.share(&t, call)
			from := offsets[i]
			offsets[i] += byteSize(t.Type, t.Shape, t.Data[from:])
			t.Buffer = t.Slice(from, offsets[i])
			outputs = append(outputs, t)
		}
		call.Reply(outputs, err)
	}
}

// share returns the shape of the call's part of an output.
func (j *joined) share(output *protocol.Tensor, call *Call) protocol.Shape {
	if source := scatterSource(j.config, output.Name, call); source != nil {
		return source.Shape
	}
	return withRows(output.Shape, call.Rows)
}

func (j *joined) checkSplit(t *protocol.Tensor) error {
	calls := j.original.Calls
	if scatterSource(j.config, t.Name, calls[0]) == nil {
		if len(t.Shape) == 0 || t.Shape[0] != int64(j.original.Rows) {
			return protocol.Internal.Errorf("output '%s' has shape %v, which cannot be split among a batch of %d; if its first dimension is not the batch, set max_batch_size: 0", t.Name, t.Shape, j.original.Rows)
		}
		return nil
	}
	elements := 0
	for _, call := range calls {
		elements += count(j.share(t, call))
	}
	if elements != count(t.Shape) {
		return protocol.Internal.Errorf("output '%s' has shape %v, but its batch_output calls for %d elements", t.Name, t.Shape, elements)
	}
	return nil
}

// count is for shapes that have been checked.
func count(shape protocol.Shape) int {
	n, _ := shape.Count()
	return n
}

func withRows(shape protocol.Shape, rows int) protocol.Shape {
	shape = slices.Clone(shape)
	shape[0] = int64(rows)
	return shape
}

// byteSize returns the size of the tensor that data starts with.
func byteSize(dataType protocol.DataType, shape protocol.Shape, data []byte) (size int) {
	if dataType != protocol.Bytes {
		return count(shape) * dataType.Size()
	}
	for range count(shape) {
		size += 4 + int(binary.LittleEndian.Uint32(data[size:]))
	}
	return size
}
