package socket

import (
	"sync"
	"syscall"
	"time"
)

const (
	mostGathered = 1 << 20
	// patience is how long bytes may lie unread because the ones that were expected have not come.
	patience = 2 * time.Millisecond
)

// A gathering is a socket's low-water mark: the bytes that must have arrived before its reader is woken.
type gathering struct {
	sync.Mutex
	mark    int
	timeout *time.Timer
}

// Expect says that the other end is about to send at least n bytes, so that the reader
// is not woken for each packet. It may be called during a Read, and a wrong n only delays it.
func (c *Conn) Expect(n int) {
	mark, g := min(n, mostGathered), &c.gathering
	g.Lock()
	defer g.Unlock()
	if mark != g.mark {
		g.mark = mark
		_ = c.raw.Control(func(fd uintptr) { // it fails once the connection is closed
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, mark)
		})
	}
	switch {
	case mark == 0:
	case g.timeout == nil:
		g.timeout = time.AfterFunc(patience, func() { c.Expect(0) })
	default:
		g.timeout.Reset(patience)
	}
}
