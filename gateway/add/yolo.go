package add

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/neso/neso/backends/builtin"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/backends/openvino"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/yolo"
)

const (
	defaultYOLOName = "yolov11"
	labelFile       = "labels.txt"
)

// yoloMetadata returns what Ultralytics recorded: in an ONNX file, or beside an OpenVINO one.
func yoloMetadata(path string, signature *modelfile.Signature) (yolo.Metadata, error) {
	if filepath.Ext(path) == ".onnx" {
		return yolo.MetadataOf(signature.Metadata), nil
	}
	path = filepath.Join(filepath.Dir(path), "metadata.yaml")
	text, err := config.ReadText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return yolo.Metadata{}, nil
	}
	var file struct {
		Task   string
		Stride int
		Size   [2]int `yaml:"imgsz"`
		Names  map[uint16]string
	}
	if err := cmp.Or(err, yaml.Unmarshal(text, &file)); err != nil {
		return yolo.Metadata{}, fmt.Errorf("%s: %w", path, err)
	}
	m := yolo.Metadata{Task: file.Task, Stride: file.Stride, Names: make([]string, len(file.Names))}
	m.Size.Y, m.Size.X = file.Size[0], file.Size[1]
	for class := range m.Names {
		m.Names[class] = file.Names[uint16(class)]
	}
	return m, nil
}

// detector completes plain as a YOLO detector, and returns it with the models of its fast path.
func detector(o Options, plain *model, signature *modelfile.Signature, metadata yolo.Metadata) ([]*model, error) {
	in, out := signature.Inputs, signature.Outputs
	if len(in) != 1 || !in[0].Shape.Matches(protocol.Shape{1, 3, -1, -1}) || in[0].Type != protocol.FP32 || out[0].Type != protocol.FP32 {
		return nil, errors.New("a YOLO detector must take one FP32 image of shape [1, 3, height, width]; export it with batch=1 or dynamic=True")
	}
	c := plain.config
	c.Name, c.Backend, c.MaxBatchSize = cmp.Or(o.Name, defaultYOLOName), cmp.Or(o.Backend, "openvino"), 1
	if signature.Batchable() {
		c.MaxBatchSize = maxBatch
	}
	signature.Complete(c)
	c.Output[0].LabelFilename = labelFile
	plain.texts = map[string]string{labelFile: strings.Join(metadata.Names, "\n") + "\n"}
	plain.comment = "# Tuned for video on a CPU. The instance count and the precision are settled when the model loads.\n"
	setParam(c, yolo.MetadataParam, metadata.String())
	setParam(c, device.CountParam, "auto")
	if c.Backend == "openvino" {
		setParam(c, openvino.PrecisionParam, cmp.Or(o.Precision, "f32"))
		setParam(c, openvino.ShapesParam, "4")
	}
	return append([]*model{plain}, fastPath(c)...), nil
}

func setParam(c *pb.ModelConfig, key, value string) {
	if c.Parameters == nil {
		c.Parameters = map[string]*pb.ModelParameter{}
	}
	c.Parameters[key] = &pb.ModelParameter{StringValue: value}
}

// fastPath returns the ensemble that takes pixels and gives boxes, and its steps around plain.
func fastPath(plain *pb.ModelConfig) []*model {
	const fp32, planes, predictions = pb.DataType_TYPE_FP32, builtin.PlanesOutput, builtin.PredictionsInput
	size := plain.Input[0].Dims[len(plain.Input[0].Dims)-2:]
	image := &pb.ModelInput{Name: yolo.ImageInput, DataType: pb.DataType_TYPE_UINT8, Dims: []int64{size[0], size[1], 3}}
	conf := &pb.ModelInput{Name: yolo.ConfInput, DataType: fp32, Dims: []int64{1}, Optional: true}
	iou := &pb.ModelInput{Name: yolo.IoUInput, DataType: fp32, Dims: []int64{1}, Optional: true}
	boxes := []*pb.ModelOutput{{Name: yolo.BoxesOutput, DataType: fp32, Dims: []int64{-1, yolo.BoxFields}}}
	pre := &pb.ModelConfig{
		Name: plain.Name + "_preprocess", Backend: "yolo_preprocess",
		Input:  []*pb.ModelInput{image},
		Output: []*pb.ModelOutput{{Name: planes, DataType: fp32, Dims: []int64{1, 3, size[0], size[1]}}},
	}
	post := &pb.ModelConfig{
		Name: plain.Name + "_postprocess", Backend: "yolo_postprocess",
		Input:  []*pb.ModelInput{{Name: predictions, DataType: fp32, Dims: []int64{1, -1, -1}}, conf, iou},
		Output: boxes,
	}
	setParam(pre, device.CountParam, "auto")
	setParam(post, device.CountParam, "auto")
	same := func(names ...string) map[string]string {
		links := map[string]string{}
		for _, name := range names {
			links[name] = name
		}
		return links
	}
	detect := &pb.ModelConfig{
		Name: plain.Name + yolo.DetectSuffix, Platform: config.Ensemble,
		Input:  []*pb.ModelInput{image, conf, iou},
		Output: boxes,
		SchedulingChoice: &pb.ModelConfig_EnsembleScheduling{EnsembleScheduling: &pb.ModelEnsembling{Step: []*pb.ModelEnsembling_Step{
			{ModelName: pre.Name, ModelVersion: -1, InputMap: same(image.Name), OutputMap: same(planes)},
			{ModelName: plain.Name, ModelVersion: -1, InputMap: map[string]string{plain.Input[0].Name: planes}, OutputMap: map[string]string{plain.Output[0].Name: predictions}},
			{ModelName: post.Name, ModelVersion: -1, InputMap: same(predictions, conf.Name, iou.Name), OutputMap: same(yolo.BoxesOutput)},
		}}},
	}
	return []*model{{config: pre}, {config: post}, {config: detect, comment: "# Letterboxed RGB pixels in; rows of left, top, right, bottom, score and class out.\n"}}
}
