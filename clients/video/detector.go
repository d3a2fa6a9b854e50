package video

import (
	"cmp"
	"context"
	"fmt"
	"image"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/slab"
	"github.com/neso/neso/yolo"
)

// A Detector finds objects with a YOLO model on a server, from any number of goroutines.
type Detector struct {
	yolo.Metadata
	// Model is what requests go to: the fast ensemble if the server has it, else the plain model.
	Model string

	client        *kserve.Client
	pool          *slab.Pool
	thresholds    yolo.Thresholds
	fast          bool
	input, output string
	target        image.Point
	stride        int // 0 if the input's size is fixed
}

// NewDetector learns the model's sizes, tensors and labels from the server.
func NewDetector(ctx context.Context, client *kserve.Client, model string, thresholds yolo.Thresholds) (*Detector, error) {
	c, err := client.ModelConfig(ctx, model, "")
	if err != nil {
		return nil, err
	}
	if len(c.Input) != 1 || len(c.Output) == 0 {
		return nil, fmt.Errorf("model '%s' is not a detector: it has %d inputs and %d outputs", model, len(c.Input), len(c.Output))
	}
	shape := config.ClientShape(c, c.Input[0])
	if !shape.Matches(protocol.Shape{1, 3, -1, -1}) {
		return nil, fmt.Errorf("model '%s' is not a detector: its input has shape %v, not [1,3,height,width]", model, shape)
	}
	d := &Detector{
		Metadata: yolo.ParseMetadata(config.Param(c, yolo.MetadataParam)), Model: model, client: client, thresholds: thresholds,
		input: c.Input[0].Name, output: c.Output[0].Name, target: image.Pt(int(shape[3]), int(shape[2])),
	}
	if d.target.X < 0 || d.target.Y < 0 {
		// Ultralytics' defaults stand in for a model that does not say.
		d.target, d.stride = cmp.Or(d.Size, image.Pt(640, 640)), cmp.Or(d.Stride, 32)
	}
	if d.fast, _ = client.ModelReady(ctx, model+yolo.DetectSuffix, ""); d.fast { // some servers fail for an absent model
		d.Model += yolo.DetectSuffix
	}
	d.pool, err = slab.NewPool(16 << 30)
	return d, err
}

// prepare builds the request for a frame.
func (d *Detector) prepare(s *scaler, f *Frame) (*protocol.Request, yolo.Letterbox, error) {
	box := yolo.Fit(f.Size, d.target, d.stride)
	height, width := int64(box.Input.Y), int64(box.Input.X)
	rgb, err := d.pool.Get(3 * box.Input.X * box.Input.Y)
	if err != nil {
		return nil, box, err
	}
	defer rgb.Release()
	if err := s.letterbox(rgb.Data, f, box); err != nil {
		return nil, box, err
	}
	if d.fast {
		return &protocol.Request{Model: d.Model, Inputs: []protocol.Tensor{
			{Name: yolo.ImageInput, Type: protocol.Uint8, Shape: protocol.Shape{height, width, 3}, Buffer: rgb.Retain()},
			protocol.NewTensor(yolo.ConfInput, protocol.FP32, protocol.Shape{1}, []float32{d.thresholds.Conf}),
			protocol.NewTensor(yolo.IoUInput, protocol.FP32, protocol.Shape{1}, []float32{d.thresholds.IoU}),
		}, Outputs: []protocol.Output{{Name: yolo.BoxesOutput}}}, box, nil
	}
	planes, err := d.pool.Get(4 * len(rgb.Data))
	if err != nil {
		return nil, box, err
	}
	yolo.Planar(protocol.View[float32](planes.Data), rgb.Data)
	return &protocol.Request{
		Model:   d.Model,
		Inputs:  []protocol.Tensor{{Name: d.input, Type: protocol.FP32, Shape: protocol.Shape{1, 3, height, width}, Buffer: planes}},
		Outputs: []protocol.Output{{Name: d.output}},
	}, box, nil
}

// detect sends a request from prepare, releases it, and returns boxes in the input's pixels.
func (d *Detector) detect(ctx context.Context, req *protocol.Request) ([]yolo.Box, error) {
	defer req.Release()
	resp, err := d.client.Infer(ctx, req)
	if err != nil {
		return nil, err
	}
	defer resp.Release()
	t := protocol.Find(resp.Outputs, req.Outputs[0].Name)
	if t == nil || t.Type != protocol.FP32 {
		return nil, fmt.Errorf("model '%s' did not return '%s' as FP32", d.Model, req.Outputs[0].Name)
	}
	if d.fast {
		return yolo.FromRows(protocol.View[float32](t.Data)), nil
	}
	return yolo.Decode(protocol.View[float32](t.Data), t.Shape, d.thresholds)
}
