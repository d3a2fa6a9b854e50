package schedule

import (
	"fmt"
	"math/bits"
	"time"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// PolicyParam is the model parameter that chooses how batches are dealt to instances.
const PolicyParam = "DISPATCH_POLICY"

func usesHEFT(c *pb.ModelConfig) (bool, error) {
	switch policy := config.Param(c, PolicyParam); policy {
	case "", "heft":
		return true, nil
	case "eager", "lws": // with one queue there is nothing to steal
		return false, nil
	default:
		return false, fmt.Errorf("parameter %s must be heft, eager or lws, got %q", PolicyParam, policy)
	}
}

const (
	// calibration is how many batches an instance runs before its times are believed.
	calibration = 3
	// An instance that has sat out probeBatches of the others' batches, and probeTimes
	// its own batch time, gets one in case it has become faster.
	probeBatches = 256
	probeTimes   = 20
)

// A pace is what is known of an instance's speed.
type pace struct {
	bySize  [33]estimate // by the bit length of the batch size
	samples int
	// The batch that it is running, or ran last.
	number uint64
	rows   int
	start  time.Time
}

// An estimate is a moving average of batch times, and of their distance from it.
type estimate struct {
	rows, mean, spread float64
	samples            int
}

func (p *pace) begin(number uint64, rows int, now time.Time) {
	p.number, p.rows, p.start = number, max(rows, 1), now
}

func (p *pace) end(now time.Time) {
	e, took := &p.bySize[bits.Len32(uint32(p.rows))], float64(now.Sub(p.start))
	p.samples++
	if e.samples++; e.samples <= 2 { // the first run at a size is often far slower than the rest
		e.rows, e.mean = float64(p.rows), took
		return
	}
	e.rows += (float64(p.rows) - e.rows) / 4
	e.spread += (max(took-e.mean, e.mean-took) - e.spread) / 4
	e.mean += (took - e.mean) / 4
}

// bounds returns how long a batch should take, at least and at most. From the
// nearest size that has run, time is taken to grow with size, but no faster.
func (p *pace) bounds(rows int) (least, most time.Duration) {
	at := bits.Len32(uint32(max(rows, 1)))
	for distance := range len(p.bySize) {
		for _, i := range [2]int{at - distance, at + distance} {
			if i >= 0 && i < len(p.bySize) && p.bySize[i].samples > 0 {
				e := &p.bySize[i]
				scale := float64(max(rows, 1)) / e.rows
				return time.Duration(max(e.mean-e.spread, 0) * min(scale, 1)), time.Duration((e.mean+e.spread)*max(scale, 1)) + 1
			}
		}
	}
	return 0, 1
}

// earliestFinish picks an idle instance for the batch with the given number and rows, of queued rows in all.
// It picks none if faster instances are sure to clear the whole queue before the best idle one
// would finish, and then says when to ask again. Wherever times are in doubt, it is eager.
func earliestFinish(slots []*slot, number uint64, rows, queued int, now time.Time) (best *slot, retry time.Duration) {
	var horizon, middle time.Duration
	for _, s := range slots {
		if !s.idle() {
			continue
		}
		least, most := s.bounds(rows)
		if s.samples < calibration || (number-s.number > probeBatches && now.Sub(s.start) > probeTimes*least) {
			return s, 0
		}
		if best == nil || least+most < middle {
			best, horizon, middle = s, least, least+most
		}
	}
	for _, s := range slots {
		if !s.up || s.idle() || s.samples < calibration {
			continue
		}
		_, current := s.bounds(s.rows)
		left := (current - now.Sub(s.start)).Abs() // one that is overdue may be as long again
		_, each := s.bounds(rows)
		queued -= max(rows, 1) * int(max(horizon-left, 0)/each)
	}
	if queued <= 0 && rows > 0 {
		return nil, horizon / 4
	}
	return best, 0
}
