package load

import (
	"slices"
	"time"
)

// LateAfter is how long after it was due a request may be sent without counting as late.
const LateAfter = time.Millisecond

// maxKinds bounds a window's failures; further kinds are counted as "other".
const maxKinds = 16

// A Window describes the requests that ended in a span of time.
type Window struct {
	Start, End time.Time
	// Latency times successful requests from when they were sent. FromDue times them
	// from when they were due, which is what callers at that rate would have felt.
	Latency, FromDue Histogram
	// Late counts the successful requests that were sent late.
	Late     int
	Failures []Failure
}

// A Failure counts the errors of one kind.
type Failure struct {
	Kind  string
	Count int
	First error
}

// Duration returns the window's length.
func (w *Window) Duration() time.Duration { return w.End.Sub(w.Start) }

// Rate returns successful requests a second.
func (w *Window) Rate() float64 {
	if w.Latency.Count() == 0 {
		return 0
	}
	return float64(w.Latency.Count()) / w.Duration().Seconds()
}

// Failed returns the number of requests that failed.
func (w *Window) Failed() (n int) {
	for _, f := range w.Failures {
		n += f.Count
	}
	return n
}

// Merge pools windows that follow one another; there must be at least one.
func Merge(windows ...*Window) *Window {
	all := &Window{Start: windows[0].Start, End: windows[len(windows)-1].End}
	for _, w := range windows {
		all.Latency.Merge(&w.Latency)
		all.FromDue.Merge(&w.FromDue)
		all.Late += w.Late
		for _, f := range w.Failures {
			all.fail(f)
		}
	}
	return all
}

func (w *Window) succeed(latency, delay time.Duration) {
	w.Latency.Record(latency)
	w.FromDue.Record(delay + latency)
	if delay > LateAfter {
		w.Late++
	}
}

func (w *Window) fail(f Failure) {
	switch i := slices.IndexFunc(w.Failures, func(known Failure) bool { return known.Kind == f.Kind }); {
	case i >= 0:
		w.Failures[i].Count += f.Count
	case len(w.Failures) < maxKinds || f.Kind == "other":
		w.Failures = append(w.Failures, f)
	default:
		w.fail(Failure{"other", f.Count, f.First})
	}
}
