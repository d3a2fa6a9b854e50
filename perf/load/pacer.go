package load

import (
	"context"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Pacer returns, call by call, how long after the start each request is due. It serves one run.
type Pacer func() time.Duration

// Constant spaces requests evenly, at a rate above 0 a second.
func Constant(rate float64) Pacer {
	n := -1.0
	return func() time.Duration {
		n++
		return seconds(n / rate)
	}
}

// Poisson makes requests arrive independently, at a mean rate above 0 a second.
// The same seed gives the same schedule.
func Poisson(rate float64, seed uint64) Pacer {
	random, elapsed := rand.New(rand.NewPCG(seed, 0)), 0.0
	return func() time.Duration {
		elapsed += random.ExpFloat64() / rate
		return seconds(elapsed)
	}
}

// Intervals waits each gap in turn before a request, over and over. There must be at least one.
func Intervals(gaps []time.Duration) Pacer {
	n, elapsed := -1, time.Duration(0)
	return func() time.Duration {
		n++
		elapsed += gaps[n%len(gaps)]
		return elapsed
	}
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

// An alarm sleeps to within microseconds. An idle Go runtime waits for its timers in
// whole milliseconds, so a timerfd that nobody reads wakes its poller on time.
type alarm struct {
	timer *time.Timer
	fd    int
	file  *os.File // keeps fd in the poller
}

func newAlarm() *alarm {
	fd, _ := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC) // without it, only precision is lost
	return &alarm{time.NewTimer(0), fd, os.NewFile(uintptr(fd), "alarm")}
}

// wait reports whether the time came before ctx ended.
func (a *alarm) wait(ctx context.Context, until time.Time) bool {
	d := time.Until(until)
	if d <= 0 {
		return true
	}
	a.timer.Reset(d)
	_ = unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	select {
	case <-a.timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

func (a *alarm) close() {
	a.timer.Stop()
	_ = a.file.Close()
}
