package video

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/neso/neso/clients/video/nut"
)

// A Writer encodes frames as H.264, in the container that the file's extension names.
type Writer struct {
	file    *staged
	encoder *tool
	pipe    *os.File
	frames  *nut.Writer
}

// Create starts an encoder. The file appears only when the writer is closed.
func Create(path string, format *Format) (_ *Writer, err error) {
	w := &Writer{}
	if w.file, err = stage(path); err != nil {
		return nil, err
	}
	filters := "setparams=range=tv"
	for _, tag := range [][2]string{{"colorspace", cmp.Or(format.Matrix, "smpte170m")}, {"color_primaries", format.Primaries}, {"color_trc", format.Transfer}} {
		if tag[1] != "" {
			filters += ":" + tag[0] + "=" + tag[1]
		}
	}
	if format.Size.X%2+format.Size.Y%2 > 0 {
		filters += ",pad=ceil(iw/2)*2:ceil(ih/2)*2" // H.264 in 4:2:0 has only even sizes
	}
	w.encoder = newTool("ffmpeg", "-f", "nut", "-probesize", "32", "-i", "pipe:0", "-copyts", "-vf", filters,
		"-fps_mode", "passthrough", "-enc_time_base", "demux",
		"-c:v", "libx264", "-preset", "ultrafast", "-crf", "20", "-movflags", "+faststart", "-y", fileURL(w.file.temporary))
	if w.pipe, err = w.encoder.startPiped(true); err != nil {
		w.file.discard()
		return nil, err
	}
	w.frames = nut.NewWriter(w.pipe, format.Stream)
	return w, nil
}

// Write encodes a frame.
func (w *Writer) Write(f *Frame) error {
	if err := w.frames.Write(f.PTS, f.Data); err != nil {
		return fmt.Errorf("write %s: %w", w.file.path, cmp.Or(w.wait(), err))
	}
	return nil
}

func (w *Writer) wait() error {
	w.pipe.Close()
	if w.encoder.ProcessState != nil {
		return nil
	}
	return w.encoder.explain(w.encoder.Wait())
}

// Commit finishes the file and moves it into place.
func (w *Writer) Commit() error {
	if err := w.wait(); err != nil {
		return fmt.Errorf("write %s: %w", w.file.path, err)
	}
	return w.file.commit()
}

// Close drops the file unless it was committed, and returns the processor time that the encoder used.
func (w *Writer) Close() time.Duration {
	_ = w.wait() // either reported by Commit or of no interest
	w.file.discard()
	return w.encoder.cpu()
}
