package video

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"sync"
	"time"

	"github.com/neso/neso/yolo"
)

// A Job is one input to annotate.
type Job struct {
	Input  string      // a file, a camera's number or device, or an RTSP or HTTP address
	Dummy  image.Point // instead of Input: the size of synthetic frames
	Output string      // empty for none
	Source string      // the input's name in the results
	Frames int         // stop after this many; 0 for all
	Show   bool
}

// A Run is what some jobs share.
type Run struct {
	*Detector
	Results *Results
	// Progress is told, from any goroutine, of frames that have been done and that are newly expected.
	Progress func(done, expected int)
}

// A task is a frame on its way through the pipeline.
type task struct {
	*Frame
	boxes  []yolo.Box
	stages Stages
	done   chan error // receives once the frame is detected and drawn
}

// A pipeline overlaps a job's stages and keeps its frames in order.
// A fixed set of tasks goes round, so memory does not depend on the clip's length.
type pipeline struct {
	Run
	Job
	source  source
	painter *painter
	writer  *writer
	window  *sink
	summary Summary

	free, ordered chan *task
}

// errEarly ends a job before its source ends, without failing it.
var errEarly = errors.New("stopped early")

// Video annotates a video. If ctx ends first, the frames so far are saved.
func (r Run) Video(ctx context.Context, job Job) (Summary, error) {
	start := time.Now()
	p := &pipeline{Run: r, Job: job}
	stages, stop := context.WithCancel(ctx)
	err := p.open(stages)
	if err == nil {
		if err = p.run(stages, stop); err != nil && ctx.Err() != nil {
			err = errEarly
		}
		err = p.save(ctx, err)
	}
	stop()
	p.close()
	p.summary.Elapsed = time.Since(start)
	return p.summary, err
}

func (p *pipeline) open(ctx context.Context) (err error) {
	if p.Dummy.X > 0 {
		p.source = newDummy(p.Dummy)
	} else if p.source, err = open(ctx, p.Input, p.Options); err != nil {
		return fmt.Errorf("read %s", redact(fmt.Sprintf("%s: %v", p.Input, err)))
	}
	format := p.source.format()
	if p.Frames > 0 && (format.Frames == 0 || p.Frames < format.Frames) {
		format.Frames, format.End = p.Frames, 0
	}
	p.Progress(0, format.Frames)
	if p.Output != "" || p.Show {
		p.painter, err = newPainter(p.Metadata)
	}
	if err == nil && p.Output != "" {
		p.writer, err = newWriter(p.Output, format)
	}
	if err == nil && p.Show {
		p.window, err = show("yoloclient "+redact(p.Input), format)
	}
	return err
}

func (p *pipeline) close() {
	if p.source != nil {
		p.source.close(&p.summary)
	}
	if p.window != nil {
		p.window.close()
	}
	if p.writer != nil {
		p.summary.Stages.Encode = p.writer.close()
		p.writer.discard()
	}
}

// run returns why the frames stopped, which is nil after the source's last.
func (p *pipeline) run(ctx context.Context, stop func()) error {
	tasks := p.InFlight + 3 // one being read, one being written, and one that finished early
	p.free, p.ordered = make(chan *task, tasks), make(chan *task, tasks)
	for range tasks {
		p.free <- &task{Frame: p.source.format().NewFrame(), done: make(chan error, 1)}
	}
	var (
		group sync.WaitGroup
		end   error
	)
	group.Go(func() {
		defer close(p.ordered)
		end = p.read(ctx, &group)
	})
	err := p.write()
	stop()
	if group.Wait(); err != nil {
		return err
	}
	return end
}

// read waits for one slot at a time, so that jobs take turns.
func (p *pipeline) read(ctx context.Context, group *sync.WaitGroup) error {
	for n := 0; p.Frames == 0 || n < p.Frames; n++ {
		var t *task
		select {
		case t = <-p.free:
		case <-ctx.Done():
			return errEarly
		}
		if err := p.source.read(t.Frame); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read %s: %w", redact(p.Input), err)
		}
		s := p.acquire(ctx)
		if s == nil {
			break
		}
		group.Go(func() {
			var err error
			t.boxes, err = p.annotate(ctx, s, t.Frame, p.painter, &t.stages)
			p.slots <- s
			t.done <- err
		})
		p.ordered <- t
	}
	return errEarly
}

func (p *pipeline) write() error {
	for t := range p.ordered {
		if err := <-t.done; err != nil {
			return fmt.Errorf("frame %d: %w", p.summary.Frames, err)
		}
		if p.window != nil && p.window.frames.Write(t.PTS, t.Data) != nil {
			if err := p.window.finish(); err != nil {
				return err
			}
			return errEarly // the viewer closed it
		}
		if p.writer != nil {
			if err := p.writer.write(t.Frame); err != nil {
				return err
			}
		}
		record := newRecord(p.Source, p.summary.Frames, t.Seconds(), t.boxes, p.Metadata)
		if err := p.Results.write(record); err != nil {
			return err
		}
		p.summary.add(record, t.stages)
		p.Progress(1, 0)
		p.free <- t
	}
	return nil
}

// save keeps the output unless the job failed. A live source cannot be read again,
// so what came before its failure is kept too, under another name.
func (p *pipeline) save(ctx context.Context, end error) error {
	if end != nil && !errors.Is(end, errEarly) {
		if _, isLive := p.source.(*live); isLive && p.writer != nil && p.summary.Frames > 0 && p.writer.complete(true) == nil {
			if path, err := p.writer.salvage(); err == nil {
				return fmt.Errorf("%w; the frames so far are in %s", end, path)
			}
		}
		return end
	}
	if p.summary.Frames == 0 {
		return errors.New("stopped before the first frame")
	}
	if p.window != nil && ctx.Err() == nil {
		defer context.AfterFunc(ctx, func() { _ = p.window.Process.Kill() })()
		if err := p.window.finish(); err != nil && ctx.Err() == nil {
			return err
		}
	}
	if err := p.Results.flush(); err != nil || p.writer == nil {
		return err
	}
	if err := p.writer.complete(errors.Is(end, errEarly)); err != nil {
		return err
	}
	return p.writer.commit()
}
