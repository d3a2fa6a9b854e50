package video

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/neso/neso/clients/video/nut"
)

// A source gives upright frames, until the context that it was opened with ends.
type source interface {
	format() *Format
	// read fills the next frame, or returns io.EOF.
	read(*Frame) error
	// close adds its own figures to the summary.
	close(*Summary)
}

// stallTimeout is how long a stream may be silent.
const stallTimeout = 5 * time.Second

// open opens a file, a camera or a stream. The name of a file that exists is never anything else.
func open(ctx context.Context, input string, o Options) (source, error) {
	info, err := os.Stat(input)
	network := []string{"-timeout", strconv.FormatInt(stallTimeout.Microseconds(), 10), "-i", input}
	switch _, notNumber := strconv.ParseUint(input, 10, 8); {
	case err == nil && info.Mode()&os.ModeCharDevice != 0:
		return openLive(ctx, input, []string{"-f", "v4l2", "-i", input}, o)
	case err == nil && info.Mode().IsRegular():
		return openFile(ctx, input, []string{"-i", fileURL(input)}, o)
	case err == nil:
		return nil, errors.New("it is not a file or a camera; the multi mode takes a folder")
	case notNumber == nil:
		return open(ctx, "/dev/video"+input, o)
	case !streamURL.MatchString(input):
		return nil, err
	case strings.HasPrefix(input, "rtsp"):
		return openLive(ctx, input, append([]string{"-rtsp_transport", "tcp", "-allowed_media_types", "video"}, network...), o)
	}
	if strings.HasPrefix(input, "https") {
		network = append([]string{"-tls_verify", "1"}, network...)
	}
	r, err := probe(ctx, network)
	switch {
	case err != nil:
		return nil, err
	case r.finite():
		return openFile(ctx, input, network, o)
	}
	return openLive(ctx, input, network, o)
}

// A decoder is ffmpeg, sending raw frames.
type decoder struct {
	*tool
	pipe    *os.File
	frames  *nut.Reader
	release func() bool
}

func startDecoder(ctx context.Context, input []string, scale string) (_ *decoder, err error) {
	d := &decoder{tool: newTool("ffmpeg", slices.Concat([]string{"-nostdin"}, input, []string{
		"-map", "0:V:0", "-map_chapters", "-1", "-vf", "scale=" + scale + "out_range=tv,format=yuv420p", "-fps_mode", "passthrough", "-enc_time_base", "demux",
		"-c:v", "rawvideo", "-threads", "1", "-f", "nut", "-write_index", "0", "-avioflags", "direct", "pipe:1"})...)}
	if d.pipe, err = d.startPiped(false); err != nil {
		return nil, err
	}
	d.release = context.AfterFunc(ctx, d.kill)
	return d, nil
}

func (d *decoder) kill() { _ = d.Process.Kill() }

// header waits for the first frame.
func (d *decoder) header() (err error) {
	if d.frames, err = nut.NewReader(d.pipe); errors.Is(err, io.EOF) {
		return cmp.Or(d.wait(), errors.New("it has no frames"))
	}
	return err
}

func (d *decoder) read(f *Frame) (err error) {
	if f.PTS, err = d.frames.Read(f.Data); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return cmp.Or(d.wait(), err)
	}
	return err
}

func (d *decoder) close(s *Summary) {
	d.release()
	d.pipe.Close()
	s.Stages.Decode += d.stop()
}

// A file is a source that loses no frame.
type file struct {
	*decoder
	Format
	torn       bool
	count      int
	last, step float64 // seconds
	warn       func(string)
}

func openFile(ctx context.Context, name string, input []string, o Options) (source, error) {
	// ffmpeg starts a transport stream's clock with the first stream in use. This keeps the sound in use.
	d, err := startDecoder(ctx, slices.Concat(input, []string{"-map", "0:V:0", "-map", "0:a?", "-ignore_unknown", "-c", "copy", "-f", "null", "-"}), "")
	if err != nil {
		return nil, err
	}
	f := &file{decoder: d, warn: func(text string) { o.Notify(redact(name) + ": " + text) }}
	r, err := probe(ctx, input)
	if err == nil {
		f.Format, err = r.format(input)
	}
	if err == nil {
		err = d.header()
	}
	if err != nil {
		d.close(&Summary{})
		return nil, err
	}
	f.Stream, f.torn = d.frames.Stream, r.torn()
	return f, nil
}

func (f *file) format() *Format { return &f.Format }

// read also catches a truncated file, of which ffmpeg only complains.
func (f *file) read(frame *Frame) error {
	err := f.decoder.read(frame)
	if err == nil {
		f.count, f.last, f.step = f.count+1, frame.Seconds(), frame.Seconds()-f.last
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	complaint, _, _ := strings.Cut(f.complaint(), "\n")
	if f.torn || (complaint != "" && f.last+1.5*f.step < f.End) {
		return fmt.Errorf("it is truncated at %.2f s (%s); --frames %d takes what there is", f.last, cmp.Or(complaint, "within a packet"), f.count)
	}
	if complaint != "" {
		f.warn("some of it is damaged: " + complaint)
	}
	return err
}
