package procs

import (
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	period = 20 * time.Millisecond
	// fewest is the number of requests in a period below which there is too little to save.
	fewest = 16
	// cheap is the mean processor time of requests that lose less by queueing for one processor than by waking a second.
	cheap = 200 * time.Microsecond
	// rest is the number of periods for which one processor is not tried again, once it has fallen short.
	rest = 50
)

// A Governor confines a server to one processor for as long as it has a steady stream of
// cheap requests that one can carry. It has no goroutine at other times, and leaves a
// GOMAXPROCS that the user has set alone. A process needs just one; the zero value is ready.
type Governor struct {
	requests atomic.Int64
	running  atomic.Bool
}

// Count notes a request.
func (g *Governor) Count() {
	if g.requests.Add(1)%fewest == 0 && !g.running.Load() && os.Getenv("GOMAXPROCS") == "" && !g.running.Swap(true) {
		go g.run()
	}
}

func (g *Governor) run() {
	defer g.running.Store(false)
	var s state
	for requests := int64(fewest); requests >= fewest; {
		start, used, before := time.Now(), cpuTime(), g.requests.Load()
		time.Sleep(period)
		requests = g.requests.Load() - before
		was := s.narrow
		if s = s.next(requests, cpuTime()-used, time.Since(start)); s.narrow && !was {
			runtime.GOMAXPROCS(1)
		} else if was && !s.narrow {
			runtime.SetDefaultGOMAXPROCS()
		}
	}
}

type state struct {
	narrow bool
	wait   int // periods
}

// next returns the state after a period in which the requests took so much processor time.
func (s state) next(requests int64, used, elapsed time.Duration) state {
	busy := float64(used) / float64(elapsed)
	switch suits := requests >= fewest && used < time.Duration(requests)*cheap; {
	case s.narrow && (!suits || busy > 0.9):
		return state{wait: rest}
	case s.wait > 0:
		return state{wait: s.wait - 1}
	default: // with spare processors, the same work takes about a third more
		return state{narrow: s.narrow || (suits && busy < 1.2)}
	}
}
