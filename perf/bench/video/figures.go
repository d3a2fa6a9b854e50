package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/protocol"
)

// A bench is a server, and the inputs that every table uses.
type bench struct {
	*launch.Server
	scratch, small, large string
}

// A timing is one run of yoloclient, from its start to its exit.
type timing struct {
	rate float64
	// Milliseconds of processor time a frame.
	decode, client, gateway, workers, encode float64
}

func (b *bench) client(args ...string) (timing, error) {
	start, before := time.Now(), b.processorTimes()
	text, err := output("bin/yoloclient", append([]string{"-u", b.GRPC}, args...)...)
	if err != nil {
		return timing{}, err
	}
	elapsed, after := time.Since(start), b.processorTimes()
	frames, err := find(`(\d+) frames in`, text)
	spent := func(i int) float64 { return (after[i] - before[i]) / frames }
	t := timing{rate: frames / elapsed.Seconds(), gateway: spent(1), workers: spent(2)}
	t.decode, _ = find(`decode +([\d.]+)`, text) // every summary has these
	t.encode, _ = find(`encode +([\d.]+)`, text)
	t.client = spent(0) - t.decode - t.encode
	return t, err
}

// processorTimes returns the milliseconds used by our children that have ended, by the gateway, and by its workers.
func (b *bench) processorTimes() (ms [3]float64) {
	const parent, user, childrenUser, tick = 1, 11, 13, 10 // fields of /proc/PID/stat after the name
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
		used := func(at int) float64 {
			user, _ := strconv.Atoi(fields[at])
			system, _ := strconv.Atoi(fields[at+1])
			return float64(tick * (user + system))
		}
		switch pid, gateway := filepath.Base(filepath.Dir(path)), strconv.Itoa(b.Process.Pid); {
		case pid == strconv.Itoa(os.Getpid()):
			ms[0] = used(childrenUser)
		case pid == gateway:
			ms[1] = used(user)
		case fields[parent] == gateway:
			ms[2] += used(user)
		}
	}
	return ms
}

func (b *bench) ultralytics(source, conf string) (float64, error) {
	return number(`([\d.]+)\s*$`, *python, "perf/bench/peers/ultralytics_video.py", filepath.Join(*data, "yolo11n/yolo11n.pt"), source, b.scratch, conf)
}

func (b *bench) rate(args ...string) func() (float64, error) {
	return func() (float64, error) {
		t, err := b.client(args...)
		return t.rate, err
	}
}

// sideBySide prints the median rates of alternating runs, and their ratio.
func sideBySide(title, ourName string, ours func() (float64, error), theirName string, theirs func() (float64, error)) error {
	var rates [2][]float64
	for i := range 2 * *runs {
		rate, err := []func() (float64, error){ours, theirs}[i%2]()
		if err != nil {
			return err
		}
		rates[i%2] = append(rates[i%2], rate)
	}
	a, b := median(rates[0]), median(rates[1])
	fmt.Printf("\n| | %s, frames/s | %s | Ratio |\n|---|--:|--:|--:|\n| %s | %.1f | %.1f | %.2f |\n", ourName, theirName, title, a, b, a/b)
	return nil
}

func (b *bench) image(context.Context) error {
	folder, sizes := filepath.Join(b.scratch, "photos"), []string{"640x480", "480x640", "1024x768", "1280x720", "1920x1080"}
	if err := os.Mkdir(folder, 0o777); err != nil {
		return err
	}
	for _, size := range sizes {
		if _, err := output("ffmpeg", "-i", b.large, "-s", size, "-q:v", "3", "-frames:v", strconv.Itoa(*photos/len(sizes)), filepath.Join(folder, "%03d-"+size+".jpg")); err != nil {
			return err
		}
	}
	return sideBySide(fmt.Sprint(*photos, " photos of mixed sizes"), "Neso", b.rate("image", folder, filepath.Join(b.scratch, "annotated")),
		"Ultralytics", func() (float64, error) { return b.ultralytics(folder, "0.25") })
}

func (b *bench) multi(context.Context) error {
	return sideBySide("multi", "Four videos", b.rate("multi", b.small, b.small, b.small, b.small, filepath.Join(b.scratch, "multi")),
		"One video", b.rate("parallel", b.small, filepath.Join(b.scratch, "one.mp4")))
}

func (b *bench) instant(context.Context) error {
	const loops = 3
	long := filepath.Join(b.scratch, "long.mp4")
	if _, err := output("ffmpeg", "-stream_loop", strconv.Itoa(loops-1), "-i", b.large, "-c", "copy", long); err != nil {
		return err
	}
	var last timing
	err := sideBySide("1080p, a model that takes no time", "Neso", func() (_ float64, err error) {
		last, err = b.client("-m", "instant", "parallel", long, "")
		return last.rate, err
	}, "Decoding alone", func() (float64, error) {
		start := time.Now()
		_, err := output("ffmpeg", "-v", "error", "-i", long, "-f", "null", "-")
		return float64(loops**frames) / time.Since(start).Seconds(), err
	})
	fmt.Println(processHeader + last.row("no-time model"))
	return err
}

const processHeader = "\n| Processor ms a frame | Decoder | Client | Gateway | Model's workers | Encoder |\n|---|--:|--:|--:|--:|--:|"

func (t timing) row(title string) string {
	return fmt.Sprintf("\n| %s | %.2f | %.2f | %.2f | %.2f | %.2f |", title, t.decode, t.client, t.gateway, t.workers, t.encode)
}

// modelAlone calls the plain model in a loop, through shared memory, at the size that both clips get.
func (b *bench) modelAlone(ctx context.Context) error {
	const size = 4 * 3 * 384 * 640
	client, err := kserve.Dial(b.GRPC)
	if err != nil {
		return err
	}
	defer client.Close()
	memory, err := client.Share(ctx, size)
	if err != nil {
		return err
	}
	defer memory.Close(ctx) //nolint:errcheck // the server is about to stop
	req := &protocol.Request{Model: "yolov11", Inputs: []protocol.Tensor{{Name: "images", Type: protocol.FP32, Shape: protocol.Shape{1, 3, 384, 640}, Region: memory.Region(0, size)}}}
	var (
		callers errgroup.Group
		calls   atomic.Int64
	)
	start, before := time.Now(), b.processorTimes()
	for range 8 {
		callers.Go(func() (err error) {
			for err == nil && calls.Add(1) <= int64(*frames) {
				_, err = client.Infer(ctx, req)
			}
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	elapsed, each := time.Since(start), (b.processorTimes()[2]-before[2])/float64(*frames)
	fmt.Printf("\nThe plain model in a loop: %.1f frames/s. Its workers take %.2f ms a frame, which limits %d cores to %.1f.\n",
		float64(*frames)/elapsed.Seconds(), each, runtime.GOMAXPROCS(0), 1000*float64(runtime.GOMAXPROCS(0))/each)
	return nil
}
