package load

import (
	"context"
	"runtime"
	"syscall"
	"time"
)

// Economise confines the process to one of Go's processors, and doubles them whenever
// they are half busy, until it has them all or ctx ends. Spare processors spin
// after every wake-up, on cores that the server under test could have used.
func Economise(ctx context.Context) {
	const period = 100 * time.Millisecond
	allowed, most, used := 1, runtime.GOMAXPROCS(1), cpuTime()
	for tick := time.Tick(period); allowed < most; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		before := used
		if used = cpuTime(); used-before > time.Duration(allowed)*period/2 {
			allowed = min(2*allowed, most)
			runtime.GOMAXPROCS(allowed)
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
