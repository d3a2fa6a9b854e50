package video

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/neso/neso/clients/video/nut"
)

// A container says how a kind of file is encoded.
type container struct {
	video  string   // ffmpeg's options
	copied []string // sound codecs that are kept as they are
	sound  string   // the encoder for the others
}

// A constant quantiser spares x264 its look-ahead.
const h264 = "-c:v libx264 -preset ultrafast -qp 20"

var (
	mp4        = container{h264, []string{"aac"}, "aac"}
	containers = map[string]container{
		".mp4": mp4, ".m4v": mp4, ".mov": mp4, ".ts": mp4,
		".avi":  {h264, []string{"mp3", "ac3", "pcm_s16le"}, "pcm_s16le"},
		".mkv":  {h264, []string{"aac", "mp3", "ac3", "eac3", "opus", "vorbis", "flac", "pcm_s16le"}, "aac"},
		".webm": {"-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -crf 28 -b:v 0", []string{"opus", "vorbis"}, "libopus"},
	}
)

// A sink is a tool that takes frames.
type sink struct {
	*tool
	pipe   *os.File
	frames *nut.Writer
}

func startSink(t *tool, stream nut.Stream) (*sink, error) {
	pipe, err := t.startPiped(true)
	if err != nil {
		return nil, err
	}
	return &sink{t, pipe, nut.NewWriter(pipe, stream)}, nil
}

// finish waits for the tool to take what it has been sent.
func (s *sink) finish() error {
	s.pipe.Close()
	return s.wait()
}

func (s *sink) close() time.Duration {
	s.pipe.Close()
	return s.stop()
}

// tags is the filter that restores what NUT does not carry. An untagged clip stays so, and so looks the same in any player.
func (c Colour) tags() string {
	filter := "setparams=range=tv"
	for _, tag := range [][2]string{{"colorspace", c.Matrix}, {"color_primaries", c.Primaries}, {"color_trc", c.Transfer}} {
		if tag[1] != "" && tag[1] != "reserved" {
			filter += ":" + tag[0] + "=" + tag[1]
		}
	}
	return filter
}

// show plays frames in a window.
func show(title string, format *Format) (*sink, error) {
	return startSink(newTool("ffplay", "-an", "-autoexit", "-window_title", title, "-vf", format.tags(), "-f", "nut", "-probesize", "32", "-i", "pipe:0"), format.Stream)
}

// A writer encodes frames, with their source's sound, in the container that the file's extension names.
type writer struct {
	*sink
	*staged
	sound      bool
	last, step float64 // seconds
}

func newWriter(path string, format *Format) (_ *writer, err error) {
	c, ok := containers[strings.ToLower(filepath.Ext(path))]
	if !ok {
		return nil, fmt.Errorf("write %s: its name must end in one of %s", path, strings.Join(slices.Sorted(maps.Keys(containers)), " "))
	}
	w := &writer{sound: len(format.sound.tracks) > 0}
	if w.staged, err = stage(path); err != nil {
		return nil, err
	}
	args := strings.Fields("-nostdin -copyts -f nut -probesize 32 -i pipe:0")
	if w.sound {
		args = slices.Concat(args, []string{"-itsoffset", decimal(-format.sound.start)}, format.sound.input, strings.Fields("-map_metadata -1 -map_chapters -1"))
	}
	filters := format.tags()
	if format.Size.X%2+format.Size.Y%2 > 0 {
		filters += ",pad=ceil(iw/2)*2:ceil(ih/2)*2" // 4:2:0 encoders take only even sizes
	}
	// NUT has no durations, so the last frame is made to end when the source's did.
	rest := decimal(format.End) + "/TB-PTS"
	args = append(args, "-map", "0:v", "-vf", filters, "-fps_mode", "passthrough", "-enc_time_base:v", "demux",
		"-bsf:v", fmt.Sprintf("setts=pts=PTS:dts=DTS:duration='if(eq(NEXT_PTS,NOPTS)*between(%s,1,1/TB),round(%[1]s),DURATION)'", rest))
	for i, t := range format.sound.tracks {
		codec := c.sound
		if slices.Contains(c.copied, t.Codec) {
			codec = "copy"
		}
		args = append(args, "-map", fmt.Sprintf("1:%d", t.Index), fmt.Sprintf("-c:a:%d", i), codec)
	}
	if w.sink, err = startSink(newTool("ffmpeg", slices.Concat(args, strings.Fields(c.video), into(w.temporary))...), format.Stream); err != nil {
		w.discard()
		return nil, err
	}
	return w, nil
}

func into(path string) []string { return []string{"-movflags", "+faststart", "-y", fileURL(path)} }

func (w *writer) write(f *Frame) error {
	w.last, w.step = f.Seconds(), f.Seconds()-w.last
	if err := w.frames.Write(f.PTS, f.Data); err != nil {
		return fmt.Errorf("write %s: %w", w.path, cmp.Or(w.finish(), err))
	}
	return nil
}

// complete finishes the staged file. If the frames stopped early, the sound is cut to match.
func (w *writer) complete(early bool) error {
	err := w.finish()
	if err == nil && early && w.sound && w.folder != "" {
		whole := w.temporary
		w.temporary = filepath.Join(w.folder, "cut"+filepath.Ext(whole))
		t := newTool("ffmpeg", append([]string{"-nostdin", "-i", fileURL(whole), "-map", "0", "-c", "copy", "-t", decimal(w.last + max(w.step, 0.01))}, into(w.temporary)...)...)
		err = t.explain(t.Run())
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", w.path, err)
	}
	return nil
}
