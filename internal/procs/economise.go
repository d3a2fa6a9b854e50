// Package procs fits the number of Go's processors to the work. A spare one is woken
// at every hand-over between goroutines, and then spins on a core that others could use.
package procs

import (
	"context"
	"runtime"
	"syscall"
	"time"
)

// Economise confines the process to one of Go's processors, and doubles them whenever
// they are half busy, until it has them all or ctx ends.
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
