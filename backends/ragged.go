package backends

import (
	"slices"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// batchInputs returns the tensors that tell a model how a ragged batch is laid out.
func batchInputs(c *pb.ModelConfig, calls []*Call) (tensors []protocol.Tensor) {
	for _, spec := range c.BatchInput {
		if len(spec.SourceInput) == 0 || protocol.Find(calls[0].Inputs, spec.SourceInput[0]) == nil {
			continue // an optional input that this batch lacks
		}
		values, shape := layout(spec, calls)
		t := protocol.NewTensor("", protocol.Int32, shape, values)
		if spec.DataType == pb.DataType_TYPE_FP32 {
			floats := make([]float32, len(values))
			for i, v := range values {
				floats[i] = float32(v)
			}
			t = protocol.NewTensor("", protocol.FP32, shape, floats)
		}
		for _, t.Name = range spec.TargetName {
			tensors = append(tensors, t)
		}
	}
	return tensors
}

func layout(spec *pb.BatchInput, calls []*Call) (values []int32, shape protocol.Shape) {
	if spec.Kind == pb.BatchInput_BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO {
		values = []int32{0}
	}
	var total, most, rows, rank int
	for _, call := range calls {
		source := protocol.Find(call.Inputs, spec.SourceInput[0]).Shape
		n := count(source)
		total, most, rows, rank = total+n, max(most, n), rows+call.Rows, len(source)-1
		switch spec.Kind {
		case pb.BatchInput_BATCH_ELEMENT_COUNT:
			values = append(values, int32(n))
		case pb.BatchInput_BATCH_ACCUMULATED_ELEMENT_COUNT, pb.BatchInput_BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO:
			values = append(values, int32(total))
		case pb.BatchInput_BATCH_ITEM_SHAPE, pb.BatchInput_BATCH_ITEM_SHAPE_FLATTEN:
			for _, dim := range slices.Repeat(source[1:], call.Rows) {
				values = append(values, int32(dim))
			}
		}
	}
	switch spec.Kind {
	case pb.BatchInput_BATCH_MAX_ELEMENT_COUNT_AS_SHAPE:
		values = make([]int32, most)
	case pb.BatchInput_BATCH_ITEM_SHAPE:
		return values, protocol.Shape{int64(rows), int64(rank)}
	}
	return values, protocol.Shape{int64(len(values))}
}

// scatterSource returns the input whose shape the call's part of an output takes, or nil if it is split by rows.
func scatterSource(c *pb.ModelConfig, output string, call *Call) *protocol.Tensor {
	for _, spec := range c.BatchOutput {
		if slices.Contains(spec.TargetName, output) && len(spec.SourceInput) > 0 {
			return protocol.Find(call.Inputs, spec.SourceInput[0])
		}
	}
	return nil
}
