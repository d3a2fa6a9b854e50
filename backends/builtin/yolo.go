package builtin

import (
	"context"
	"errors"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/yolo"
)

// The tensors between the YOLO backends and the detector.
const (
	PlanesOutput     = "PLANES"
	PredictionsInput = "PREDICTIONS"
)

// YOLOPreprocess loads a model that turns letterboxed pixels into a detector's input.
func YOLOPreprocess(_ context.Context, spec *backends.Spec) (*backends.Model, error) {
	in, out := config.Find(spec.Config.Input, yolo.ImageInput), config.Find(spec.Config.Output, PlanesOutput)
	if dims := config.ClientShape(spec.Config, in); in.GetDataType() != pb.DataType_TYPE_UINT8 || in.Optional || len(dims) != 3 || dims[2] != 3 || out.GetDataType() != pb.DataType_TYPE_FP32 {
		return nil, errors.New("yolo_preprocess needs max_batch_size 0, a TYPE_UINT8 input IMAGE with dims [-1, -1, 3], and a TYPE_FP32 output PLANES")
	}
	return serve(spec, func(call *backends.Call) ([]protocol.Tensor, error) {
		image := protocol.Find(call.Inputs, yolo.ImageInput)
		buf, err := spec.Pool.Get(4 * len(image.Data))
		if err != nil {
			return nil, err
		}
		yolo.Planar(protocol.View[float32](buf.Data), image.Data)
		return []protocol.Tensor{{Name: PlanesOutput, Type: protocol.FP32, Shape: protocol.Shape{1, 3, image.Shape[0], image.Shape[1]}, Buffer: buf}}, nil
	})
}

// YOLOPostprocess loads a model that turns a detector's output into boxes.
func YOLOPostprocess(_ context.Context, spec *backends.Spec) (*backends.Model, error) {
	if in := config.Find(spec.Config.Input, PredictionsInput); in.GetDataType() != pb.DataType_TYPE_FP32 || in.Optional {
		return nil, errors.New("yolo_postprocess needs a TYPE_FP32 input PREDICTIONS")
	}
	return serve(spec, func(call *backends.Call) ([]protocol.Tensor, error) {
		thresholds := yolo.Defaults
		if err := errors.Join(fraction(call, yolo.ConfInput, &thresholds.Conf), fraction(call, yolo.IoUInput, &thresholds.IoU)); err != nil {
			return nil, err
		}
		predictions := protocol.Find(call.Inputs, PredictionsInput)
		boxes, err := yolo.Decode(protocol.View[float32](predictions.Data), predictions.Shape, thresholds)
		if err != nil {
			return nil, protocol.InvalidArgument.Errorf("%w", err)
		}
		return []protocol.Tensor{protocol.NewTensor(yolo.BoxesOutput, protocol.FP32, protocol.Shape{int64(len(boxes)), yolo.BoxFields}, yolo.Rows(boxes))}, nil
	})
}

// fraction reads an optional input that holds one number from 0 to 1.
func fraction(call *backends.Call, name string, value *float32) error {
	t := protocol.Find(call.Inputs, name)
	if t == nil {
		return nil
	}
	values := protocol.View[float32](t.Data)
	if t.Type != protocol.FP32 || len(values) != 1 || !(values[0] >= 0 && values[0] <= 1) {
		return protocol.InvalidArgument.Errorf("input '%s' must be one FP32 from 0 to 1", name)
	}
	*value = values[0]
	return nil
}
