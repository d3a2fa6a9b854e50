package kserve

import (
	"context"
	"io"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// smallIO is the most bytes that a socket moves without telling Go's scheduler.
const smallIO = 16 << 10

// A socket is a TCP connection for one goroutine. Its small reads and writes, which
// cannot block, are raw system calls: an ordinary one wakes the runtime's monitor
// thread, which in a process that mostly waits costs as much as the request does.
type socket struct {
	*net.TCPConn
	raw syscall.RawConn

	attempt func(fd uintptr) (done bool)
	call    uintptr
	data    []byte
	moved   int
	errno   syscall.Errno
}

func dialSocket(ctx context.Context, address string) (*socket, error) {
	link, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s := &socket{TCPConn: link.(*net.TCPConn)}
	s.attempt = func(fd uintptr) bool {
		n, _, errno := unix.RawSyscall(s.call, fd, uintptr(unsafe.Pointer(&s.data[0])), uintptr(len(s.data)))
		s.moved, s.errno = int(n), errno
		return errno != unix.EAGAIN
	}
	s.raw, err = s.SyscallConn()
	return s, err
}

func (s *socket) transfer(call uintptr, when func(func(uintptr) bool) error, data []byte) (int, error) {
	s.call, s.data = call, data
	err := when(s.attempt)
	if s.data = nil; err != nil {
		return 0, err
	}
	if s.errno != 0 {
		return 0, &net.OpError{Op: "transfer", Net: "tcp", Addr: s.RemoteAddr(), Err: s.errno}
	}
	return s.moved, nil
}

func (s *socket) Read(b []byte) (int, error) {
	if len(b) == 0 || len(b) > smallIO {
		return s.TCPConn.Read(b)
	}
	n, err := s.transfer(unix.SYS_READ, s.raw.Read, b)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (s *socket) Write(b []byte) (n int, err error) {
	if len(b) > smallIO {
		return s.TCPConn.Write(b)
	}
	for moved := 0; n < len(b) && err == nil; n += moved {
		moved, err = s.transfer(unix.SYS_WRITE, s.raw.Write, b[n:])
	}
	return n, err
}

// hungUp reports whether the server has closed its end.
func (s *socket) hungUp() bool {
	gone := true
	_ = s.raw.Control(func(fd uintptr) {
		events, now := unix.PollFd{Fd: int32(fd), Events: unix.POLLRDHUP}, unix.Timespec{}
		ready, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&events)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
		gone = ready != 0
	})
	return gone
}
