package builtin

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/yolo"
	"github.com/neso/neso/yolo/photo"
)

// The tensors between the YOLO backends and the detector.
const (
	PlanesOutput     = "PLANES"
	PredictionsInput = "PREDICTIONS"
	Sizes            = "SIZES" // INT32 [4]: the width and height of the picture, then of the detector's input
)

// YOLOPreprocess loads a model that turns letterboxed pixels, or a photo, into a detector's input.
func YOLOPreprocess(_ context.Context, spec *backends.Spec) (*backends.Model, error) {
	c := spec.Config
	out := config.Find(c.Output, PlanesOutput)
	input, err := yolo.InputOf(out, c.MaxBatchSize)
	if err != nil {
		return nil, fmt.Errorf("yolo_preprocess needs an output PLANES like the detector's input: %w", err)
	}
	metadata := yolo.ParseMetadata(config.Param(c, yolo.MetadataParam))
	dataType := protocol.DataType(out.DataType)
	return serve(spec, func(call *backends.Call) ([]protocol.Tensor, error) {
		rgb, box, err := pixels(call, func(size image.Point) yolo.Letterbox { return input.Fit(size, metadata) })
		if err != nil {
			return nil, protocol.InvalidArgument.Errorf("%w", err)
		}
		buf, err := spec.Pool.Get(dataType.Size() * len(rgb))
		if err != nil {
			return nil, err
		}
		input.Pack(buf.Data, rgb)
		return []protocol.Tensor{
			{Name: PlanesOutput, Type: dataType, Shape: input.Shape(box.Input), Buffer: buf},
			protocol.NewTensor(Sizes, protocol.Int32, protocol.Shape{4}, []int32{int32(box.Source.X), int32(box.Source.Y), int32(box.Input.X), int32(box.Input.Y)}),
		}, nil
	})
}

// pixels returns the call's picture as letterboxed RGB.
func pixels(call *backends.Call, fit func(image.Point) yolo.Letterbox) ([]byte, yolo.Letterbox, error) {
	if t := protocol.Find(call.Inputs, yolo.ImageInput); t != nil && t.Type == protocol.Uint8 && t.Shape.Matches(protocol.Shape{-1, -1, 3}) && len(t.Data) > 0 {
		size := image.Pt(int(t.Shape[1]), int(t.Shape[0]))
		return t.Data, yolo.Fit(size, size, 0), nil
	}
	if t := protocol.Find(call.Inputs, yolo.FileInput); t != nil {
		for file := range protocol.Elements(t.Data) {
			return photo.Letterbox(file, fit)
		}
	}
	return nil, yolo.Letterbox{}, errors.New("expected a picture: RGB pixels as IMAGE, or a JPEG or PNG as FILE")
}

// YOLOPostprocess loads a model that turns a detector's output into boxes and their labels.
func YOLOPostprocess(_ context.Context, spec *backends.Spec) (*backends.Model, error) {
	predictions, sizes := config.Find(spec.Config.Input, PredictionsInput), config.Find(spec.Config.Input, Sizes)
	if predictions == nil || sizes.GetDataType() != pb.DataType_TYPE_INT32 || !slices.Equal(sizes.Dims, []int64{4}) || predictions.Optional || sizes.Optional {
		return nil, errors.New("yolo_postprocess needs an input PREDICTIONS, and a TYPE_INT32 input SIZES with dims [4]")
	}
	metadata := yolo.ParseMetadata(config.Param(spec.Config, yolo.MetadataParam))
	return serve(spec, func(call *backends.Call) ([]protocol.Tensor, error) {
		boxes, err := decode(call)
		if err != nil {
			return nil, protocol.InvalidArgument.Errorf("%w", err)
		}
		count := int64(len(boxes))
		labels := protocol.Tensor{Name: yolo.LabelsOutput, Type: protocol.Bytes, Shape: protocol.Shape{count}}
		for _, box := range boxes {
			labels.Data = protocol.AppendElement(labels.Data, metadata.Label(box.Class))
		}
		return []protocol.Tensor{protocol.NewTensor(yolo.BoxesOutput, protocol.FP32, protocol.Shape{count, yolo.BoxFields}, yolo.Rows(boxes)), labels}, nil
	})
}

// decode returns the call's detections in the picture's pixels.
func decode(call *backends.Call) ([]yolo.Box, error) {
	thresholds := yolo.Defaults
	predictions, sizes := protocol.Find(call.Inputs, PredictionsInput), protocol.View[int32](protocol.Find(call.Inputs, Sizes).Data)
	values, err := yolo.Floats(predictions.Type.String(), predictions.Data)
	if err := errors.Join(err, fraction(call, yolo.ConfInput, &thresholds.Conf), fraction(call, yolo.IoUInput, &thresholds.IoU)); err != nil {
		return nil, err
	}
	if len(sizes) != 4 || slices.Min(sizes) < 1 {
		return nil, errors.New("input 'SIZES' must be four sizes above 0")
	}
	source, input := image.Pt(int(sizes[0]), int(sizes[1])), image.Pt(int(sizes[2]), int(sizes[3]))
	boxes, err := yolo.Decode(values, predictions.Shape, input, thresholds)
	yolo.Fit(source, input, 0).Restore(boxes)
	return boxes, err
}

// fraction reads an optional input that holds one number from 0 to 1.
func fraction(call *backends.Call, name string, value *float32) error {
	t := protocol.Find(call.Inputs, name)
	if t == nil {
		return nil
	}
	values := protocol.View[float32](t.Data)
	if t.Type != protocol.FP32 || len(values) != 1 || !(values[0] >= 0 && values[0] <= 1) {
		return fmt.Errorf("input '%s' must be one FP32 from 0 to 1", name)
	}
	*value = values[0]
	return nil
}
