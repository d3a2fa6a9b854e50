package kserve

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
)

// trustIdle is how long a connection may lie idle before it is checked for a hang-up.
const trustIdle = time.Millisecond

// conns is a pool of HTTP connections. fasthttp's own pool can neither cancel a
// call, nor write a tensor without copying it, nor tell whether a request left.
type conns struct {
	address string
	tls     *tls.Config

	mu   sync.Mutex
	all  map[*conn]struct{} // nil once closed
	idle []*conn            // newest last
}

// A conn is one connection and the scratch space of the call that holds it.
type conn struct {
	net.Conn
	socket    syscall.RawConn
	reader    *bufio.Reader
	abort     func() // makes the pending read or write fail
	idleSince time.Time

	head, json []byte
	pieces     net.Buffers
	header     fasthttp.ResponseHeader
	body       io.LimitedReader
}

func (p *conns) get(ctx context.Context, deadline time.Time) (*conn, error) {
	for {
		p.mu.Lock()
		if len(p.idle) == 0 {
			p.mu.Unlock()
			return p.dial(ctx, deadline)
		}
		c := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		p.mu.Unlock()
		if time.Since(c.idleSince) < trustIdle || c.quiet() {
			return c, nil
		}
		p.drop(c)
	}
}

// quiet reports whether the server has neither hung up nor sent anything.
func (c *conn) quiet() (quiet bool) {
	_ = c.socket.Control(func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return quiet
}

func (p *conns) dial(ctx context.Context, deadline time.Time) (*conn, error) {
	dialer := &net.Dialer{Timeout: connectTimeout, Deadline: deadline}
	dial := dialer.DialContext
	if p.tls != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: p.tls}).DialContext
	}
	link, err := dial(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: link, reader: bufio.NewReaderSize(link, 16<<10)}
	c.abort = func() { _ = c.SetDeadline(time.Unix(1, 0)) }
	if secure, ok := link.(*tls.Conn); ok {
		link = secure.NetConn()
	}
	c.socket, err = link.(*net.TCPConn).SyscallConn()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || p.all == nil {
		_ = link.Close()
		return nil, net.ErrClosed
	}
	p.all[c] = struct{}{}
	return c, nil
}

func (p *conns) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

func (p *conns) drop(c *conn) {
	_ = c.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all, c)
}

func (p *conns) Close() error {
	p.mu.Lock()
	all := p.all
	p.all, p.idle = nil, nil
	p.mu.Unlock()
	for c := range all {
		_ = c.Close()
	}
	return nil
}
