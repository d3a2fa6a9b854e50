package yolo

import (
	"image"
	"slices"
	"strings"
	"testing"
)

func TestFitPadsAsUltralyticsDoes(t *testing.T) {
	for _, c := range []struct {
		source       image.Point
		side, stride int
		input        image.Point
		picture      image.Rectangle
	}{
		{image.Pt(1920, 1080), 640, 32, image.Pt(640, 384), image.Rect(0, 12, 640, 372)},
		{image.Pt(1920, 1080), 640, 0, image.Pt(640, 640), image.Rect(0, 140, 640, 500)},
		{image.Pt(1280, 725), 640, 32, image.Pt(640, 384), image.Rect(0, 11, 640, 373)}, // 362.5 rounds to even
		{image.Pt(3775, 1571), 1280, 0, image.Pt(1280, 1280), image.Rect(0, 373, 1280, 906)},
	} {
		l := Fit(c.source, image.Pt(c.side, c.side), c.stride)
		boxes := []Box{{XYXY: [4]float32{-5, float32(c.picture.Min.Y), float32(c.side), float32(c.side)}}}
		if l.Restore(boxes); l.Input != c.input || l.Picture != c.picture || boxes[0].XYXY != [4]float32{0, 0, float32(c.source.X), float32(c.source.Y)} {
			t.Errorf("%v: got %+v and %v", c.source, l, boxes)
		}
	}
}

func TestEveryLayoutGivesTheSameBox(t *testing.T) {
	input := image.Pt(64, 64) // 84 anchors
	for _, c := range []struct {
		rows, columns, step int
		first               []float32
	}{
		{4 + 1, 84, 84, []float32{20, 30, 10, 20, 0.5}},
		{4 + 1203, 84, 84, []float32{20, 30, 10, 20, 0.5, 0.4}},
		{252, 5 + 80, 1, []float32{20, 30, 10, 20, 0.5, 1, 0.9}},
		{252, 5 + 1, 1, []float32{20, 30, 10, 20, 0.5, 1}},
		{300, 6, 1, []float32{15, 20, 25, 40, 0.5, 0}},
	} {
		output := make([]float32, c.rows*c.columns)
		for i, v := range c.first {
			output[i*c.step] = v
		}
		got, err := Decode(output, []int64{1, int64(c.rows), int64(c.columns)}, input, Defaults)
		if !slices.Equal(got, []Box{{[4]float32{15, 20, 25, 40}, 0.5, 0}}) {
			t.Errorf("%dx%d: got %v, %v", c.rows, c.columns, got, err)
		}
	}
	for count, shape := range map[int][]int64{1000: {1, 1000}, 84 * 90: {1, 84, 90}, 840: {2, 5, 84}, 197 * 768: {1, 197, 768}} {
		if got, err := Decode(slices.Repeat([]float32{7}, count), shape, input, Defaults); err == nil {
			t.Errorf("%v: got %v, want a refusal", shape, got)
		}
	}
}

func TestSuppressionStaysWithinAClass(t *testing.T) {
	best, twin, other := Box{[4]float32{0, 0, 10, 10}, 0.9, 0}, Box{[4]float32{0, 0, 10, 9}, 0.8, 0}, Box{[4]float32{0, 0, 10, 10}, 0.7, 1}
	if got := suppress([]Box{other, twin, best}, 0.7); !slices.Equal(got, []Box{best, other}) {
		t.Errorf("got %v", got)
	}
}

var labelFiles = map[string]string{
	"windows.txt": "no \r\n红 灯\r\n\r\n", "mac.names": "no\r红 灯",
	"list.yaml": "nc: 2\nnames: [no, 红 灯]", "map.YML": "names:\n  1: 红 灯\n  0: no\n",
}

func TestLabelFiles(t *testing.T) {
	for name, text := range labelFiles {
		if got, err := ParseLabels(name, []byte(text)); !slices.Equal(got, []string{"no", "红 灯"}) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for text, cause := range map[string]string{"a\n\nb": "line 2 is empty", "caf\xe9": "not UTF-8", "": "no classes"} {
		if _, err := ParseLabels("names.txt", []byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}

func FuzzLabelsSurviveMetadata(f *testing.F) {
	for name, text := range labelFiles {
		f.Add(name, text)
	}
	f.Add("quotes.txt", "it's \"x\"\n\\}, 5: 'y'")
	f.Fuzz(func(t *testing.T, name, text string) {
		names, err := ParseLabels(name, []byte(text))
		if got := ParseMetadata(Metadata{Names: names}.String()).Names; err == nil && !slices.Equal(got, names) {
			t.Errorf("got %q, want %q", got, names)
		}
	})
}

func FuzzMetadata(f *testing.F) {
	f.Add(`{'stride': 32, 'task': 'detect', 'imgsz': [640, 480], 'names': {0: "it's", 2: 'b'}}`)
	f.Add(`{'names': "['a', 'b']"}`)
	f.Fuzz(func(t *testing.T, dict string) {
		if m := ParseMetadata(dict); len(m.Names) > 1<<16 {
			t.Errorf("%d bytes name %d classes", len(dict), len(m.Names))
		} else if ParseMetadata(m.String()).String() != m.String() {
			t.Errorf("%s does not survive being written", m)
		}
	})
}
