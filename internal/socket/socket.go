// Package socket makes small reads and writes without telling Go's scheduler.
//
// An ordinary system call wakes the runtime's monitor thread in case it blocks,
// which costs a small request about a tenth of its time. These sockets never block.
package socket

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/mem"
)

// bulk is the size from which a transfer, and the work that follows it, is long enough for the scheduler to need to know.
const bulk = 8 << 10

// A Conn is a TCP or Unix connection.
type Conn struct {
	net.Conn
	raw       syscall.RawConn
	in, out   transfer
	gathering gathering

	pool mem.BufferPool // if set, supplies the buffer of the current read
	size int
	lent *[]byte
}

// A transfer is one direction's current call. It lives in the Conn so that no call allocates.
type transfer struct {
	sync.Mutex
	try   func(fd uintptr) (done bool)
	data  []byte
	moved int
	errno syscall.Errno
}

func (t *transfer) call(number, fd uintptr, large bool) {
	var n uintptr
	if data := unsafe.Pointer(unsafe.SliceData(t.data)); large {
		n, _, t.errno = syscall.Syscall6(number, fd, uintptr(data), uintptr(len(t.data)), syscall.MSG_NOSIGNAL, 0, 0)
	} else {
		n, _, t.errno = syscall.RawSyscall6(number, fd, uintptr(data), uintptr(len(t.data)), syscall.MSG_NOSIGNAL, 0, 0)
	}
	t.moved = max(int(n), 0)
}

// Wrap takes over a *net.TCPConn or a *net.UnixConn.
func Wrap(conn net.Conn) *Conn {
	c := &Conn{Conn: conn}
	c.raw, _ = conn.(syscall.Conn).SyscallConn() // it fails only for a nil connection
	c.in.try, c.out.try = c.tryRead, c.tryWrite
	return c
}

func (c *Conn) tryRead(fd uintptr) bool {
	if c.pool != nil {
		c.lent = c.pool.Get(c.size)
		c.in.data = *c.lent
	}
	if c.in.call(syscall.SYS_RECVFROM, fd, c.in.moved >= bulk); c.in.moved == 0 && c.pool != nil {
		c.pool.Put(c.lent)
		c.lent, c.in.data = nil, nil
	}
	return c.in.errno != syscall.EAGAIN
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in.Lock()
	defer c.in.Unlock()
	c.in.data = p
	return c.read()
}

// ReadOnReady is a Read that takes its buffer only once there is data. gRPC looks for it, so that an idle connection holds none.
func (c *Conn) ReadOnReady(size int, pool mem.BufferPool) (*[]byte, int, error) {
	c.in.Lock()
	defer c.in.Unlock()
	c.size, c.pool = size, pool
	n, err := c.read()
	buf := c.lent
	c.pool, c.lent = nil, nil
	return buf, n, err
}

func (c *Conn) read() (int, error) {
	err := c.raw.Read(c.in.try)
	switch c.in.data = nil; {
	case err != nil:
		return 0, err
	case c.in.errno != 0:
		return 0, os.NewSyscallError("read", c.in.errno)
	case c.in.moved == 0:
		return 0, io.EOF
	}
	return c.in.moved, nil
}

func (c *Conn) tryWrite(fd uintptr) bool {
	for c.out.errno = 0; len(c.out.data) > 0 && c.out.errno == 0; c.out.data = c.out.data[c.out.moved:] {
		c.out.call(syscall.SYS_SENDTO, fd, len(c.out.data) >= bulk)
	}
	return c.out.errno != syscall.EAGAIN
}

// Write sends p whole, never mixed with another goroutine's bytes.
func (c *Conn) Write(p []byte) (int, error) {
	c.out.Lock()
	defer c.out.Unlock()
	c.out.data = p
	err := c.raw.Write(c.out.try)
	if err == nil && c.out.errno != 0 {
		err = os.NewSyscallError("write", c.out.errno)
	}
	n := len(p) - len(c.out.data)
	c.out.data = nil
	return n, err
}

// HungUp reports whether the other end has closed a *Conn, which may lie under TLS.
func HungUp(conn net.Conn) bool {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	gone := true
	_ = conn.(*Conn).raw.Control(func(fd uintptr) { // it fails once our own end is closed
		events, now := unix.PollFd{Fd: int32(fd), Events: unix.POLLRDHUP}, unix.Timespec{}
		ready, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&events)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
		gone = errno == 0 && ready > 0
	})
	return gone
}

// A Listener wraps each connection that it accepts.
type Listener struct{ net.Listener }

// Accept returns a *Conn.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return Wrap(conn), nil
}
