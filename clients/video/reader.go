package video

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/neso/neso/clients/video/nut"
)

// A Reader decodes a file's first video stream, upright.
type Reader struct {
	Format
	path    string
	decoder *tool
	pipe    *os.File
	frames  *nut.Reader
	next    int
}

// Open starts decoding a file.
func Open(path string) (_ *Reader, err error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	r := &Reader{path: path, decoder: newTool("ffmpeg", "-nostdin", "-i", fileURL(path), "-map", "0:V:0", "-map_chapters", "-1",
		"-vf", "scale=out_range=tv,format=yuv420p", "-fps_mode", "passthrough", "-enc_time_base", "demux",
		"-c:v", "rawvideo", "-threads", "1", "-f", "nut", "-write_index", "0", "-avioflags", "direct", "pipe:1")}
	if r.pipe, err = r.decoder.startPiped(false); err != nil {
		return nil, err
	}
	if err = r.probe(); err == nil {
		if r.frames, err = nut.NewReader(r.pipe); errors.Is(err, io.EOF) {
			err = cmp.Or(r.decoder.explain(r.decoder.Wait()), errors.New("it has no frames"))
		}
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	r.Stream = r.frames.Stream
	return r, nil
}

// probe asks for what NUT does not carry.
func (r *Reader) probe() error {
	probe := newTool("ffprobe", "-select_streams", "V:0", "-of", "json", "-show_entries",
		"stream=nb_frames,color_space,color_primaries,color_transfer", fileURL(r.path))
	text, err := probe.Output()
	if err != nil {
		return probe.explain(err)
	}
	var report struct {
		Streams []struct {
			Colour
			Frames string `json:"nb_frames"`
		}
	}
	if err := json.Unmarshal(text, &report); err != nil {
		return err
	}
	if len(report.Streams) == 0 {
		return errors.New("it has no video stream")
	}
	r.Colour = report.Streams[0].Colour
	r.Frames, _ = strconv.Atoi(report.Streams[0].Frames) // many containers do not say
	return nil
}

// Read decodes the next frame into f, or returns io.EOF.
func (r *Reader) Read(f *Frame) (err error) {
	f.PTS, err = r.frames.Read(f.Data)
	f.Index, f.Boxes = r.next, nil
	r.next++
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = cmp.Or(r.decoder.explain(r.decoder.Wait()), err)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("read frame %d of %s: %w", f.Index, r.path, err)
	}
	return err
}

// Close stops the decoder and returns the processor time that it used.
func (r *Reader) Close() time.Duration {
	r.pipe.Close()
	if r.decoder.ProcessState == nil {
		_ = r.decoder.Process.Kill()
		_ = r.decoder.Wait() // it was killed
	}
	return r.decoder.cpu()
}
