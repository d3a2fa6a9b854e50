// Package interrupt turns a request to stop into the end of a context.
package interrupt

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// echoes is how long further signals count as the first: timeout(1) sends each one twice.
const echoes = time.Second

// Context ends at Ctrl-C, SIGTERM or, unless under nohup, a hang-up. A later signal ends the program at once.
func Context() context.Context {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, func() { time.AfterFunc(echoes, stop) })
	return ctx
}
