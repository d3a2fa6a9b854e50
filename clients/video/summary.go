package video

import (
	"fmt"
	"strings"
	"time"
)

// A Summary describes a finished job.
type Summary struct {
	Frames, Boxes int
	Elapsed       time.Duration
	Stages        Stages // totals
	Interrupted   bool
}

// Stages holds the time of each stage: processor time for Decode and Encode, which are ffmpeg's, and elapsed time for the others.
type Stages struct {
	Decode, Prepare, Infer, Draw, Encode time.Duration
}

func (s *Summary) add(t *task) {
	s.Frames++
	s.Boxes += len(t.Boxes)
	s.Stages.Prepare += t.stages.Prepare
	s.Stages.Infer += t.stages.Infer
	s.Stages.Draw += t.stages.Draw
}

// Rate returns frames a second.
func (s *Summary) Rate() float64 { return float64(s.Frames) / s.Elapsed.Seconds() }

func (s *Summary) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d frames in %.2f s: %.1f frames a second, %d boxes\n", s.Frames, s.Elapsed.Seconds(), s.Rate(), s.Boxes)
	row := func(name string, total time.Duration, note string) {
		fmt.Fprintf(&b, "  %-8s%8.2f ms a frame%s\n", name, total.Seconds()*1000/float64(max(s.Frames, 1)), note)
	}
	row("decode", s.Stages.Decode, " (processor time)")
	row("prepare", s.Stages.Prepare, "")
	row("infer", s.Stages.Infer, " (round trip, with the wait in the server's queue)")
	row("draw", s.Stages.Draw, "")
	row("encode", s.Stages.Encode, " (processor time)")
	return b.String()
}
