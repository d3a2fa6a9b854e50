package worker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/neso/neso/internal/socket"
)

// A Command says how to start a guest.
type Command struct {
	Path string
	Args []string
	Env  []string // added to the server's own
	File *os.File // if set, inherited as descriptor 6
	CPUs []int    // that it is pinned to from its first instruction; empty for the server's own
}

// A process is one life of a guest.
type process struct {
	socket *net.UnixConn
	aside  *socket.Conn
	cmd    *exec.Cmd
	stderr tail
	exited chan struct{} // closed once it is reaped
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("create a worker's socket: %w", err)
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "host"), os.NewFile(uintptr(fds[1]), "guest")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

func startProcess(command Command, slabs *os.File) (*process, error) {
	main, theirSocket, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirSocket.Close()
	aside, theirAside, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, main.Close())
	}
	defer theirAside.Close()
	p := &process{socket: main, aside: socket.Wrap(aside), cmd: exec.Command(command.Path, command.Args...), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), command.Env...)
	p.cmd.ExtraFiles = []*os.File{theirSocket, slabs, theirAside, command.File}
	p.cmd.Stdout, p.cmd.Stderr = os.Stdout, io.MultiWriter(&p.stderr, os.Stderr)
	p.cmd.WaitDelay = 200 * time.Millisecond // a grandchild may hold stderr open
	// Its own group keeps Ctrl-C from reaching it while the server drains.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := onSpawner(func() error { return startPinned(p.cmd, command.CPUs) }); err != nil {
		return nil, errors.Join(err, main.Close(), aside.Close())
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState tells the story
		close(p.exited)
		// A grandchild may hold the socket open too.
		_ = p.socket.SetDeadline(time.Now().Add(100 * time.Millisecond))
	}()
	return p, nil
}

// stop gives the guest up to grace to exit, kills its group, and says how it ended.
func (p *process) stop(grace time.Duration) string {
	_, _ = p.socket.Close(), p.aside.Close()
	select {
	case <-p.exited:
	case <-time.After(grace):
	}
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	<-p.exited
	if text := bytes.TrimSpace(p.stderr.text); len(text) > 0 {
		return fmt.Sprintf("%v; its last output was:\n%s", p.cmd.ProcessState, text)
	}
	return p.cmd.ProcessState.String()
}

// A tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const keep = 2 << 10
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keep):]
	return len(p), nil
}

// spawner is one thread that lives as long as the server, because Pdeathsig
// fires when the thread that started the child exits.
var spawner = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		for job := range jobs {
			job()
		}
	}()
	return jobs
})

func onSpawner(start func() error) error {
	result := make(chan error)
	spawner() <- func() { result <- start() }
	return <-result
}

// startPinned narrows the calling thread's mask while it starts the child, which inherits it.
func startPinned(cmd *exec.Cmd, cpus []int) error {
	if len(cpus) == 0 {
		return cmd.Start()
	}
	var ours, theirs unix.CPUSet
	for _, cpu := range cpus {
		theirs.Set(cpu)
	}
	if err := errors.Join(unix.SchedGetaffinity(0, &ours), unix.SchedSetaffinity(0, &theirs)); err != nil {
		return fmt.Errorf("pin to cores %v: %w", cpus, err)
	}
	defer unix.SchedSetaffinity(0, &ours) //nolint:errcheck // it held a moment ago
	return cmd.Start()
}
