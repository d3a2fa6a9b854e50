package video_test

import (
	"bytes"
	"image"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/neso/neso/clients/video"
	"github.com/neso/neso/tests/harness"
	"github.com/neso/neso/yolo"
	"github.com/neso/neso/yolo/shapes"
)

var scene = image.Pt(160, 96)

// A studio is a server of the shapes detector, and a clip of 6 frames for it.
type studio struct {
	*harness.Server
	repository, clip string
}

func newStudio(t *testing.T, flags ...string) studio {
	t.Helper()
	s := studio{repository: harness.Add(t, "shapes", "--backend", "onnxruntime"), clip: filepath.Join(t.TempDir(), "scene.mkv")}
	if err := shapes.WriteClip(t.Context(), s.clip, scene, 6, "-qp", "0"); err != nil {
		t.Fatal(err)
	}
	s.Server = harness.Serve(t, s.repository, flags...)
	return s
}

// command runs the model at the scene's own size, which is quick.
func (s studio) command(t *testing.T, args ...string) []string {
	t.Helper()
	return append([]string{harness.Program(t, "yoloclient"), "-u", s.GRPC, "--size", "160"}, args...)
}

func (s studio) detect(t *testing.T, args ...string) []video.Record {
	t.Helper()
	path := filepath.Join(t.TempDir(), "boxes.jsonl")
	harness.Run(t, s.command(t, append([]string{"--json", path}, args...)...)...)
	return readRecords(t, path)
}

// convert runs ffmpeg with options in which IN stands for the clip.
func (s studio) convert(t *testing.T, name, options string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	harness.Run(t, slices.Concat([]string{"ffmpeg", "-v", "error"}, strings.Fields(strings.ReplaceAll(options, "IN", s.clip)), []string{"file:" + path})...)
	return path
}

func probe(t *testing.T, path, stream, entries string) []string {
	t.Helper()
	return strings.Fields(harness.Run(t, "ffprobe", "-v", "error", "-select_streams", stream, "-show_entries", entries, "-of", "default=nw=1:nk=1", "file:"+path))
}

func number(t *testing.T, text string) float64 {
	t.Helper()
	v, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func checkScene(t *testing.T, records []video.Record, frames int, stretch float32) {
	t.Helper()
	if len(records) != frames {
		t.Fatalf("got %d frames, want %d", len(records), frames)
	}
	for n, record := range records {
		truth := shapes.Truth(scene, n%6)
		for _, box := range record.Boxes {
			box.XYXY[0], box.XYXY[2] = stretch*box.XYXY[0], stretch*box.XYXY[2]
			if yolo.IoU(yolo.Box{XYXY: box.XYXY}, truth[box.Class]) < 0.75 {
				t.Errorf("frame %d: got %+v, want %+v", n, box, truth[box.Class])
			}
		}
		if record.Frame != n || len(record.Boxes) != len(truth) {
			t.Fatalf("frame %d: got %+v", n, record)
		}
	}
}

func contents(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustFail(t *testing.T, cause string, command ...string) {
	t.Helper()
	if out, err := harness.Try(t, command...); err == nil || !strings.Contains(out, cause) {
		t.Errorf("%q: got %v and %q, want a failure that says %q", command[1:], err, out, cause)
	}
}

// redPixel returns the middle of the first frame's red square, as a player shows it.
func redPixel(t *testing.T, path string) []byte {
	t.Helper()
	rgb, err := exec.Command("ffmpeg", "-i", "file:"+path, "-frames:v", "1", "-s", "160x96", "-pix_fmt", "rgb24", "-f", "rawvideo", "-").Output()
	if err != nil {
		t.Fatal(err)
	}
	return rgb[3*(20*scene.X+80):][:3]
}

func TestOrdinaryFiles(t *testing.T) {
	t.Parallel()
	s := newStudio(t)
	for name, options := range map[string]string{
		"hevc 10-bit.mov":   "-i IN -c:v libx265 -pix_fmt yuv420p10le",
		"no count.webm":     "-i IN -c:v libvpx-vp9 -live 1",
		"full range.avi":    "-i IN -c:v mjpeg -q:v 2",
		"-街 100%d a:b.mp4":  "-i IN -vf scale=out_color_matrix=bt709",
		"odd rgb.mkv":       "-i IN -vf format=rgb24,crop=159:95:0:0 -c:v png",
		"narrow pixels.mp4": "-i IN -vf scale=320:96,setsar=1/2",
		"rotated.mp4":       "-display_rotation 90 -i " + s.convert(t, "side.mp4", "-i IN -vf transpose=clock") + " -c copy",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in, out, stretch := s.convert(t, name, options), filepath.Join(t.TempDir(), name+".mp4"), float32(1)
			if name == "narrow pixels.mp4" {
				stretch = 0.5
			}
			checkScene(t, s.detect(t, "parallel", in, out), 6, stretch)
			if got := probe(t, out, "v", "stream=codec_name,display_aspect_ratio,pix_fmt,nb_frames:stream_side_data=rotation"); len(got) != 4 ||
				got[0] != "h264" || got[2] != "yuv420p" || got[3] != "6" || (stretch != 1 && got[1] != "5:3") {
				t.Errorf("the output is %q", got)
			}
			for i, got := range redPixel(t, out) {
				if want := []float64{225, 20, 20}[i]; math.Abs(float64(got)-want) > 10 {
					t.Errorf("channel %d is %d, want %v", i, got, want)
				}
			}
		})
	}
	t.Run("grey", func(t *testing.T) {
		if records := s.detect(t, "video", s.convert(t, "grey.mkv", "-i IN -pix_fmt gray -c:v ffv1"), ""); len(records) != 6 || len(records[0].Boxes) != 0 {
			t.Errorf("got %+v, want 6 frames without colours", records)
		}
	})
}

func TestTimesAndSoundAreKept(t *testing.T) {
	t.Parallel()
	s := newStudio(t)
	const tone = "-f lavfi -i sine=d=1 "
	for name, options := range map[string]string{
		"variable.mp4":    `-stream_loop 6 -i IN -vf settb=1/30,setpts=if(lt(N\,30)\,N\,30+6*(N-30)) -frames:v 40 -fps_mode passthrough -bf 0 -bsf:v setts=duration=if(gt(N\,29)\,0.2/TB\,DURATION)`,
		"ntsc.mp4":        "-r 24000/1001 -i IN",
		"late video.ts":   tone + "-itsoffset 0.3 -i IN -c:v libx264 -fps_mode passthrough",
		"many tracks.mov": tone + "-i IN -map 0 -map 1 -map 0 -c:a:0 aac -c:a:1 pcm_s16le -timecode 01:00:00:00",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in, out := s.convert(t, name, options), filepath.Join(t.TempDir(), "out.mp4")
			records := s.detect(t, "parallel", in, out)
			timeline := func(path string) (times []float64) {
				start := number(t, probe(t, path, "v", "format=start_time")[0])
				for _, text := range probe(t, path, "v", "frame=pts_time") {
					times = append(times, number(t, text)-start)
				}
				return append(times, number(t, probe(t, path, "v", "stream=duration")[0]))
			}
			got, want := timeline(out), timeline(in)
			if len(records) != len(want)-1 || !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 0.002 }) {
				t.Errorf("got %d records, and times and duration %v, want %v", len(records), got, want)
			}
			if sounds := probe(t, out, "a", "stream=duration"); len(sounds) != strings.Count(options, "sine")+strings.Count(options, "pcm") ||
				slices.ContainsFunc(sounds, func(d string) bool { return math.Abs(number(t, d)-1) > 0.06 }) {
				t.Errorf("the sound tracks last %v", sounds)
			}
		})
	}
}

func TestAFailedRunLosesNothing(t *testing.T) {
	t.Parallel()
	s, dir := newStudio(t), t.TempDir()
	out, records := write(t, filepath.Join(dir, "out.mp4"), []byte("earlier")), write(t, filepath.Join(dir, "out.jsonl"), []byte("earlier"))
	for name, options := range map[string]string{"cut.mp4": "-movflags +faststart", "cut.mkv": "", "cut.ts": "-c:v libx264", "cut.avi": "-c:v libx264"} {
		whole := s.convert(t, name, "-f lavfi -i testsrc=s=160x96:d=1,noise=alls=60:allf=t -preset ultrafast -qp 10 "+options)
		data := contents(t, whole)
		mustFail(t, "truncated", s.command(t, "parallel", write(t, whole, data[:len(data)/2|1]), out, "--json", records)...)
	}
	mustFail(t, "no such file", s.command(t, "parallel", "concat:"+s.clip, out)...)
	mustFail(t, "No space left", s.command(t, "parallel", s.clip, link(t, "/dev/full", "full.mkv"), "--json", records)...)
	mustFail(t, "no space left", s.command(t, "parallel", s.clip, out, "--csv", "/dev/full")...)
	mustFail(t, "would overwrite", s.command(t, "parallel", link(t, out, "in.mp4"), out)...)
	mustFail(t, "would overwrite", s.command(t, "multi", dir, dir)...)
	mustFail(t, "looks like an input", s.command(t, "multi", s.clip, out)...)
	mustFail(t, `no model 'absent'`, s.command(t, "-m", "absent", "parallel", s.clip, out)...)
	mustFail(t, "not a detector", s.command(t, "-m", "yolov11_postprocess", "parallel", s.clip, out)...)
	if entries, _ := os.ReadDir(dir); len(entries) != 2 || !bytes.Equal(contents(t, out), []byte("earlier")) || !bytes.Equal(contents(t, records), []byte("earlier")) {
		t.Errorf("the earlier results changed, or there is litter: %v", entries)
	}
}

func link(t *testing.T, target, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.Symlink(target, path); err != nil {
		t.Fatal(err)
	}
	return path
}
