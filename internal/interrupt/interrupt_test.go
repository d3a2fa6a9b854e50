package interrupt

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The test runs itself under nohup, and signals that copy.
func TestOnlyALaterSignalEndsTheProgram(t *testing.T) {
	if os.Getenv("SIGNAL_YOURSELF") != "" {
		ctx := Context()
		_ = syscall.Kill(os.Getpid(), syscall.SIGHUP)
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
		<-ctx.Done()
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
		time.Sleep(echoes / 10)
		_, _ = os.Stdout.WriteString("survived: " + context.Cause(ctx).Error())
		for range time.Tick(echoes / 10) {
			_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
		}
	}
	cmd := exec.Command("nohup", os.Args[0], "-test.run", t.Name(), "-test.timeout=1m")
	cmd.Env = append(os.Environ(), "SIGNAL_YOURSELF=1")
	out, err := cmd.Output()
	if !strings.HasPrefix(string(out), "survived: terminated") || cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("got %q and %v", out, err)
	}
}
