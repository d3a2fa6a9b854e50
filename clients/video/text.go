package video

import (
	"bytes"
	"fmt"
	"image"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/go-text/typesetting/di"
	"github.com/go-text/typesetting/font"
	"github.com/go-text/typesetting/font/opentype"
	"github.com/go-text/typesetting/shaping"
	"golang.org/x/image/font/gofont/gomedium"
	"golang.org/x/image/math/fixed"
	"golang.org/x/image/vector"
)

// A typesetter turns text in any script into masks, from any number of goroutines.
type typesetter struct {
	mu     sync.Mutex
	faces  []*font.Face
	absent map[rune]bool
	shaper shaping.HarfbuzzShaper
	words  map[word]*image.Alpha
}

type word struct {
	text string
	size int // pixels to the em
}

func newTypesetter() (*typesetter, error) {
	latin, err := font.ParseTTF(bytes.NewReader(gomedium.TTF))
	return &typesetter{faces: []*font.Face{latin}, absent: map[rune]bool{}, words: map[word]*image.Alpha{}}, err
}

// mask returns a word's coverage, which the caller must not change.
func (t *typesetter) mask(w word) *image.Alpha {
	const keep = 4096
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.words[w] == nil {
		if len(t.words) == keep {
			clear(t.words)
		}
		t.words[w] = rasterize(t.shape(w), w.size)
	}
	return t.words[w]
}

// shape returns a word's runs of glyphs, from left to right.
func (t *typesetter) shape(w word) []shaping.Output {
	const longest = 80
	text := []rune(w.text)
	text = text[:min(len(text), longest)]
	var runs []shaping.Output
	for _, run := range new(shaping.Segmenter).Split(shaping.Input{Text: text, RunEnd: len(text), Direction: di.DirectionLTR, Size: fixed.I(w.size)}, t) {
		runs = append(runs, t.shaper.Shape(run))
	}
	lines, _ := new(shaping.LineWrapper).WrapParagraph(shaping.WrapConfig{TruncateAfterLines: 1, DisableTrailingWhitespaceTrim: true}, 1<<20, text, shaping.NewSliceIterator(runs))
	visual := make([]shaping.Output, len(lines[0]))
	for _, run := range lines[0] {
		visual[run.VisualIndex] = run
	}
	return visual
}

// ResolveFace implements shaping.Fontmap. It asks fontconfig for what the built-in font lacks.
func (t *typesetter) ResolveFace(r rune) *font.Face {
	for _, face := range t.faces {
		if _, ok := face.NominalGlyph(r); ok {
			return face
		}
	}
	if !t.absent[r] {
		if face := installedFace(r); face != nil {
			t.faces = append(t.faces, face)
			return face
		}
		t.absent[r] = true
	}
	return t.faces[0]
}

// installedFace returns a font that has the character, or nil.
func installedFace(r rune) *font.Face {
	found, _ := command("fc-match", "-f", "%{index} %{file}", fmt.Sprintf("sans-serif:color=false:charset=%x", r)).Output() // on failure, no file opens
	number, path, _ := strings.Cut(string(found), " ")
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	index, _ := strconv.Atoi(number)
	loaders, err := opentype.NewLoaders(file)
	if index &= 0xFFFF; err != nil || index >= len(loaders) { // the upper bits name a variation
		return nil
	}
	loaded, err := font.NewFont(loaders[index])
	if err != nil {
		return nil
	}
	if _, ok := loaded.NominalGlyph(r); !ok {
		return nil
	}
	face := font.NewFace(loaded)
	face.SetVariations([]font.Variation{{Tag: opentype.MustNewTag("wght"), Value: 500}}) // a variable font may default to a hairline
	return face
}

func rasterize(runs []shaping.Output, size int) *image.Alpha {
	var width, pen fixed.Int26_6
	for _, run := range runs {
		width += run.Advance
	}
	mask := image.NewAlpha(image.Rect(0, 0, max(1, width.Ceil()), size*4/3))
	z := vector.NewRasterizer(mask.Rect.Dx(), mask.Rect.Dy())
	for _, run := range runs {
		scale := float32(size) / float32(run.Face.Upem())
		for _, g := range run.Glyphs {
			outline, _ := run.Face.GlyphDataOutline(g.GlyphID)
			for _, s := range outline.Segments {
				var x, y [3]float32
				for i, p := range s.Args {
					x[i], y[i] = float32(pen+g.XOffset)/64+p.X*scale, float32(size)-float32(g.YOffset)/64-p.Y*scale
				}
				switch s.Op {
				case opentype.SegmentOpMoveTo:
					z.ClosePath()
					z.MoveTo(x[0], y[0])
				case opentype.SegmentOpLineTo:
					z.LineTo(x[0], y[0])
				case opentype.SegmentOpQuadTo:
					z.QuadTo(x[0], y[0], x[1], y[1])
				case opentype.SegmentOpCubeTo:
					z.CubeTo(x[0], y[0], x[1], y[1], x[2], y[2])
				}
			}
			pen += g.Advance
		}
	}
	z.ClosePath()
	z.Draw(mask, mask.Rect, image.Opaque, image.Point{})
	return mask
}
