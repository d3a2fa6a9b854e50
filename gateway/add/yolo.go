package add

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/backends/openvino"
	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/protocol"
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
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return yolo.Metadata{}, nil
	}
	if err != nil {
		return yolo.Metadata{}, err
	}
	return yolo.ParseFile(path, text)
}

// relabel replaces the class names with those in a file, if one is named.
func relabel(metadata *yolo.Metadata, path string) error {
	if path == "" {
		return nil
	}
	text, err := textfile.Read(path)
	if err == nil {
		metadata.Names, err = yolo.ParseLabels(path, text)
	}
	return err
}

// detector completes plain as a YOLO detector, and returns it with the models of its fast path.
func detector(o Options, plain *model, signature *modelfile.Signature, metadata yolo.Metadata) ([]*model, error) {
	if err := relabel(&metadata, o.Labels); err != nil {
		return nil, err
	}
	if in := signature.Inputs; len(in) != 1 || len(signature.Outputs) == 0 || !in[0].Shape.Matches(protocol.Shape{1, -1, -1, -1}) {
		return nil, errors.New("a YOLO detector must take one image; export it with batch=1 or dynamic=True")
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
	fast, err := fastPath(c, metadata)
	return append([]*model{plain}, fast...), err
}

func setParam(c *pb.ModelConfig, key, value string) {
	if c.Parameters == nil {
		c.Parameters = map[string]*pb.ModelParameter{}
	}
	c.Parameters[key] = &pb.ModelParameter{StringValue: value}
}
