package video

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Job is one video to annotate.
type Job struct {
	Input    string
	Output   string // empty for no video
	JSON     string // empty for no detection file
	InFlight int    // frames being inferred at once
	// Progress, if set, is called after each frame. The total is 0 if it is unknown.
	Progress func(done, total int)
}

// A task is a frame on its way through the pipeline.
type task struct {
	*Frame
	done   chan struct{} // receives once the frame is detected and drawn
	stages Stages
}

// A pipeline overlaps a job's stages and keeps its frames in order.
// A fixed set of tasks goes round, so memory does not depend on the clip's length.
type pipeline struct {
	Job
	detector *Detector
	reader   *Reader
	painter  *painter
	writer   *Writer
	records  *recordWriter

	free, work, ordered chan *task
	summary             Summary
}

// Run annotates a video. If ctx ends first, the frames so far are saved and the summary says so.
func Run(ctx context.Context, detector *Detector, job Job) (*Summary, error) {
	if sameFile(job.Input, job.Output) || sameFile(job.Input, job.JSON) || sameFile(job.Output, job.JSON) {
		return nil, errors.New("the input, the output and the detection file must be different files")
	}
	start := time.Now()
	p := &pipeline{Job: job, detector: detector}
	err := p.open()
	if err == nil {
		err = p.run(ctx)
	}
	if p.close(); err != nil {
		return nil, err
	}
	p.summary.Elapsed = time.Since(start)
	return &p.summary, nil
}

func (p *pipeline) open() (err error) {
	if p.reader, err = Open(p.Input); err != nil {
		return err
	}
	if p.JSON != "" {
		if p.records, err = createRecords(p.JSON); err != nil {
			return err
		}
	}
	if p.Output == "" {
		return nil
	}
	if p.painter, err = newPainter(p.reader.Size, p.detector.Metadata); err == nil {
		p.writer, err = Create(p.Output, &p.reader.Format)
	}
	return err
}

func (p *pipeline) close() {
	if p.reader != nil {
		p.summary.Stages.Decode = p.reader.Close()
	}
	if p.writer != nil {
		p.summary.Stages.Encode = p.writer.Close()
	}
	if p.records != nil {
		p.records.Close()
	}
}

func (p *pipeline) run(interrupt context.Context) error {
	tasks := p.InFlight + 3 // one being read, one being written, and one that finished early
	p.free, p.work, p.ordered = make(chan *task, tasks), make(chan *task, tasks), make(chan *task, tasks)
	for range tasks {
		p.free <- &task{Frame: p.reader.NewFrame(), done: make(chan struct{}, 1)}
	}
	group, ctx := errgroup.WithContext(context.WithoutCancel(interrupt))
	group.Go(func() error { return p.read(ctx, interrupt.Done()) })
	for range p.InFlight {
		group.Go(func() error { return p.detect(ctx) })
	}
	group.Go(func() error { return p.write(ctx) })
	err := group.Wait()
	if err == nil && p.writer != nil {
		err = p.writer.Commit()
	}
	if err == nil && p.records != nil {
		err = p.records.Commit()
	}
	return err
}

func (p *pipeline) read(ctx context.Context, interrupt <-chan struct{}) error {
	defer close(p.work)
	defer close(p.ordered)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-interrupt:
			p.summary.Interrupted = true
			return nil
		case t := <-p.free:
			if err := p.reader.Read(t.Frame); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			p.work <- t
			p.ordered <- t
		}
	}
}

func (p *pipeline) detect(ctx context.Context) error {
	scaler := newScaler()
	defer scaler.close()
	for t := range p.work {
		clock := stopwatch(time.Now())
		req, letterbox, err := p.detector.prepare(scaler, t.Frame)
		if t.stages.Prepare = clock.lap(); err == nil {
			t.Boxes, err = p.detector.detect(ctx, req)
		}
		if err != nil {
			return fmt.Errorf("frame %d: %w", t.Index, err)
		}
		letterbox.Restore(t.Boxes)
		if t.stages.Infer = clock.lap(); p.painter != nil {
			p.painter.draw(t.Frame)
			t.stages.Draw = clock.lap()
		}
		t.done <- struct{}{}
	}
	return nil
}

func (p *pipeline) write(ctx context.Context) error {
	for t := range p.ordered {
		select {
		case <-ctx.Done():
			return nil
		case <-t.done:
		}
		if p.writer != nil {
			if err := p.writer.Write(t.Frame); err != nil {
				return err
			}
		}
		if p.records != nil {
			if err := p.records.Encode(newRecord(t.Frame, p.detector.Metadata)); err != nil {
				return err
			}
		}
		if p.summary.add(t); p.Progress != nil {
			p.Progress(p.summary.Frames, p.reader.Frames)
		}
		p.free <- t
	}
	return nil
}

type stopwatch time.Time

func (s *stopwatch) lap() time.Duration {
	last := time.Time(*s)
	*s = stopwatch(time.Now())
	return time.Time(*s).Sub(last)
}
