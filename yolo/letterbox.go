// Package yolo is the arithmetic around a YOLO detector, as Ultralytics does
// it: letterbox geometry, decoding of the output, and non-maximum suppression.
package yolo

import (
	"image"
	"math"
)

// PadValue is the grey that surrounds a letterboxed image.
const PadValue = 114

// A Letterbox places a picture inside a model's input without distorting it.
type Letterbox struct {
	Source  image.Point     // the picture's size
	Input   image.Point     // the model input's size
	Picture image.Rectangle // where the scaled picture lies in the input
	gain    float64
}

// Fit scales source to fit target and centres it. With a stride above 0, the
// input shrinks to the smallest multiple of the stride that holds the picture.
func Fit(source, target image.Point, stride int) Letterbox {
	gain := min(float64(target.X)/float64(source.X), float64(target.Y)/float64(source.Y))
	scale := func(n int) int { return max(1, int(math.RoundToEven(float64(n)*gain))) }
	size := image.Pt(scale(source.X), scale(source.Y))
	slack := target.Sub(size)
	if stride > 0 {
		slack = image.Pt(slack.X%stride, slack.Y%stride)
	}
	corner := slack.Div(2)
	return Letterbox{source, size.Add(slack), image.Rectangle{corner, corner.Add(size)}, gain}
}

// Restore moves boxes from the input's pixels to the source's, and clips them to it.
func (l Letterbox) Restore(boxes []Box) {
	offset, limit := [2]int{l.Picture.Min.X, l.Picture.Min.Y}, [2]int{l.Source.X, l.Source.Y}
	for i := range boxes {
		for j, v := range boxes[i].XYXY {
			boxes[i].XYXY[j] = float32(min(max((float64(v)-float64(offset[j%2]))/l.gain, 0), float64(limit[j%2])))
		}
	}
}
