package video

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"
	"time"
)

func TestEveryScriptHasGlyphs(t *testing.T) {
	setter, err := newTypesetter()
	if err != nil {
		t.Fatal(err)
	}
	for _, label := range []string{"car", "汽车", "سيارة", "गाड़ी"} {
		for _, run := range setter.shape(word{label, 20}) {
			for _, glyph := range run.Glyphs {
				if glyph.GlyphID == 0 {
					t.Errorf("%s has a character that no font draws", label)
				}
			}
		}
		if mask := setter.mask(word{label, 20}); !bytes.Contains(mask.Pix, []byte{255}) {
			t.Errorf("%s has no solid stroke", label)
		}
	}
}

func TestALiveSourceDropsItsOldestFramesAndCountsThem(t *testing.T) {
	const frames = 50
	clip, err := exec.Command("ffmpeg", "-f", "lavfi", "-i", "testsrc=s=32x32:r=25", "-frames:v", fmt.Sprint(frames), "-f", "mpjpeg", "-").Output()
	if err != nil {
		t.Fatal(err)
	}
	camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, bytes.NewBuffer(clip)) }))
	defer camera.Close()
	ended, end := context.WithTimeout(t.Context(), time.Minute)
	defer end()
	s, err := open(t.Context(), camera.URL, Options{Notify: func(string) { end() }})
	if err != nil {
		t.Fatal(err)
	}
	<-ended.Done()
	var summary Summary
	f := s.format().NewFrame()
	err = s.read(f)
	if s.close(&summary); err != nil || summary.Dropped != frames-backlog || f.Seconds() != float64(frames-backlog)/25 || f.Size != image.Pt(32, 32) {
		t.Errorf("got a frame at %v s, %v, and %d dropped", f.Seconds(), err, summary.Dropped)
	}
}
