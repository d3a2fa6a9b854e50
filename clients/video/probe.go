package video

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// sound says where a clip's sound tracks are.
type sound struct {
	input  []string // ffmpeg's options
	start  float64  // the source's own time at the clip's time 0
	tracks []track
}

type track struct {
	Index int
	Codec string `json:"codec_name"`
	Type  string `json:"codec_type"`
}

// A report is what ffprobe knows of an input, and NUT does not carry.
type report struct {
	Format struct {
		Name     string  `json:"format_name"`
		Start    float64 `json:"start_time,string"`
		Duration float64 `json:"duration,string"`
		Size     int64   `json:"size,string"`
	}
	Streams []struct {
		track
		Colour
		Frames      int     `json:"nb_frames,string"`
		Start       float64 `json:"start_time,string"`
		Duration    float64 `json:"duration,string"`
		TimeBase    string  `json:"time_base"`
		Disposition struct {
			Cover int `json:"attached_pic"`
		}
		Tags struct{ Duration string }
	}
}

func probe(ctx context.Context, input []string) (r report, err error) {
	t := newTool("ffprobe", append([]string{"-of", "json", "-show_format", "-show_streams"}, input...)...)
	pipe, err := t.startPiped(false)
	if err != nil {
		return r, err
	}
	defer pipe.Close()
	defer context.AfterFunc(ctx, func() { _ = t.Process.Kill() })()
	err = json.NewDecoder(pipe).Decode(&r)
	return r, cmp.Or(t.wait(), err)
}

// finite tells a file on a web server from a live stream.
func (r report) finite() bool {
	return r.Format.Duration > 0 || (r.Format.Size > 0 && r.Format.Name != "hls")
}

// torn reports a transport stream, which states no length, that ends within a packet.
func (r report) torn() bool {
	size := r.Format.Size
	return r.Format.Name == "mpegts" && size%188 != 0 && size%192 != 0 && size%204 != 0
}

func (r report) format(input []string) (f Format, err error) {
	f.sound, err = sound{input: input, start: r.Format.Start}, errors.New("it has no video stream")
	for _, s := range r.Streams {
		if s.Type == "audio" && s.Codec != "" && s.Codec != "apac" && s.Codec != "apple_apac" { // ffmpeg cannot decode those
			f.sound.tracks = append(f.sound.tracks, s.track)
		}
		if s.Type != "video" || s.Disposition.Cover != 0 || err == nil {
			continue
		}
		f.Colour, f.Frames, f.End, err = s.Colour, s.Frames, s.Start+s.Duration-r.Format.Start, nil
		var a, b, c float64
		if _, err := fmt.Sscanf(s.TimeBase, "%f/%f", &a, &b); err == nil && r.Format.Name == "avi" {
			f.End = float64(s.Frames) * a / b // ffprobe shortens the duration of an AVI that is cut short
		} else if _, err := fmt.Sscanf(s.Tags.Duration, "%f:%f:%f", &a, &b, &c); err == nil && s.Duration == 0 {
			f.End = 3600*a + 60*b + c - r.Format.Start // Matroska
		}
		if f.Matrix == "gbr" {
			f.Matrix = "smpte170m" // what ffmpeg converts RGB to
		}
	}
	return f, err
}

func decimal(v float64) string { return strconv.FormatFloat(v, 'f', 6, 64) }
