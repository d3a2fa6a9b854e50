// Package shapes is a detector that needs no download, and scenes for it with exact ground truth.
package shapes

import (
	_ "embed"
	"image"
	"math"

	"github.com/neso/neso/yolo"
)

// Model is an ONNX detector of red, green and blue shapes, written by make_model.py.
// It sees a shape whole if that is at most 120 pixels across in its input.
//
//go:embed shapes.onnx
var Model []byte

// Truth returns the boxes in frame n of a scene of the given size, by class:
// a red square, a green disc and a blue bar, each moving in a band of its own.
func Truth(size image.Point, n int) []yolo.Box {
	unit := float64(min(max(size.X, size.Y)/8, min(size.X, size.Y)/4))
	boxes := make([]yolo.Box, 3)
	for class := range boxes {
		w, h := unit, unit
		if class == 2 {
			w, h = 1.4*unit, 0.6*unit
		}
		phase := float64(n*(class+2))/60 + float64(2*class)
		x := (float64(size.X) - w) * (0.5 + 0.45*math.Sin(phase))
		y := float64(size.Y)*(float64(class)+0.5)/3 - h/2
		boxes[class] = yolo.Box{Score: 1, Class: class}
		for i, v := range [4]float64{x, y, x + w, y + h} {
			boxes[class].XYXY[i] = 2 * float32(math.Round(v/2)) // even, to survive 4:2:0 chroma
		}
	}
	return boxes
}

// Render draws frame n as interleaved RGB.
func Render(size image.Point, n int) []byte {
	rgb := make([]byte, 3*size.X*size.Y)
	for i := range rgb {
		rgb[i] = byte(40 + 50*(i/3/size.X)/size.Y)
	}
	for _, box := range Truth(size, n) {
		r := image.Rect(int(box.XYXY[0]), int(box.XYXY[1]), int(box.XYXY[2]), int(box.XYXY[3]))
		colour := [3]byte{20, 20, 20}
		colour[box.Class] = 225
		for y := r.Min.Y; y < r.Max.Y; y++ {
			for x := r.Min.X; x < r.Max.X; x++ {
				dx, dy := float64(2*x+1-r.Min.X-r.Max.X)/float64(r.Dx()), float64(2*y+1-r.Min.Y-r.Max.Y)/float64(r.Dy())
				if box.Class != 1 || dx*dx+dy*dy <= 1 {
					copy(rgb[3*(y*size.X+x):], colour[:])
				}
			}
		}
	}
	return rgb
}
