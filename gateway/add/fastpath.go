package add

import (
	"errors"
	"fmt"
	"slices"

	"github.com/neso/neso/backends/builtin"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/yolo"
)

// fastPath returns the ensembles that take pixels or a photo and give boxes, and their steps around plain.
func fastPath(plain *pb.ModelConfig, metadata yolo.Metadata) ([]*model, error) {
	in, out, err := yolo.Ports(plain.Input, plain.Output, plain.MaxBatchSize, plain.Backend == "python")
	if err := errors.Join(err, metadata.Check()); err != nil {
		return nil, fmt.Errorf("model '%s' is not a detector: %w", plain.Name, err)
	}
	const planes, predictions, sizes = builtin.PlanesOutput, builtin.PredictionsInput, builtin.Sizes
	const fp32, text, integer = pb.DataType_TYPE_FP32, pb.DataType_TYPE_STRING, pb.DataType_TYPE_INT32
	image := &pb.ModelInput{Name: yolo.ImageInput, DataType: pb.DataType_TYPE_UINT8, Dims: []int64{int64(in.Size.Y), int64(in.Size.X), 3}}
	file := &pb.ModelInput{Name: yolo.FileInput, DataType: text, Dims: []int64{1}}
	optional := func(t *pb.ModelInput) *pb.ModelInput {
		return &pb.ModelInput{Name: t.Name, DataType: t.DataType, Dims: t.Dims, Optional: true}
	}
	conf := &pb.ModelInput{Name: yolo.ConfInput, DataType: fp32, Dims: []int64{1}, Optional: true}
	iou := &pb.ModelInput{Name: yolo.IoUInput, DataType: fp32, Dims: []int64{1}, Optional: true}
	pre := &pb.ModelConfig{
		Name: plain.Name + "_preprocess", Backend: "yolo_preprocess",
		Input: []*pb.ModelInput{optional(image), optional(file)},
		Output: []*pb.ModelOutput{
			{Name: planes, DataType: plain.Input[0].DataType, Dims: in.Shape(in.Size)},
			{Name: sizes, DataType: integer, Dims: []int64{4}},
		},
	}
	post := &pb.ModelConfig{
		Name: plain.Name + yolo.PostprocessSuffix, Backend: "yolo_postprocess",
		Input: []*pb.ModelInput{
			{Name: predictions, DataType: out.DataType, Dims: []int64{1, -1, -1}},
			{Name: sizes, DataType: integer, Dims: []int64{4}}, conf, iou,
		},
		Output: []*pb.ModelOutput{
			{Name: yolo.BoxesOutput, DataType: fp32, Dims: []int64{-1, yolo.BoxFields}},
			{Name: yolo.LabelsOutput, DataType: text, Dims: []int64{-1}},
		},
	}
	setParam(pre, device.CountParam, "auto")
	setParam(post, device.CountParam, "auto")
	setParam(pre, yolo.MetadataParam, yolo.Metadata{Size: metadata.Size, Stride: metadata.Stride}.String())
	setParam(post, yolo.MetadataParam, metadata.String())
	ensemble := func(suffix string, picture *pb.ModelInput, outputs []*pb.ModelOutput, comment string) *model {
		steps := []*pb.ModelEnsembling_Step{
			{ModelName: pre.Name, ModelVersion: -1, InputMap: same(picture.Name), OutputMap: same(planes, sizes)},
			{ModelName: plain.Name, ModelVersion: -1, InputMap: map[string]string{in.Name: planes}, OutputMap: map[string]string{out.Name: predictions}},
			{ModelName: post.Name, ModelVersion: -1, InputMap: same(config.Names(post.Input)...), OutputMap: same(config.Names(outputs)...)},
		}
		return &model{comment: comment, config: &pb.ModelConfig{
			Name: plain.Name + suffix, Platform: config.Ensemble, Input: []*pb.ModelInput{picture, conf, iou}, Output: slices.Clone(outputs),
			SchedulingChoice: &pb.ModelConfig_EnsembleScheduling{EnsembleScheduling: &pb.ModelEnsembling{Step: steps}},
		}}
	}
	return []*model{
		{config: pre}, {config: post},
		ensemble(yolo.DetectSuffix, image, post.Output[:1], "# Letterboxed RGB pixels in; rows of left, top, right, bottom, score and class out.\n"),
		ensemble(yolo.ImageSuffix, file, post.Output, "# A JPEG or PNG in; rows of left, top, right, bottom, score and class out, and their labels.\n"),
	}, nil
}

func same(names ...string) map[string]string {
	links := map[string]string{}
	for _, name := range names {
		links[name] = name
	}
	return links
}
