package video

import (
	"errors"
	"image"

	"gocv.io/x/gocv"

	"github.com/neso/neso/yolo"
)

// Frames are already worked on in parallel, and OpenCV's idle threads spin.
func init() { gocv.SetNumThreads(0) }

// A scaler makes the model's RGB copy of frames. It keeps scratch images, so it is for one goroutine.
type scaler struct {
	planes        []gocv.Mat
	small, matrix gocv.Mat
}

func newScaler() *scaler {
	return &scaler{[]gocv.Mat{gocv.NewMat(), gocv.NewMat(), gocv.NewMat()}, gocv.NewMat(), gocv.NewMatWithSize(3, 4, gocv.MatTypeCV64F)}
}

func (s *scaler) close() {
	for _, m := range append(s.planes, s.small, s.matrix) {
		m.Close()
	}
}

// scale resizes before it converts, which touches far fewer pixels.
func (f *Frame) scale(s *scaler, rgb *gocv.Mat, size image.Point) error {
	for i, p := range f.planes() {
		source, err := gocv.NewMatFromBytes(p.size.Y, p.size.X, gocv.MatTypeCV8UC1, p.pixels)
		if err != nil {
			return err
		}
		if err := errors.Join(gocv.Resize(source, &s.planes[i], size, 0, 0, gocv.InterpolationLinear), source.Close()); err != nil {
			return err
		}
	}
	for row, weights := range f.toRGB() {
		for column, weight := range weights {
			s.matrix.SetDoubleAt(row, column, weight)
		}
	}
	return errors.Join(gocv.Merge(s.planes, &s.small), gocv.Transform(s.small, rgb, s.matrix))
}

// letterbox fills rgb, which has the input's size.
func (s *scaler) letterbox(rgb []byte, p picture, box yolo.Letterbox) error {
	pad(rgb, box.Input, box.Picture)
	input, err := gocv.NewMatFromBytes(box.Input.Y, box.Input.X, gocv.MatTypeCV8UC3, rgb)
	if err != nil {
		return err
	}
	region := input.Region(box.Picture)
	return errors.Join(p.scale(s, &region, box.Picture.Size()), region.Close(), input.Close())
}

// pad greys what lies around the picture.
func pad(rgb []byte, size image.Point, picture image.Rectangle) {
	from := 0
	for y := picture.Min.Y; y < picture.Max.Y; y++ {
		fill(rgb[from:3*(y*size.X+picture.Min.X)], yolo.PadValue)
		from = 3 * (y*size.X + picture.Max.X)
	}
	fill(rgb[from:], yolo.PadValue)
}

func fill(b []byte, value byte) {
	if len(b) > 0 {
		b[0] = value
		for done := 1; done < len(b); done *= 2 {
			copy(b[done:], b[:done])
		}
	}
}
