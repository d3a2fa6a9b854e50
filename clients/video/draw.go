package video

import (
	"image"
	"math"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/gomedium"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"

	"github.com/neso/neso/yolo"
)

// A painter draws boxes and labels straight onto YUV planes, from any number of goroutines.
type painter struct {
	metadata  yolo.Metadata
	thickness int // even, like every coordinate here, so that chroma lines up

	mu    sync.Mutex
	face  font.Face
	words map[string]*image.Alpha
}

func newPainter(size image.Point, metadata yolo.Metadata) (*painter, error) {
	typeface, err := opentype.Parse(gomedium.TTF)
	if err != nil {
		return nil, err
	}
	scale := float64(size.X+size.Y) / 2
	face, err := opentype.NewFace(typeface, &opentype.FaceOptions{Size: max(12, scale/45), DPI: 72, Hinting: font.HintingFull})
	return &painter{metadata: metadata, thickness: 2 * max(1, int(scale/700+0.5)), face: face, words: map[string]*image.Alpha{}}, err
}

// draw paints the best box last, on top.
func (p *painter) draw(f *Frame) {
	for _, box := range slices.Backward(f.Boxes) {
		even := func(i int) int { return 2 * int(math.Round(float64(box.XYXY[i])/2)) }
		r, t, colour := image.Rect(even(0), even(1), even(2), even(3)), p.thickness, f.toYUV(classColour(box.Class))
		f.fill(image.Rect(r.Min.X, r.Min.Y, r.Max.X, r.Min.Y+t), colour)
		f.fill(image.Rect(r.Min.X, r.Max.Y-t, r.Max.X, r.Max.Y), colour)
		f.fill(image.Rect(r.Min.X, r.Min.Y, r.Min.X+t, r.Max.Y), colour)
		f.fill(image.Rect(r.Max.X-t, r.Min.Y, r.Max.X, r.Max.Y), colour)

		name, score := p.word(" "+p.metadata.Label(box.Class)), p.word(" "+strconv.FormatFloat(float64(box.Score), 'f', 2, 32)+" ")
		size := half(image.Pt(name.Rect.Dx()+score.Rect.Dx(), name.Rect.Dy())).Mul(2)
		corner := image.Pt(max(0, min(r.Min.X, f.Size.X-size.X))&^1, max(0, r.Min.Y-size.Y))
		f.fill(image.Rectangle{corner, corner.Add(size)}, colour)
		ink := 235
		if colour[0] > 130 {
			ink = 16
		}
		f.stamp(name, corner, ink)
		f.stamp(score, corner.Add(image.Pt(name.Rect.Dx(), 0)), ink)
	}
}

// word returns the mask of a label or a score, of which there are few enough to keep.
func (p *painter) word(text string) *image.Alpha {
	p.mu.Lock()
	defer p.mu.Unlock()
	mask := p.words[text]
	if mask == nil {
		metrics := p.face.Metrics()
		mask = image.NewAlpha(image.Rect(0, 0, font.MeasureString(p.face, text).Ceil(), (metrics.Ascent + metrics.Descent).Ceil()))
		(&font.Drawer{Dst: mask, Src: image.Opaque, Face: p.face, Dot: fixed.Point26_6{Y: metrics.Ascent}}).DrawString(text)
		p.words[text] = mask
	}
	return mask
}

// classColour steps round the hue circle by the golden ratio, which keeps neighbouring classes apart.
func classColour(class int) (r, g, b float64) {
	_, hue := math.Modf(0.58 + float64(class)*math.Phi)
	channel := func(offset float64) float64 {
		k := math.Mod(offset+6*hue, 6)
		return 1 - 0.85*max(0, min(k, 4-k, 1))
	}
	return channel(5), channel(3), channel(1)
}

func (f *Frame) fill(r image.Rectangle, colour [3]byte) {
	for i, p := range f.planes() {
		if i == 1 {
			r = image.Rectangle{r.Min.Div(2), r.Max.Div(2)}
		}
		area := r.Intersect(image.Rectangle{Max: p.size})
		for y := area.Min.Y; y < area.Max.Y; y++ {
			fill(p.pixels[y*p.size.X:][area.Min.X:area.Max.X], colour[i])
		}
	}
}

// stamp blends ink into the luma plane through a mask.
func (f *Frame) stamp(mask *image.Alpha, corner image.Point, ink int) {
	area := mask.Rect.Add(corner).Intersect(image.Rectangle{Max: f.Size})
	for y := area.Min.Y; y < area.Max.Y; y++ {
		row := f.Data[y*f.Size.X:][area.Min.X:area.Max.X]
		for x, alpha := range mask.Pix[mask.PixOffset(area.Min.X-corner.X, y-corner.Y):][:len(row)] {
			row[x] = byte(int(row[x]) + (ink-int(row[x]))*int(alpha)/255)
		}
	}
}
