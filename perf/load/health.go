package load

import (
	"errors"
	"fmt"
	"time"
)

// ErrFailing ends a run in which most requests fail. The error also wraps the first of theirs.
var ErrFailing = errors.New("most requests are failing")

// A run's health is judged over stretches of at least this time and this many
// requests, so that one failed batch does not end it.
const (
	healthPeriod   = 500 * time.Millisecond
	healthRequests = 10
)

type health struct {
	since                 time.Time
	total, failed         int // in this stretch
	everTotal, everFailed int
	first                 error // of the latest stretch that had one
	verdict               error
}

func (h *health) record(now time.Time, err error) {
	h.total++
	h.everTotal++
	if err != nil {
		if h.failed == 0 {
			h.first = err
		}
		h.failed++
		h.everFailed++
	}
	if h.total >= healthRequests && now.Sub(h.since) >= healthPeriod {
		h.judge(h.failed, h.total)
		h.since, h.total, h.failed = now, 0, 0
	}
}

func (h *health) judge(failed, total int) {
	if h.verdict == nil && failed > total/2 {
		h.verdict = fmt.Errorf("%w (%d of the last %d): %w", ErrFailing, failed, total, h.first)
	}
}

// conclude also judges the run as a whole, which may have been shorter than a stretch.
func (h *health) conclude() error {
	h.judge(h.everFailed, h.everTotal)
	return h.verdict
}
