package video

import (
	"image"
	"math"
	"slices"
	"strconv"

	"gocv.io/x/gocv"

	"github.com/neso/neso/yolo"
)

// A picture is a frame or a photo.
type picture interface {
	// bounds returns its size, and a pixel's width over its height.
	bounds() (size image.Point, stretch float64)
	// scale fills an RGB image of the given size.
	scale(s *scaler, rgb *gocv.Mat, size image.Point) error
	fill(r image.Rectangle, c colour)
	// stamp blends black or white through a mask.
	stamp(mask *image.Alpha, corner image.Point, white bool)
}

// A colour is red, green and blue from 0 to 1.
type colour [3]float64

// A painter draws boxes and labels, from any number of goroutines.
type painter struct {
	yolo.Metadata
	*typesetter
}

func newPainter(metadata yolo.Metadata) (*painter, error) {
	t, err := newTypesetter()
	return &painter{metadata, t}, err
}

// draw paints labels over boxes, and the best of each on top.
func (p *painter) draw(on picture, boxes []yolo.Box) {
	bounds, _ := on.bounds()
	t, em := 2*max(1, (bounds.X+bounds.Y+700)/1400), max(12, (bounds.X+bounds.Y)/90)
	for _, box := range slices.Backward(boxes) {
		r, c := outline(box), classColour(box.Class)
		on.fill(image.Rect(r.Min.X, r.Min.Y, r.Max.X, r.Min.Y+t), c)
		on.fill(image.Rect(r.Min.X, r.Max.Y-t, r.Max.X, r.Max.Y), c)
		on.fill(image.Rect(r.Min.X, r.Min.Y, r.Min.X+t, r.Max.Y), c)
		on.fill(image.Rect(r.Max.X-t, r.Min.Y, r.Max.X, r.Max.Y), c)
	}
	for _, box := range slices.Backward(boxes) {
		r, c := outline(box), classColour(box.Class)
		name := p.mask(word{" " + p.Label(box.Class), em})
		score := p.mask(word{" " + strconv.FormatFloat(float64(box.Score), 'f', 2, 32) + " ", em})
		size := half(image.Pt(name.Rect.Dx()+score.Rect.Dx(), name.Rect.Dy())).Mul(2)
		corner := image.Pt(max(0, min(r.Min.X, bounds.X-size.X))&^1, max(0, r.Min.Y-size.Y))
		on.fill(image.Rectangle{corner, corner.Add(size)}, c)
		dark := Colour{}.toYUV(c)[0] <= 110
		on.stamp(name, corner, dark)
		on.stamp(score, corner.Add(image.Pt(name.Rect.Dx(), 0)), dark)
	}
}

// outline returns a box with even coordinates, so that chroma lines up.
func outline(box yolo.Box) image.Rectangle {
	even := func(i int) int { return 2 * int(math.Round(float64(box.XYXY[i])/2)) }
	return image.Rect(even(0), even(1), even(2), even(3))
}

// classColour steps round the hue circle by the golden ratio, which keeps neighbouring classes apart.
func classColour(class int) colour {
	_, hue := math.Modf(0.58 + float64(class)*math.Phi)
	channel := func(offset float64) float64 {
		k := math.Mod(offset+6*hue, 6)
		return 1 - 0.85*max(0, min(k, 4-k, 1))
	}
	return colour{channel(5), channel(3), channel(1)}
}

func (f *Frame) fill(r image.Rectangle, c colour) {
	yuv := f.toYUV(c)
	for i, p := range f.planes() {
		if i == 1 {
			r = image.Rectangle{r.Min.Div(2), r.Max.Div(2)}
		}
		area := r.Intersect(image.Rectangle{Max: p.size})
		for y := area.Min.Y; y < area.Max.Y; y++ {
			fill(p.pixels[y*p.size.X:][area.Min.X:area.Max.X], yuv[i])
		}
	}
}

func (f *Frame) stamp(mask *image.Alpha, corner image.Point, white bool) {
	ink := 16
	if white {
		ink = 235
	}
	blend(f.Data, f.Size, 1, mask, corner, ink)
}

// blend mixes ink into every channel of an image through a mask.
func blend(pixels []byte, size image.Point, channels int, mask *image.Alpha, corner image.Point, ink int) {
	area := mask.Rect.Add(corner).Intersect(image.Rectangle{Max: size})
	for y := area.Min.Y; y < area.Max.Y; y++ {
		row := pixels[channels*(y*size.X+area.Min.X):][:channels*area.Dx()]
		alpha := mask.Pix[mask.PixOffset(area.Min.X-corner.X, y-corner.Y):]
		for i, v := range row {
			row[i] = byte(int(v) + (ink-int(v))*int(alpha[i/channels])/255)
		}
	}
}
