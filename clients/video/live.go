package video

import (
	"context"
	"fmt"
	"time"
)

// A live source decodes all the time and keeps only its newest frames. It reconnects after a stall.
type live struct {
	Format
	Options
	name   string
	input  []string
	cancel context.CancelFunc
	newest chan *Frame // closed after err and totals are final
	free   chan *Frame
	err    error
	totals Summary
	pts    int64     // of the last frame
	began  time.Time // when the first frame came
}

// backlog absorbs a network's bursts.
const backlog = 4

func openLive(ctx context.Context, name string, input []string, o Options) (source, error) {
	l := &live{Options: o, name: redact(name), input: input, newest: make(chan *Frame, backlog), free: make(chan *Frame, backlog+2)}
	ctx, l.cancel = context.WithCancel(ctx)
	d, err := l.connect(ctx, "")
	if err != nil {
		l.cancel()
		return nil, err
	}
	l.Stream, l.Matrix = d.frames.Stream, "bt709"
	for range cap(l.free) {
		l.free <- l.NewFrame()
	}
	go l.run(ctx, d)
	return l, nil
}

// connect has ffmpeg convert to one matrix, since a camera cannot be opened twice to ask for its own.
func (l *live) connect(ctx context.Context, size string) (*decoder, error) {
	d, err := startDecoder(ctx, l.input, size+"out_color_matrix=bt709:")
	if err != nil {
		return nil, err
	}
	defer time.AfterFunc(6*stallTimeout, d.kill).Stop() // time to find a key frame
	if err := d.header(); err != nil {
		d.close(&l.totals)
		return nil, err
	}
	return d, nil
}

func (l *live) run(ctx context.Context, d *decoder) {
	defer close(l.newest)
	for d != nil {
		err := l.receive(d)
		if d.close(&l.totals); ctx.Err() == nil {
			l.Notify(fmt.Sprintf("%s: reconnecting for up to %v, after: %v", l.name, l.Wait, err))
		}
		d = nil
		for deadline := time.Now().Add(l.Wait); d == nil && time.Now().Before(deadline) && sleep(ctx, 5*pollInterval); {
			d, err = l.connect(ctx, fmt.Sprintf("w=%d:h=%d:", l.Format.Size.X, l.Format.Size.Y))
		}
		l.err = fmt.Errorf("the stream stopped and did not return within %v: %v", l.Wait, err) //nolint:errorlint // its EOF is not the end of a file
	}
}

// receive queues one connection's frames, on a clock that runs on across connections.
func (l *live) receive(d *decoder) error {
	watchdog := time.AfterFunc(3*stallTimeout, d.kill) // for a peer that is alive and sends no frames
	defer watchdog.Stop()
	rate := float64(l.TimeBase.Den) / float64(l.TimeBase.Num)
	tick := rate * float64(d.frames.TimeBase.Num) / float64(d.frames.TimeBase.Den)
	var offset int64
	for first := true; ; first = false {
		f := <-l.free
		if err := d.read(f); err != nil {
			l.free <- f
			return err
		}
		watchdog.Reset(3 * stallTimeout)
		if f.PTS = int64(float64(f.PTS) * tick); first {
			if offset = -f.PTS; l.began.IsZero() {
				l.began = time.Now()
			} else { // not from the last frame's arrival: a decoder gives up its last frames only when it times out
				offset += max(l.pts+1, int64(time.Since(l.began).Seconds()*rate))
			}
		}
		f.PTS += offset
		if l.pts = f.PTS; len(l.newest) == backlog {
			select {
			case oldest := <-l.newest:
				l.free <- oldest
				l.totals.Dropped++
			default:
			}
		}
		l.newest <- f
	}
}

func (l *live) format() *Format { return &l.Format }

func (l *live) read(f *Frame) error {
	next, ok := <-l.newest
	if !ok {
		return l.err
	}
	*f, *next = *next, *f
	l.free <- next
	return nil
}

func (l *live) close(s *Summary) {
	l.cancel()
	for f := range l.newest {
		l.free <- f
	}
	s.Merge(l.totals)
}
