// Package launch runs an inference server, ours or Triton, as a child process on free loopback ports.
package launch

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// A Server is a running child process.
type Server struct {
	HTTP, GRPC, Metrics string // host:port
	Process             *os.Process

	log    string
	exited chan struct{}
	err    error
}

// Start runs command with port flags added, and waits until the server is live.
func Start(ctx context.Context, command ...string) (*Server, error) {
	ports, err := FreePorts(3)
	if err != nil {
		return nil, err
	}
	return StartOn(ctx, ports, command...)
}

// StartOn is Start on the given ports: HTTP, gRPC and metrics.
func StartOn(ctx context.Context, ports []int, command ...string) (*Server, error) {
	s := &Server{exited: make(chan struct{})}
	cmd := exec.Command(command[0], command[1:]...)
	for i, address := range []*string{&s.HTTP, &s.GRPC, &s.Metrics} {
		port := strconv.Itoa(ports[i])
		*address = net.JoinHostPort("127.0.0.1", port)
		cmd.Args = append(cmd.Args, "--"+[]string{"http", "grpc", "metrics"}[i]+"-port", port)
	}
	log, err := os.CreateTemp("", "server-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	s.log, cmd.Stdout, cmd.Stderr = log.Name(), log, log
	if err := cmd.Start(); err != nil {
		_ = os.Remove(s.log)
		return nil, err
	}
	s.Process = cmd.Process
	go func() {
		s.err = cmd.Wait()
		close(s.exited)
	}()
	for !s.live(ctx) {
		select {
		case <-time.After(5 * time.Millisecond):
			continue
		case <-s.exited:
			err = fmt.Errorf("%s ended before it was live (%v):\n%s", command[0], cmd.ProcessState, s.Log())
		case <-ctx.Done():
			err = ctx.Err()
		}
		_ = s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) live(ctx context.Context) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.HTTP+"/v2/health/live", nil)
	if err != nil {
		return false
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// Log returns what the server has printed. It is gone after Stop.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.log)
	return string(text)
}

// Stop asks the server to drain, kills it if that takes too long, and returns how it ended.
func (s *Server) Stop() error {
	_ = s.Process.Signal(syscall.SIGTERM) // it may have ended already
	kill := time.AfterFunc(40*time.Second, func() { _ = s.Process.Kill() })
	defer kill.Stop()
	defer os.Remove(s.log)
	if <-s.exited; s.err != nil {
		return fmt.Errorf("%w:\n%s", s.err, s.Log())
	}
	return nil
}

// FreePorts returns distinct loopback ports that nothing listens on.
func FreePorts(n int) (ports []int, err error) {
	for range n {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
