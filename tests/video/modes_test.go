package video_test

import (
	"bufio"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"image"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/neso/neso/clients/video"
	"github.com/neso/neso/tests/harness"
)

func TestModesAndTransports(t *testing.T) {
	t.Parallel()
	s := newStudio(t, "--allow-client-shm=true")
	t.Run("dummy", func(t *testing.T) { checkScene(t, s.detect(t, "dummy", "160x96", "--frames", "6"), 6, 1) })
	t.Run("shared memory", func(t *testing.T) { checkScene(t, s.detect(t, "video", s.clip, "", "--shared-memory"), 6, 1) })
	t.Run("HTTP with TLS, on a file from a web server", func(t *testing.T) {
		proxy := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.HTTP}))
		defer proxy.Close()
		files := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(s.clip))))
		defer files.Close()
		ca := write(t, filepath.Join(t.TempDir(), "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}))
		checkScene(t, s.detect(t, "parallel", files.URL+"/scene.mkv", "", "-i", "http", "-u", proxy.Listener.Addr().String(), "--tls-ca", ca), 6, 1)
	})
	t.Run("show", func(t *testing.T) {
		harness.Run(t, append([]string{"env", "SDL_VIDEODRIVER=dummy"}, s.command(t, "parallel", s.clip, "", "--show")...)...)
	})
	t.Run("labels, classes and CSV", func(t *testing.T) {
		dir := harness.Files(t, map[string]string{"names.txt": "\ufeff=红\r\n绿\r\n蓝\r\n"})
		out := harness.Run(t, s.command(t, "video", s.clip, "", "--labels", dir+"/names.txt", "--classes", "=红,2", "--csv", dir+"/out.csv")...)
		table := string(contents(t, dir+"/out.csv"))
		if !strings.Contains(out, `6 "蓝"`) || strings.Count(table, ",0,'=红,") != 6 || strings.Count(table, "\n") != 13 {
			t.Errorf("got %s\n%s", out, table)
		}
	})
	t.Run("multi", func(t *testing.T) {
		dir := t.TempDir()
		mustFail(t, "absent.mp4: read", s.command(t, "multi", s.clip, link(t, s.clip, "scene.mkv"), "absent.mp4", dir, "4", "--json", dir+"/all.jsonl")...)
		checkScene(t, slices.DeleteFunc(readRecords(t, dir+"/all.jsonl"), func(r video.Record) bool { return r.Source != s.clip }), 6, 1)
		if got := probe(t, dir+"/scene-2.mp4", "v", "stream=nb_frames"); got[0] != "6" {
			t.Errorf("the second output has %s frames", got)
		}
	})
	t.Run("photos", func(t *testing.T) {
		const turnRight = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
		side := string(contents(t, s.convert(t, "side.jpg", "-i IN -frames:v 1 -q:v 2 -vf transpose=cclock")))
		dir := harness.Files(t, map[string]string{"in/a.JPG": side[:2] + turnRight + side[2:], "in/cut.jpg": side[:len(side)*2/3], "in/._a.jpg": "", "in/notes.txt": ""})
		mustFail(t, "cut.jpg: it is not a whole", s.command(t, "image", dir+"/in", dir+"/out", "--json", dir+"/all.jsonl")...)
		checkScene(t, readRecords(t, dir+"/all.jsonl"), 1, 1)
		if got := redPixel(t, dir+"/out/a.JPG"); got[0] < 200 || got[2] > 50 {
			t.Errorf("the red square is %v", got)
		}
		for _, example := range [][]string{
			{harness.Path(t, "examples/detect.sh"), dir + "/in/a.JPG", s.HTTP},
			{"go", "run", harness.Path(t, "examples/go"), dir + "/in/a.JPG", s.GRPC},
			{"python", harness.Path(t, "examples/detect_video.py"), s.convert(t, "big.avi", "-i IN -frames:v 1 -c:v mjpeg"), s.GRPC},
		} {
			if example[0] == "python" && exec.Command("python", "-c", "import tritonclient").Run() != nil {
				t.Log("tritonclient is not installed")
			} else if out := harness.Run(t, example...); !strings.Contains(out, "green") {
				t.Errorf("%s printed %s", example, out)
			}
		}
	})
}

// A running is a client whose records are read as they come, which also holds it back.
type running struct {
	*exec.Cmd
	lines  *bufio.Scanner
	report strings.Builder
}

func start(t *testing.T, command []string) *running {
	t.Helper()
	r := &running{Cmd: exec.CommandContext(t.Context(), command[0], append(command[1:], "--json", "-")...)}
	out, err := r.StdoutPipe()
	if r.Stderr = &r.report; err != nil || r.Start() != nil {
		t.Fatal("cannot start the client", err)
	}
	r.lines = bufio.NewScanner(out)
	return r
}

func (r *running) take(t *testing.T, n int) (records []video.Record) {
	t.Helper()
	for len(records) != n && r.lines.Scan() {
		var record video.Record
		if err := json.Unmarshal(r.lines.Bytes(), &record); err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	if len(records) < n {
		t.Fatalf("the client ended early: %v\n%s", r.Wait(), &r.report)
	}
	return records
}

// interrupt presses Ctrl-C, and checks that the output plays and holds the frames that were counted.
func (r *running) interrupt(t *testing.T, output string) {
	t.Helper()
	_ = r.Process.Signal(os.Interrupt)
	r.take(t, -1)
	if err := r.Wait(); err == nil || !strings.Contains(r.report.String(), fmt.Sprintf("%d frames in", len(probe(t, output, "v", "frame=pts")))) {
		t.Errorf("got %v: %s", err, &r.report)
	}
}

func TestARestartLosesAndRepeatsNoFrame(t *testing.T) {
	t.Parallel()
	s := newStudio(t, "--allow-client-shm=true")
	client := start(t, s.command(t, "parallel", s.convert(t, "long.mkv", "-stream_loop 69 -i IN -c copy"), "", "--shared-memory"))
	records := client.take(t, 1)
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(s.GRPC)
	again := exec.Command(harness.Program(t, "neso"), "serve", "--model-repository", s.repository, "--allow-client-shm=true", "--grpc-port", port, "--allow-http=false", "--allow-metrics=false")
	if err := again.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = again.Process.Signal(os.Interrupt), again.Wait() }()
	checkScene(t, append(records, client.take(t, -1)...), 420, 1)
	if err := client.Wait(); err != nil {
		t.Errorf("%v: %s", err, &client.report)
	}
}

func TestMemoryIsFlatAndCtrlCLeavesAPlayableFile(t *testing.T) {
	t.Parallel()
	s, out := newStudio(t), filepath.Join(t.TempDir(), "out.mp4")
	long := s.convert(t, "long.mkv", "-stream_loop 999 -i IN -f lavfi -i anullsrc=r=8000:cl=mono:d=200 -c:v copy -c:a mp3")
	client := start(t, s.command(t, "parallel", long, out))
	megabytes := func() (total float64) {
		for _, process := range []*os.Process{client.Process, s.Process} {
			status := contents(t, fmt.Sprintf("/proc/%d/status", process.Pid))
			total += number(t, string(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(status)[1])) / 1024
		}
		return total
	}
	client.take(t, 200)
	before := megabytes()
	if last := client.take(t, 1800)[1799]; len(last.Boxes) != 3 {
		t.Errorf("frame 1999 is %+v", last)
	}
	if after := megabytes(); after > before+35 { // keeping each frame would add 40, and each request 80
		t.Errorf("memory grew from %.0f to %.0f MB", before, after)
	}
	client.interrupt(t, out)
	if durations := probe(t, out, "", "stream=duration"); number(t, durations[1]) > number(t, durations[0])+0.5 {
		t.Errorf("the video and the sound last %v", durations)
	}
}

func TestALargeOddFrameAtSize1280(t *testing.T) {
	t.Parallel()
	s, want := newStudio(t), image.Rect(2950, 1180, 3245, 1475)
	photo := s.convert(t, "large.bmp", "-f lavfi -i color=black:s=3776x1572,format=rgb24,drawbox=2950:1180:295:295:red:fill,crop=3775:1571:0:0 -frames:v 1")
	boxes := s.detect(t, "image", photo, "", "--size", "1280")[0].Boxes
	for i, edge := range []int{want.Min.X, want.Min.Y, want.Max.X, want.Max.Y} {
		if len(boxes) != 1 || boxes[0].Label != "red" || max(boxes[0].XYXY[i]-float32(edge), float32(edge)-boxes[0].XYXY[i]) > 1 {
			t.Fatalf("got %+v, want red at %v", boxes, want)
		}
	}
}

func TestTheSecondOfTwoPhotosIsNotOverwritten(t *testing.T) {
	dir := harness.Files(t, map[string]string{"a.jpg": "first", "b.jpg": "second"})
	mustFail(t, "b.jpg exists", harness.Program(t, "yoloclient"), "image", dir+"/a.jpg", dir+"/b.jpg")
}
