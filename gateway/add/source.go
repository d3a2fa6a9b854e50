package add

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/neso/neso/yolo/shapes"
)

// A release is a model file on its publisher's site.
type release struct {
	url, sha256, licence string
	size                 int64
}

var releases = map[string]release{
	"yolo11n": {
		url:     "https://github.com/ultralytics/assets/releases/download/v8.3.0/yolo11n.onnx",
		sha256:  "634279b40c07c6391472c51ad45b81ebc48706a9a1fe72dd3396322acd0c053b",
		size:    10_930_182,
		licence: "YOLO11n is published by Ultralytics under the AGPL-3.0: see https://ultralytics.com/license",
	},
}

// resolve returns the ONNX or OpenVINO .xml file that source stands for, making it in scratch if need be.
func resolve(ctx context.Context, source, scratch string, out io.Writer) (string, error) {
	made := filepath.Join(scratch, "model.onnx")
	if r, ok := releases[source]; ok {
		fmt.Fprintln(out, r.licence)
		return made, r.download(ctx, made, out)
	}
	if source == "shapes" {
		return made, writeFile(made, bytes.NewReader(shapes.Model))
	}
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w; the models that go by name are yolo11n and shapes", err)
	case info.IsDir():
		return onlyXML(source)
	case filepath.Ext(source) == ".pt":
		return export(ctx, source, scratch, out)
	}
	return source, nil
}

func onlyXML(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var found []string
	for _, entry := range entries {
		if name := entry.Name(); filepath.Ext(name) == ".xml" && name[0] != '.' {
			found = append(found, name)
		}
	}
	if len(found) != 1 {
		return "", fmt.Errorf("%s holds %d OpenVINO .xml files; name the model's file instead", dir, len(found))
	}
	return filepath.Join(dir, found[0]), nil
}

func (r release) download(ctx context.Context, path string, out io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	if err != nil {
		return err
	}
	client := &http.Client{Transport: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: 30 * time.Second,
		DisableKeepAlives:     true,
	}}
	resp, err := client.Do(req)
	if err != nil {
		return fmt.Errorf("cannot reach the publisher: %w; download the file elsewhere and add it by its path", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("download %s: %s", r.url, resp.Status)
	}
	sum := sha256.New()
	bar := progressbar.NewOptions64(r.size, progressbar.OptionSetWriter(out), progressbar.OptionShowBytes(true),
		progressbar.OptionSetDescription("Downloading"), progressbar.OptionThrottle(200*time.Millisecond))
	err = writeFile(path, io.TeeReader(io.LimitReader(resp.Body, r.size), io.MultiWriter(sum, bar)))
	if fmt.Fprintln(out); err != nil {
		return fmt.Errorf("download %s: %w", r.url, err)
	}
	if got := hex.EncodeToString(sum.Sum(nil)); got != r.sha256 {
		return fmt.Errorf("download %s: its SHA-256 checksum is %s, not %s", r.url, got, r.sha256)
	}
	return nil
}

// export has Ultralytics turn a checkpoint into ONNX. It works on a copy,
// because Ultralytics writes beside its input, over whatever is there.
func export(ctx context.Context, checkpoint, scratch string, out io.Writer) (string, error) {
	const script = `import sys
try:
    from ultralytics import YOLO
except ModuleNotFoundError:
    sys.exit(3)
YOLO("model.pt").export(format="onnx", dynamic=True)`
	file, err := os.Open(checkpoint)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if err := writeFile(filepath.Join(scratch, "model.pt"), file); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "python3", "-c", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr = scratch, out, out
	if err = cmd.Run(); errors.Is(err, exec.ErrNotFound) || cmd.ProcessState.ExitCode() == 3 {
		return "", fmt.Errorf("a .pt file needs Ultralytics, which is not installed. Export it, then add the .onnx file:\n"+
			"  pip install ultralytics\n  yolo export model=%q format=onnx dynamic=True", checkpoint)
	} else if err != nil {
		return "", fmt.Errorf("export %s with Ultralytics: %w", checkpoint, err)
	}
	return filepath.Join(scratch, "model.onnx"), nil
}
