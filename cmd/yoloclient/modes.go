package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/neso/neso/clients/video"
)

const (
	maxInFlight = 256
	maxSide     = 8192
)

// split reads INPUT... [OUTPUT [IN_FLIGHT]]. Unless there may be many inputs, a third argument is IN_FLIGHT.
func (s *settings) split(args []string, many bool, output string) ([]string, string, error) {
	if last := len(args) - 1; last > 1 {
		if n, err := strconv.Atoi(args[last]); err == nil || !many {
			if n < 1 || n > maxInFlight {
				return nil, "", fmt.Errorf("IN_FLIGHT must be from 1 to %d, got %q", maxInFlight, args[last])
			}
			s.InFlight, args = n, args[:last]
		}
	}
	if last := len(args) - 1; last > 0 {
		return args[:last], args[last], nil
	}
	return args, output, nil
}

func (s *settings) dummy(ctx context.Context, args []string) error {
	inputs, output, err := s.split(args, false, "")
	if err != nil {
		return err
	}
	job, size := video.Job{Output: output, Frames: cmp.Or(s.frames, 100), Show: s.show}, cmp.Or(append(inputs, "1280x720")...)
	if _, err := fmt.Sscanf(size, "%dx%d", &job.Dummy.X, &job.Dummy.Y); err != nil || min(job.Dummy.X, job.Dummy.Y) < 1 || max(job.Dummy.X, job.Dummy.Y) > maxSide {
		return fmt.Errorf("the size must be like 1280x720, with sides up to %d, got %q", maxSide, size)
	}
	return s.one(ctx, job)
}

func (s *settings) serial(ctx context.Context, args []string) error {
	s.InFlight = 1
	return s.parallel(ctx, args)
}

func (s *settings) parallel(ctx context.Context, args []string) error {
	inputs, output, err := s.split(args, false, "out.mp4")
	if err != nil {
		return err
	}
	return s.one(ctx, video.Job{Input: inputs[0], Output: output, Frames: s.frames, Show: s.show})
}

func (s *settings) one(ctx context.Context, job video.Job) error {
	return s.run(ctx, []video.Job{job}, "", func(r video.Run) (report, error) {
		summary, err := r.Video(ctx, job)
		return report{summary: summary}, err
	})
}

// many returns a job for each file or stream that the arguments stand for, and their output folder.
func (s *settings) many(args, types []string, extension string) (jobs []video.Job, folder string, err error) {
	inputs, folder, err := s.split(args, true, "out")
	if err == nil {
		inputs, err = video.Expand(inputs, types)
	}
	return video.Jobs(inputs, folder, extension), folder, err
}

func (s *settings) image(ctx context.Context, args []string) error {
	if s.show {
		return errors.New("--show plays video, not photos")
	}
	jobs, folder, err := s.many(args, video.PhotoTypes, "")
	if err != nil {
		return err
	}
	if len(jobs) == 1 && video.HasType(folder, video.PhotoTypes) {
		if _, err := os.Lstat(folder); err == nil && !s.force { // a shell's *.jpg that matches two photos looks the same
			return fmt.Errorf("%s exists: replace it with --force or, if it is an input, end with an output folder", folder)
		}
		jobs[0].Output, folder = folder, ""
	}
	for _, job := range jobs {
		if job.Output != "" && !video.HasType(job.Output, video.PhotoTypes) {
			return fmt.Errorf("write %s: its name must end in one of %s", job.Output, video.PhotoTypes)
		}
	}
	return s.run(ctx, jobs, folder, func(r video.Run) (report, error) {
		summary, unread, err := r.Photos(ctx, jobs)
		return report{summary: summary, failures: unread}, err
	})
}

func (s *settings) multi(ctx context.Context, args []string) error {
	jobs, folder, err := s.many(args, video.VideoTypes, ".mp4")
	if err != nil {
		return err
	}
	for i := range jobs {
		jobs[i].Frames, jobs[i].Show = s.frames, s.show
	}
	return s.run(ctx, jobs, folder, func(r video.Run) (out report, err error) {
		start := time.Now()
		out.outcomes = r.Videos(ctx, jobs)
		for _, o := range out.outcomes {
			if out.summary.Merge(o.Summary); o.Err != nil {
				out.failures = append(out.failures, fmt.Errorf("%s: %w", o.Source, o.Err))
			}
		}
		if out.summary.Elapsed = time.Since(start); len(out.failures) == len(jobs) {
			err = errors.Join(out.failures...)
		}
		return out, err
	})
}

// A report is how a mode ended.
type report struct {
	summary  video.Summary
	outcomes []video.Outcome
	failures []error // of single inputs, which did not stop the others
}

func (r report) print(out *os.File) {
	if table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0); r.outcomes != nil {
		fmt.Fprintln(table, "FRAMES\tDROPPED\tFRAMES/S\tBOXES\tINPUT\tOUTPUT")
		for _, o := range r.outcomes {
			if o.Err != nil {
				o.Output = "(failed)"
			}
			fmt.Fprintf(table, "%d\t%d\t%.1f\t%d\t%s\t%s\n", o.Summary.Frames, o.Summary.Dropped, o.Summary.Rate(), o.Summary.Boxes, o.Source, o.Output)
		}
		table.Flush()
	}
	fmt.Fprint(out, &r.summary)
}
