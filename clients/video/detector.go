package video

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/yolo"
)

// Options say which model to use, and how.
type Options struct {
	Model string
	yolo.Thresholds
	Labels       string   // a text file or data.yaml; empty for the server's labels
	Classes      []string // labels or numbers to keep; empty for all
	Size         int      // the longer side, if the model's size is free; 0 for its own
	InFlight     int      // pictures being inferred at once, over all inputs
	SharedMemory bool
	// Wait is how long a server or a live source may be away.
	Wait time.Duration
	// Notify is told of waits and reconnections, from any goroutine.
	Notify func(string)
}

// A Detector finds objects with a YOLO model on a server, from any number of goroutines.
type Detector struct {
	Options
	yolo.Metadata
	server *server
	fast   bool // the server has the ensemble that takes pixels and gives boxes
	input  yolo.Input
	output string
	keep   []int
	// slots serves those who wait in turn, which gives each input its share.
	slots chan *slot
}

// A slot is the memory of one request in flight.
type slot struct {
	*scaler
	rgb, packed []byte
	shared      *kserve.SharedMemory
}

// NewDetector waits for the model, and learns its sizes, tensors and labels from the server.
func NewDetector(ctx context.Context, client *kserve.Client, o Options) (*Detector, error) {
	d := &Detector{Options: o, server: &server{Client: client, wait: o.Wait, notify: o.Notify}, slots: make(chan *slot, o.InFlight)}
	if err := d.learn(ctx); err != nil {
		return nil, err
	}
	if err := d.label(); err != nil {
		return nil, err
	}
	for range o.InFlight {
		d.slots <- &slot{scaler: newScaler()}
	}
	return d, nil
}

func (d *Detector) learn(ctx context.Context) (err error) {
	if d.fast, err = d.server.find(ctx, d.Model); err != nil {
		return err
	}
	c, err := d.server.ModelConfig(ctx, d.Model, "")
	if err != nil {
		return err
	}
	in, out, err := yolo.Ports(c.Input, c.Output, c.MaxBatchSize, c.Backend == "python")
	d.input, d.output, d.Metadata = in, out.GetName(), yolo.ParseMetadata(config.Param(c, yolo.MetadataParam))
	if err := cmp.Or(d.Check(), err); err != nil {
		return fmt.Errorf("model '%s' is not a detector: %w", d.Model, err)
	}
	if d.fast { // an ensemble of that name might be the user's own
		c, err := d.server.ModelConfig(ctx, d.Model+yolo.PostprocessSuffix, "")
		if d.fast = err == nil && c.Backend == "yolo_postprocess"; d.fast {
			d.Metadata = yolo.ParseMetadata(config.Param(c, yolo.MetadataParam))
			d.Model, d.output = d.Model+yolo.DetectSuffix, yolo.BoxesOutput
		}
	}
	if size := d.Options.Size; size > 0 {
		if fixed := max(in.Size.X, in.Size.Y); fixed > 0 && fixed != size {
			return fmt.Errorf("the model's size is fixed at %dx%d, so it cannot be %d", in.Size.X, in.Size.Y, size)
		}
		d.Metadata.Size = image.Pt(size, size)
	}
	return nil
}

func (d *Detector) label() error {
	if d.Labels != "" {
		text, err := textfile.Read(d.Labels)
		if err != nil {
			return err
		}
		if d.Names, err = yolo.ParseLabels(d.Labels, text); err != nil {
			return err
		}
	}
	for _, wanted := range d.Classes {
		before := len(d.keep)
		for class, name := range d.Names {
			if strings.EqualFold(name, strings.TrimSpace(wanted)) {
				d.keep = append(d.keep, class)
			}
		}
		if len(d.keep) > before {
			continue
		}
		class, err := strconv.Atoi(strings.TrimSpace(wanted))
		if err != nil || class < 0 || (len(d.Names) > 0 && class >= len(d.Names)) {
			return fmt.Errorf("there is no class %q; the labels are %q", wanted, d.Names[:min(len(d.Names), 100)])
		}
		d.keep = append(d.keep, class)
	}
	return nil
}

// Close frees the detector's memory. No job may be running.
func (d *Detector) Close() {
	for range d.InFlight {
		s := <-d.slots
		s.close()
		s.unshare()
	}
}

func (s *slot) unshare() {
	if s.shared != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.shared.Close(ctx) // the server may have gone, and forgotten it
		s.shared = nil
	}
}

// acquire returns a slot, to be sent back to d.slots, or nil if ctx ends first.
func (d *Detector) acquire(ctx context.Context) *slot {
	select {
	case s := <-d.slots:
		return s
	case <-ctx.Done():
		return nil
	}
}

// annotate finds the objects in a picture, and draws them if there is a painter.
func (d *Detector) annotate(ctx context.Context, s *slot, p picture, painter *painter, stages *Stages) (boxes []yolo.Box, err error) {
	clock := stopwatch(time.Now())
	size, stretch := p.bounds()
	letterbox := d.input.Fit(image.Pt(max(1, int(float64(size.X)*stretch+0.5)), size.Y), d.Metadata)
	s.rgb = resize(s.rgb, 3*letterbox.Input.X*letterbox.Input.Y)
	if err := s.letterbox(s.rgb, p, letterbox); err != nil {
		return nil, err
	}
	req := d.request(s, letterbox.Input)
	stages.Prepare = clock.lap()
	var resp *protocol.Response
	err = d.server.retry(ctx, d.Model, func(ctx context.Context) (err error) {
		resp, err = d.send(ctx, s, *req)
		return err
	})
	if err != nil {
		return nil, err
	}
	if boxes, err = d.decode(resp, letterbox.Input); err != nil {
		return nil, fmt.Errorf("model '%s': %w", d.Model, err)
	}
	boxes = slices.DeleteFunc(boxes, func(b yolo.Box) bool { return d.keep != nil && !slices.Contains(d.keep, b.Class) })
	letterbox.Restore(boxes)
	for i, narrow := 0, float32(size.X)/float32(letterbox.Source.X); i < len(boxes); i++ {
		boxes[i].XYXY[0] *= narrow
		boxes[i].XYXY[2] *= narrow
	}
	if stages.Infer = clock.lap(); painter != nil {
		painter.draw(p, boxes)
		stages.Draw = clock.lap()
	}
	return boxes, nil
}

func resize(b []byte, n int) []byte { return slices.Grow(b[:0], n)[:n] }

// request returns the request for the slot's pixels, which are its first input.
func (d *Detector) request(s *slot, size image.Point) *protocol.Request {
	req := &protocol.Request{Model: d.Model, Outputs: []protocol.Output{{Name: d.output, Encoding: protocol.BinaryEncoding}}}
	if d.fast {
		req.Inputs = []protocol.Tensor{
			protocol.NewTensor(yolo.ImageInput, protocol.Uint8, protocol.Shape{int64(size.Y), int64(size.X), 3}, s.rgb),
			protocol.NewTensor(yolo.ConfInput, protocol.FP32, protocol.Shape{1}, []float32{d.Conf}),
			protocol.NewTensor(yolo.IoUInput, protocol.FP32, protocol.Shape{1}, []float32{d.IoU}),
		}
		return req
	}
	dataType := protocol.ParseDataType(d.input.Type)
	s.packed = resize(s.packed, dataType.Size()*len(s.rgb))
	d.input.Pack(s.packed, s.rgb)
	req.Inputs = []protocol.Tensor{protocol.NewTensor(d.input.Name, dataType, d.input.Shape(size), s.packed)}
	return req
}

func (d *Detector) send(ctx context.Context, s *slot, req protocol.Request) (resp *protocol.Response, err error) {
	if d.SharedMemory {
		req.Inputs = slices.Clone(req.Inputs)
		t := &req.Inputs[0]
		if s.shared == nil || len(s.shared.Data) < len(t.Data) {
			s.unshare()
			if s.shared, err = d.server.Share(ctx, len(t.Data)); err != nil {
				return nil, err
			}
		}
		t.Region, t.Data = s.shared.Region(0, copy(s.shared.Data, t.Data)), nil
	}
	if resp, err = d.server.Infer(ctx, &req); err != nil {
		s.unshare() // a server that has restarted does not know the region
	}
	return resp, err
}

// decode releases a response, and returns its boxes in the input's pixels.
func (d *Detector) decode(resp *protocol.Response, input image.Point) ([]yolo.Box, error) {
	defer resp.Release()
	t := protocol.Find(resp.Outputs, d.output)
	if t == nil {
		return nil, errors.New("its reply lacks the output " + d.output)
	}
	values, err := yolo.Floats(t.Type.String(), t.Data)
	if err != nil || d.fast {
		return yolo.FromRows(values), err
	}
	return yolo.Decode(values, t.Shape, input, d.Thresholds)
}
