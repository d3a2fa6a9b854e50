package nut

import (
	"bytes"
	"errors"
	"image"
	"io"
	"testing"
)

var stream = Stream{"I420", image.Pt(4, 2), Ratio{4, 3}, Ratio{1, 90000}, Ratio{24000, 1001}}

func written(times ...int64) []byte {
	var file bytes.Buffer
	w := NewWriter(&file, stream)
	for i, pts := range times {
		_ = w.Write(pts, bytes.Repeat([]byte{byte(i)}, 12))
	}
	return file.Bytes()
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	times, frame := []int64{0, 127, 128, 1 << 40}, make([]byte, 12)
	r, err := NewReader(bytes.NewReader(written(times...)))
	if err != nil || r.Stream != stream {
		t.Fatalf("got %+v, %v", r, err)
	}
	for i, want := range times {
		if pts, err := r.Read(frame); err != nil || pts != want || frame[11] != byte(i) {
			t.Errorf("frame %d: got %v at %d, %v", i, frame, pts, err)
		}
	}
	if _, err := r.Read(frame); !errors.Is(err, io.EOF) {
		t.Errorf("got %v at the end", err)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(written(0, 5))
	f.Add(written(0)[:100])
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := NewReader(bytes.NewReader(file))
		for frames := 0; err == nil; frames++ {
			if _, err = r.Read(make([]byte, 12)); frames > len(file) {
				t.Fatal("there are more frames than bytes")
			}
		}
	})
}
