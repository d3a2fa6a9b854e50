// Package photo turns a JPEG or PNG file into a detector's input, in pure Go.
package photo

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	_ "image/jpeg"
	_ "image/png"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"

	"github.com/neso/neso/yolo"
)

// MaxPixels is the size of the largest photo that is decoded.
const MaxPixels = 64 << 20

// turns maps the stored unit square, about its centre, to the upright one, by EXIF orientation.
var turns = [9][4]float64{
	1: {1, 0, 0, 1}, 2: {-1, 0, 0, 1}, 3: {-1, 0, 0, -1}, 4: {1, 0, 0, -1},
	5: {0, 1, 1, 0}, 6: {0, -1, 1, 0}, 7: {0, -1, -1, 0}, 8: {0, 1, -1, 0},
}

// Letterbox returns the photo as interleaved RGB, upright and placed as fit says for its upright size.
func Letterbox(file []byte, fit func(image.Point) yolo.Letterbox) (rgb []byte, box yolo.Letterbox, err error) {
	stored, err := decode(file)
	if err != nil {
		return nil, box, err
	}
	turn, size := turns[orientation(file)], stored.Bounds().Size()
	w, h := float64(size.X), float64(size.Y)
	if turn[0] == 0 {
		size.X, size.Y = size.Y, size.X
	}
	box = fit(size)
	row := func(a, b float64, start, length int) (x, y, offset float64) {
		n := float64(length)
		return a * n / w, b * n / h, float64(start) + n*(1-a-b)/2
	}
	var m f64.Aff3
	m[0], m[1], m[2] = row(turn[0], turn[1], box.Picture.Min.X, box.Picture.Dx())
	m[3], m[4], m[5] = row(turn[2], turn[3], box.Picture.Min.Y, box.Picture.Dy())
	input := image.NewRGBA(image.Rectangle{Max: box.Input})
	draw.Draw(input, input.Rect, image.NewUniform(color.Gray{yolo.PadValue}), image.Point{}, draw.Src)
	// This interpolator blends four neighbours at any scale, as OpenCV does for Ultralytics.
	draw.ApproxBiLinear.Transform(input, m, stored, stored.Bounds(), draw.Src, nil)
	rgb = input.Pix[:0]
	for i := 0; i < len(input.Pix); i += 4 {
		rgb = append(rgb, input.Pix[i], input.Pix[i+1], input.Pix[i+2])
	}
	return rgb, box, nil
}

func decode(file []byte) (stored image.Image, err error) {
	header, _, err := image.DecodeConfig(bytes.NewReader(file))
	if pixels := header.Width * header.Height; err == nil && (pixels < 1 || pixels > MaxPixels) {
		return nil, fmt.Errorf("the photo is %dx%d, but it must have from 1 to %d pixels", header.Width, header.Height, MaxPixels)
	}
	if err == nil {
		stored, _, err = image.Decode(bytes.NewReader(file))
	}
	if err != nil {
		return nil, fmt.Errorf("the file is not a whole JPEG or PNG: %w", err)
	}
	return stored, nil
}
