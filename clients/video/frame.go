// Package video reads video, has a server detect objects in it, draws them and writes the result.
//
// Frames stay in YUV 4:2:0, with their timestamps, from the decoder to the
// encoder. Only the model's small copy of each becomes RGB.
package video

import (
	"image"

	"github.com/neso/neso/clients/video/nut"
)

// A Format describes a clip's frames.
type Format struct {
	nut.Stream
	Colour
	Frames int // 0 if the container does not say
	// End is the second at which the last frame ends; 0 if the container does not say.
	End   float64
	sound sound
}

// Colour holds a clip's colour tags under ffmpeg's names. Its values are always of limited range.
type Colour struct {
	Matrix    string `json:"color_space"`
	Primaries string `json:"color_primaries"`
	Transfer  string `json:"color_transfer"`
}

// weights returns the shares of red and blue in luma. An untagged clip is BT.601, as it is to OpenCV.
func (c Colour) weights() (red, blue float64) {
	switch c.Matrix {
	case "bt709":
		return 0.2126, 0.0722
	case "bt2020nc", "bt2020c":
		return 0.2627, 0.0593
	}
	return 0.299, 0.114
}

// toRGB returns the affine map from Y, U and V to R, G and B.
func (c Colour) toRGB() (m [3][4]float64) {
	kr, kb := c.weights()
	kg := 1 - kr - kb
	const luma, chroma = 255.0 / 219, 255.0 / 112
	for i, uv := range [3][2]float64{{0, 1 - kr}, {-kb * (1 - kb) / kg, -kr * (1 - kr) / kg}, {1 - kb, 0}} {
		u, v := chroma*uv[0], chroma*uv[1]
		m[i] = [4]float64{luma, u, v, -16*luma - 128*(u+v)}
	}
	return m
}

func (c Colour) toYUV(rgb colour) [3]byte {
	r, g, b := rgb[0], rgb[1], rgb[2]
	kr, kb := c.weights()
	y := kr*r + (1-kr-kb)*g + kb*b
	return [3]byte{byte(16.5 + 219*y), byte(128.5 + 112*(b-y)/(1-kb)), byte(128.5 + 112*(r-y)/(1-kr))}
}

// A Frame is one picture of a clip.
type Frame struct {
	*Format
	PTS  int64  // in ticks of the format's time base
	Data []byte // the planes, one after another
}

// A plane is one of Y, U and V, without padding.
type plane struct {
	pixels []byte
	size   image.Point
}

func half(p image.Point) image.Point { return p.Add(image.Pt(1, 1)).Div(2) }

// NewFrame returns a frame with room for its pixels.
func (f *Format) NewFrame() *Frame {
	chroma := half(f.Size)
	return &Frame{Format: f, Data: make([]byte, f.Size.X*f.Size.Y+2*chroma.X*chroma.Y)}
}

// Seconds returns the time at which the frame is shown.
func (f *Frame) Seconds() float64 {
	return float64(f.PTS) * float64(f.TimeBase.Num) / float64(f.TimeBase.Den)
}

func (f *Frame) planes() [3]plane {
	chroma := half(f.Size)
	u := f.Size.X * f.Size.Y
	v := u + chroma.X*chroma.Y
	return [3]plane{{f.Data[:u], f.Size}, {f.Data[u:v], chroma}, {f.Data[v:], chroma}}
}

func (f *Frame) bounds() (image.Point, float64) {
	if f.Aspect.Num == 0 || f.Aspect.Den == 0 {
		return f.Size, 1
	}
	return f.Size, float64(f.Aspect.Num) / float64(f.Aspect.Den)
}
