package photo

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/draw"
	"image/jpeg"
	"slices"
	"strings"
	"testing"

	"github.com/neso/neso/yolo"
)

// tagged returns a 32x16 JPEG whose top left quarter is white.
func tagged(orientation byte) []byte {
	picture := image.NewGray(image.Rect(0, 0, 32, 16))
	draw.Draw(picture, image.Rect(0, 0, 16, 8), image.White, image.Point{}, draw.Src)
	var file bytes.Buffer
	_ = jpeg.Encode(&file, picture, nil)
	return slices.Concat([]byte("\xff\xd8\xff\xe1\x00\x22Exif\x00\x00II\x2a\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00"),
		[]byte{orientation, 0, 0, 0, 0, 0, 0, 0}, file.Bytes()[2:])
}

func square(size image.Point) yolo.Letterbox { return yolo.Fit(size, image.Pt(64, 64), 0) }

func TestEveryOrientationComesUpright(t *testing.T) {
	for i, white := range []image.Point{{24, 24}, {40, 24}, {40, 40}, {24, 40}, {24, 24}, {40, 24}, {40, 40}, {24, 40}} {
		rgb, box, err := Letterbox(tagged(byte(i+1)), square)
		if err != nil || rgb[3*(64*white.Y+white.X)] < 200 || rgb[0] != yolo.PadValue || (box.Source.Y == 32) != (i >= 4) {
			t.Errorf("orientation %d: got %+v, %v, and no white at %v", i+1, box, err, white)
		}
	}
}

func TestAHugePhotoIsRefusedFromItsHeader(t *testing.T) {
	file := tagged(1)
	binary.BigEndian.PutUint32(file[bytes.Index(file, []byte{0xFF, 0xC0})+5:], 9000<<16|9000)
	if _, _, err := Letterbox(file, square); err == nil || !strings.Contains(err.Error(), "9000x9000") {
		t.Errorf("got %v", err)
	}
}

func FuzzOrientation(f *testing.F) {
	f.Add(tagged(6))
	f.Add([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\x08eXIfMM\x00\x2a\x00\x00\x00\x08"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if got := orientation(file); got < 1 || got > 8 {
			t.Errorf("got %d", got)
		}
	})
}
