package llm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// A server is a child process, with the processes that it starts.
type server struct {
	// running ends when the process does, with that as its cause.
	running context.Context
	cancel  context.CancelFunc
	exited  chan struct{}
}

// startServer runs a command, and appends what it prints to the file at logPath.
func startServer(ctx context.Context, command, environment []string, logPath string, secrets *redactor) (*server, error) {
	file, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o666)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	running, ended := context.WithCancelCause(ctx)
	s, log := &server{running, cancel, make(chan struct{})}, &redactingWriter{redactor: secrets, to: file}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = environment, log, log, 30*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	go func() {
		runtime.LockOSThread() // Pdeathsig follows the thread that started the child
		defer close(s.exited)
		defer file.Close()
		err := cmd.Run()
		if cmd.Process == nil {
			ended(fmt.Errorf("start the server: %w", err))
			return
		}
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // workers that it left behind
		_ = log.flush()
		ended(fmt.Errorf("the server ended (%v); its output is in %s", cmd.ProcessState, logPath))
	}()
	return s, nil
}

// await returns the server's runtime once it can take requests.
func (s *server) await(c *client, limit time.Duration) (string, error) {
	for deadline := time.Now().Add(limit); ; {
		name, err := c.api.describe(s.running, c)
		refusal, refused := errors.AsType[*statusError](err)
		switch {
		case err == nil || refused && (refusal.code == http.StatusUnauthorized || refusal.code == http.StatusForbidden):
			return name, err
		case time.Now().After(deadline):
			return "", fmt.Errorf("the server was not ready after %v (--start-timeout): %w", limit, err)
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-s.running.Done():
			return "", context.Cause(s.running)
		}
	}
}

func (s *server) stop() {
	s.cancel()
	<-s.exited
}
