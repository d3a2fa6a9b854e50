// Command video times yoloclient beside Ultralytics on OpenVINO, in alternating runs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/neso/neso/perf/launch"
)

var (
	python = flag.String("python", "", "a Python with Ultralytics and OpenVINO")
	data   = flag.String("data", os.Getenv("NESO_TESTDATA"), "the `folder` of weights and clips")
	runs   = flag.Int("runs", 1, "timed runs of each program on each input")
	only   = flag.String("only", "parallel,model,image,multi,instant", "the `tables` to print")
	frames = flag.Int("frames", 300, "frames in the 1080p clip")
	photos = flag.Int("photos", 500, "photos in the folder, up to five times the frames")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// A contender annotates a clip, and returns its frames a second and the file that it wrote.
type contender func(clip, conf string) (rate float64, output string, err error)

func run(ctx context.Context) error {
	if *data == "" {
		return errors.New("set NESO_TESTDATA to a folder of weights and clips, as docs/development.md describes")
	}
	scratch, err := os.MkdirTemp("", "bench-video-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	small, large, models := clip("car-detection"), filepath.Join(scratch, "tiled-1080p.mp4"), filepath.Join(scratch, "models")
	instant := filepath.Join(scratch, "instant.onnx")
	for _, command := range [][]string{
		{"bin/neso", "add", filepath.Join(*data, "yolo11n/yolo11n-dynamic.onnx"), "--model-repository", models},
		{*python, "perf/bench/peers/instant_model.py", instant},
		{"bin/neso", "add", instant, "--name", "instant", "--backend", "onnxruntime", "--model-repository", models},
	} {
		if _, err := output(command[0], command[1:]...); err != nil {
			return err
		}
	}
	if err := tile(large); err != nil {
		return err
	}
	server, err := launch.Start(ctx, "bin/neso", "serve", "--model-repository", models, "--allow-client-shm=true")
	if err != nil {
		return err
	}
	defer server.Stop() //nolint:errcheck // the figures are already printed
	b := &bench{server, scratch, small, large}
	if _, err := b.client("parallel", large, "", "--frames", "100"); err != nil { // warm up, as Ultralytics does
		return err
	}
	tables := map[string]func(context.Context) error{"parallel": b.parallel, "image": b.image, "multi": b.multi, "instant": b.instant, "model": b.modelAlone}
	for name := range strings.SplitSeq(*only, ",") {
		if tables[name] == nil {
			return fmt.Errorf("there is no table %q", name)
		}
		if err := tables[name](ctx); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) parallel(context.Context) error {
	last := map[string]timing{}
	ours := func(clip, conf string) (_ float64, out string, err error) {
		out = filepath.Join(b.scratch, "ours.mp4")
		last[clip], err = b.client("--conf", conf, "parallel", clip, out)
		return last[clip].rate, out, err
	}
	theirs := func(clip, conf string) (float64, string, error) {
		rate, err := b.ultralytics(clip, conf)
		return rate, filepath.Join(b.scratch, "out", strings.TrimSuffix(filepath.Base(clip), ".mp4")+".avi"), err
	}
	fmt.Println("| Clip | Neso, frames/s | Ultralytics | Ratio | Neso, PSNR dB | Ultralytics | Neso, MB | Ultralytics |\n|---|--:|--:|--:|--:|--:|--:|--:|")
	err := errors.Join(compare(b.small, ours, theirs), compare(b.large, ours, theirs))
	fmt.Println(processHeader + last[b.small].row(filepath.Base(b.small)) + last[b.large].row(filepath.Base(b.large)))
	return err
}

func median(v []float64) float64 { return slices.Sorted(slices.Values(v))[len(v)/2] }

func clip(name string) string { return filepath.Join(*data, "video", name+".mp4") }

// tile makes a 1080p clip from four smaller ones.
func tile(path string) error {
	args, graph := []string{"-v", "error"}, ""
	for i, name := range []string{"car-detection", "one-by-one-person-detection", "bottle-detection", "car-detection"} {
		args = append(args, "-i", clip(name))
		graph += fmt.Sprintf("[%d:v]trim=start_frame=%d,settb=1/30,setpts=N,scale=960:540,setsar=1[v%d];", i, 25*i, i)
	}
	_, err := output("ffmpeg", append(args, "-filter_complex", graph+"[v0][v1][v2][v3]xstack=grid=2x2", "-r", "30", "-frames:v", strconv.Itoa(*frames), "-an", "-preset", "veryfast", "-pix_fmt", "yuv420p", path)...)
	return err
}

// compare prints one row. Picture quality comes from a first, untimed run whose
// threshold lets no box through, so that only the encoding differs from the source.
func compare(clip string, contenders ...contender) error {
	var (
		rates          [2][]float64
		psnr, megabyte [2]float64
	)
	for round := range *runs + 1 {
		for i, annotate := range contenders {
			rate, out, err := annotate(clip, []string{"1", "0.25"}[min(round, 1)])
			if err != nil {
				return err
			}
			if round == 0 {
				const align = "settb=1/30,setpts=N,scale=out_range=tv,format=yuv420p"
				if psnr[i], err = number(`average:([\d.]+)`, "ffmpeg", "-i", out, "-i", clip, "-an", "-lavfi", "[0:v]"+align+"[a];[1:v]"+align+"[b];[a][b]psnr", "-f", "null", "-"); err != nil {
					return err
				}
				continue
			}
			info, err := os.Stat(out)
			if err != nil {
				return err
			}
			rates[i], megabyte[i] = append(rates[i], rate), float64(info.Size())/1e6
		}
	}
	ours, theirs := median(rates[0]), median(rates[1])
	fmt.Printf("| %s | %.1f | %.1f | %.2f | %.1f | %.1f | %.1f | %.1f |\n", filepath.Base(clip), ours, theirs, ours/theirs, psnr[0], psnr[1], megabyte[0], megabyte[1])
	return nil
}

func output(program string, args ...string) ([]byte, error) {
	text, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", program, err, text)
	}
	return text, nil
}

// number runs a program and returns the number that the pattern's group finds in its output.
func number(pattern, program string, args ...string) (float64, error) {
	text, err := output(program, args...)
	if err != nil {
		return 0, err
	}
	return find(pattern, text)
}

func find(pattern string, text []byte) (float64, error) {
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("there is no figure in:\n%s", text)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}
