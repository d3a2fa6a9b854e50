package openvino

import (
	"fmt"
	"slices"

	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/backends/native"
	"github.com/neso/neso/backends/worker"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// configuredShapes returns the input shapes to compile for, or none for those of the file,
// and the one batch size that the program will take, or 0 for any. The NPU takes only fixed shapes.
func configuredShapes(c *pb.ModelConfig, inputs []modelfile.Port) (shapes []protocol.Shape, rows int64, err error) {
	npu := slices.ContainsFunc(targetOf(c).devices(), func(name string) bool { return target(name).family() == "NPU" })
	switch {
	case c.MaxBatchSize > 0 && native.Yes(c, native.PaddingParam):
		rows = int64(c.MaxBatchSize)
	case c.MaxBatchSize > 0 && npu:
		rows = 1 // it runs a batch's rows singly in any case
	case !npu && !native.Yes(c, native.ReshapeParam):
		return nil, 0, nil
	}
	for i, port := range inputs {
		shape := slices.Clone(port.Shape)
		if at := slices.IndexFunc(c.Input, func(in *pb.ModelInput) bool { return modelfile.Index(inputs, in.Name) == i }); at >= 0 {
			shape = config.ModelShape(c, c.Input[at])
		}
		if rows > 0 && len(shape) > 0 {
			shape[0] = rows
		}
		if npu && slices.Contains(shape, -1) {
			return nil, 0, fmt.Errorf("the NPU needs fixed shapes, but input '%s' has shape %v; replace each -1 in its dims with a size", port.Name, shape)
		}
		shapes = append(shapes, shape)
	}
	return shapes, rows, nil
}

// A fixedBatch runs batches of any size on a session that takes exactly rows, padding the last piece with zeros.
type fixedBatch struct {
	worker.Session
	rows int64
}

// Run implements worker.Session.
func (f fixedBatch) Run(inputs []protocol.Tensor, wanted []string, alloc worker.Alloc) (outputs []protocol.Tensor, err error) {
	total := inputs[0].Shape[0]
	if total == f.rows {
		return f.Session.Run(inputs, wanted, alloc)
	}
	onHeap := func(size int) ([]byte, error) { return make([]byte, size), nil }
	for start := int64(0); start == 0 || start < total; start += f.rows {
		piece := make([]protocol.Tensor, len(inputs))
		for i, t := range inputs {
			if len(t.Shape) == 0 || t.Shape[0] != total {
				return nil, fmt.Errorf("input '%s' has no row for each of the batch's, so it cannot be padded", t.Name)
			}
			piece[i] = withRows(t, f.rows)
			piece[i].Data = make([]byte, f.rows*rowSize(t))
			copy(piece[i].Data, t.Data[start*rowSize(t):])
		}
		results, err := f.Session.Run(piece, wanted, onHeap)
		if err != nil {
			return nil, err
		}
		for i, t := range results {
			if len(t.Shape) == 0 || t.Shape[0] != f.rows || (start > 0 && !slices.Equal(t.Shape[1:], outputs[i].Shape[1:])) {
				return nil, fmt.Errorf("output '%s' has shape %v, which is not one equal row for each of %d", t.Name, t.Shape, f.rows)
			}
			if start == 0 {
				outputs = append(outputs, withRows(t, total))
				if outputs[i].Data, err = alloc(int(total * rowSize(t))); err != nil {
					return nil, err
				}
			}
			copy(outputs[i].Data[start*rowSize(t):], t.Data)
		}
	}
	return outputs, nil
}

// withRows describes a tensor like t with another batch size, and no data.
func withRows(t protocol.Tensor, rows int64) protocol.Tensor {
	return protocol.Tensor{Name: t.Name, Type: t.Type, Shape: append(protocol.Shape{rows}, t.Shape[1:]...)}
}

func rowSize(t protocol.Tensor) int64 {
	count, _ := t.Shape[1:].Count()
	return int64(count * t.Type.Size())
}
