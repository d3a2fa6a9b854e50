package video

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Summary describes a finished job.
type Summary struct {
	Frames, Boxes int
	Dropped       int            // by a live source, to stay current
	Labels        map[string]int // boxes
	Elapsed       time.Duration
	Stages        Stages // totals
}

// Stages holds the time of each stage: processor time for Decode and Encode of a video, which are ffmpeg's, and elapsed time for the others.
type Stages struct {
	Decode, Prepare, Infer, Draw, Encode time.Duration
}

func (s *Summary) add(record Record, stages Stages) {
	one := Summary{Frames: 1, Boxes: len(record.Boxes), Labels: map[string]int{}, Stages: stages}
	for _, box := range record.Boxes {
		one.Labels[box.Label]++
	}
	s.Merge(one)
}

// Merge adds another summary's counts, but not its elapsed time.
func (s *Summary) Merge(other Summary) {
	if s.Labels == nil {
		s.Labels = map[string]int{}
	}
	for label, count := range other.Labels {
		s.Labels[label] += count
	}
	s.Frames += other.Frames
	s.Boxes += other.Boxes
	s.Dropped += other.Dropped
	a, b := s.Stages, other.Stages
	s.Stages = Stages{a.Decode + b.Decode, a.Prepare + b.Prepare, a.Infer + b.Infer, a.Draw + b.Draw, a.Encode + b.Encode}
}

// Rate returns frames a second.
func (s *Summary) Rate() float64 { return float64(s.Frames) / s.Elapsed.Seconds() }

func (s *Summary) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d frames in %.2f s: %.1f frames a second, %d boxes\n", s.Frames, s.Elapsed.Seconds(), s.Rate(), s.Boxes)
	if s.Dropped > 0 {
		fmt.Fprintf(&b, "%d frames dropped to stay current\n", s.Dropped)
	}
	for _, label := range slices.SortedFunc(maps.Keys(s.Labels), func(x, y string) int { return cmp.Or(s.Labels[y]-s.Labels[x], cmp.Compare(x, y)) }) {
		fmt.Fprintf(&b, "%8d %q\n", s.Labels[label], label)
	}
	row := func(name string, total time.Duration, note string) {
		fmt.Fprintf(&b, "  %-8s%8.2f ms a frame%s\n", name, total.Seconds()*1000/float64(max(s.Frames, 1)), note)
	}
	row("decode", s.Stages.Decode, "")
	row("prepare", s.Stages.Prepare, "")
	row("infer", s.Stages.Infer, " (round trip, with the wait in the server's queue)")
	row("draw", s.Stages.Draw, "")
	row("encode", s.Stages.Encode, "")
	return b.String()
}

type stopwatch time.Time

func (s *stopwatch) lap() time.Duration {
	last := time.Time(*s)
	*s = stopwatch(time.Now())
	return time.Time(*s).Sub(last)
}
