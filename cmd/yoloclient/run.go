package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/clients/video"
	"github.com/neso/neso/internal/textfile"
)

func (s *settings) check(jobs []video.Job, folder string) error {
	switch {
	case !(s.Conf >= 0 && s.Conf <= 1 && s.IoU >= 0 && s.IoU <= 1):
		return errors.New("--conf and --iou must be from 0 to 1")
	case s.Size < 0 || s.Size > maxSide:
		return fmt.Errorf("--size must be up to %d", maxSide)
	case s.frames < 0:
		return errors.New("--frames cannot be negative")
	case video.HasType(folder, video.VideoTypes) || video.HasType(folder, video.PhotoTypes) || strings.Contains(folder, "://"):
		return errors.New(`the last argument looks like an input; end with the output folder, or "" for none`)
	}
	return video.CheckPaths(jobs, []string{s.Labels}, s.json, s.csv)
}

// run connects, runs a mode, and saves and prints its results.
func (s *settings) run(ctx context.Context, jobs []video.Job, folder string, mode func(video.Run) (report, error)) error {
	if err := s.check(jobs, folder); err != nil {
		return err
	}
	client, err := s.dial()
	if err != nil {
		return err
	}
	defer client.Close()
	detector, err := video.NewDetector(ctx, client, s.Options)
	if err != nil {
		return err
	}
	defer detector.Close()
	if err := os.MkdirAll(cmp.Or(folder, "."), 0o777); err != nil {
		return err
	}
	out := os.Stdout
	for _, path := range []*string{&s.json, &s.csv} {
		if *path == "-" || *path == "/dev/stdout" {
			*path, out = "/dev/stdout", os.Stderr
		}
	}
	results, err := video.NewResults(s.json, s.csv)
	if err != nil {
		return err
	}
	defer results.Close()
	advance, finish := progress()
	report, err := mode(video.Run{Detector: detector, Results: results, Progress: advance})
	if finish(); err != nil {
		return err
	}
	if err := results.Commit(); err != nil {
		return err
	}
	if report.print(out); ctx.Err() != nil {
		report.failures = append(report.failures, errors.New("interrupted; the frames so far are saved"))
	}
	return errors.Join(report.failures...)
}

func (s *settings) dial() (*kserve.Client, error) {
	protocol := strings.ToLower(s.protocol)
	standard := map[string]string{"grpc": "localhost:8001", "http": "localhost:8000"}[protocol]
	if standard == "" {
		return nil, fmt.Errorf("--protocol must be grpc or http, got %q", s.protocol)
	}
	address := cmp.Or(s.url, standard)
	if !strings.Contains(address, "://") {
		address = protocol + "://" + address
	}
	options := []kserve.Option{kserve.WithDedicatedConnections(s.InFlight)}
	if s.tls || s.ca+s.cert+s.key != "" {
		secure, err := kserve.LoadTLS(s.ca, s.cert, s.key)
		if err != nil {
			return nil, err
		}
		options = append(options, kserve.WithTLS(secure))
	}
	if s.keyFile != "" {
		key, err := textfile.Read(s.keyFile)
		if err != nil {
			return nil, err
		}
		options = append(options, kserve.WithHeader("authorization", "Bearer "+strings.TrimSpace(string(key))))
	}
	return kserve.Dial(address, options...)
}

// progress returns functions that advance a bar on a terminal, and clear it.
func progress() (advance func(done, expected int), finish func()) {
	bar := progressbar.NewOptions(-1, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("frames"),
		progressbar.OptionThrottle(200*time.Millisecond), progressbar.OptionClearOnFinish())
	var (
		mu    sync.Mutex
		total int
	)
	return func(done, expected int) {
		mu.Lock()
		defer mu.Unlock()
		if total += expected; expected > 0 {
			bar.ChangeMax(total)
		}
		_ = bar.Add(done) // it fails only past the containers' own counts
	}, func() { _ = bar.Finish() }
}
