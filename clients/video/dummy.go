package video

import (
	"image"

	"github.com/neso/neso/clients/video/nut"
	"github.com/neso/neso/yolo/shapes"
)

// A dummy is an endless source of moving rectangles.
type dummy struct {
	Format
	next int
}

func newDummy(size image.Point) *dummy {
	return &dummy{Format: Format{Stream: nut.Stream{FourCC: "I420", Size: size, TimeBase: nut.Ratio{Num: 1, Den: 30}, Rate: nut.Ratio{Num: 30, Den: 1}}}}
}

func (d *dummy) format() *Format { return &d.Format }

func (d *dummy) read(f *Frame) error {
	f.fill(image.Rectangle{Max: half(f.Size).Mul(2)}, colour{0.25, 0.25, 0.25})
	for _, box := range shapes.Truth(f.Size, d.next) {
		var c colour
		c[box.Class] = 0.9
		f.fill(image.Rect(int(box.XYXY[0]), int(box.XYXY[1]), int(box.XYXY[2]), int(box.XYXY[3])), c)
	}
	f.PTS = int64(d.next)
	d.next++
	return nil
}

func (*dummy) close(*Summary) {}
