package kserve

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/neso/neso/internal/socket"
	"github.com/neso/neso/protocol"
)

// trustIdle is how long a connection may lie idle before it is checked for a hang-up.
const trustIdle = time.Millisecond

// conns is a pool of connections, each used by one call at a time, on the caller's
// goroutine. S is the protocol's state of a connection. fasthttp's own pool can neither
// cancel a call, nor write a tensor without copying it, nor tell whether a request left.
type conns[S any] struct {
	address string
	tls     *tls.Config
	timeout time.Duration

	mu   sync.Mutex
	all  map[*conn[S]]struct{} // nil once closed
	idle []*conn[S]            // newest last
}

type conn[S any] struct {
	wire
	state     S
	idleSince time.Time
}

// A wire is a connection with its buffers.
type wire struct {
	net.Conn
	socket *socket.Conn // under any TLS
	reader *bufio.Reader
	out    outgoing
	abort  func() // makes the pending read or write fail
}

func newConns[S any](u *url.URL, config *tls.Config, timeout time.Duration) *conns[S] {
	port := "443"
	if config == nil {
		port = "80"
	} else if config.ServerName == "" {
		config = config.Clone()
		config.ServerName = u.Hostname()
	}
	return &conns[S]{address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)), tls: config, timeout: timeout, all: map[*conn[S]]struct{}{}}
}

// use lends a connection to call, whose reads and writes fail once ctx or the pool's time-out ends.
func (p *conns[S]) use(ctx context.Context, call func(*wire, *S) (reusable bool, err error)) error {
	if ctx.Err() != nil {
		return notSent{interrupted(ctx, nil)}
	}
	now := time.Now()
	var deadline time.Time
	if p.timeout > 0 {
		deadline = now.Add(p.timeout)
	}
	c, err := p.get(ctx, now, deadline)
	if err != nil {
		return notSent{broken(ctx, err)}
	}
	if p.timeout > 0 {
		_ = c.SetDeadline(deadline) // if it is closed, the call finds out
	}
	stop := context.AfterFunc(ctx, c.abort)
	reusable, err := call(&c.wire, &c.state)
	if !stop() || !reusable {
		p.drop(c)
		return err
	}
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	return err
}

func (p *conns[S]) get(ctx context.Context, now, deadline time.Time) (*conn[S], error) {
	for {
		p.mu.Lock()
		if len(p.idle) == 0 {
			p.mu.Unlock()
			return p.dial(ctx, deadline)
		}
		c := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		p.mu.Unlock()
		if now.Sub(c.idleSince) < trustIdle || !socket.HungUp(c.socket) {
			return c, nil
		}
		p.drop(c)
	}
}

func (p *conns[S]) dial(ctx context.Context, deadline time.Time) (*conn[S], error) {
	if limit := time.Now().Add(connectTimeout); deadline.IsZero() || limit.Before(deadline) {
		deadline = limit
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	plain := socket.Wrap(tcp)
	c := &conn[S]{wire: wire{Conn: plain, socket: plain, abort: func() { _ = tcp.SetDeadline(time.Unix(1, 0)) }}}
	if p.tls != nil {
		secure := tls.Client(plain, p.tls)
		c.Conn, err = secure, secure.HandshakeContext(ctx)
	}
	c.reader = bufio.NewReaderSize(c.Conn, 16<<10)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || p.all == nil {
		_ = tcp.Close()
		return nil, cmp.Or(err, net.ErrClosed)
	}
	p.all[c] = struct{}{}
	return c, nil
}

func (p *conns[S]) drop(c *conn[S]) {
	_ = c.socket.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all, c)
}

func (p *conns[S]) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.all {
		_ = c.socket.Close()
	}
	p.all, p.idle = nil, nil
	return nil
}

// broken returns the error for a call whose connection failed.
func broken(ctx context.Context, err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return interrupted(ctx, protocol.Cancelled.Errorf("%w", context.DeadlineExceeded))
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the server closed the connection without a response")
	}
	return interrupted(ctx, protocol.Unavailable.Errorf("%w", err))
}

// outgoing gathers bytes for one system call. It copies small pieces and borrows large ones.
type outgoing struct {
	copied []byte
	loose  int // where the copied bytes that are not yet among the pieces start
	pieces net.Buffers
}

// Write always copies.
func (o *outgoing) Write(b []byte) (int, error) {
	o.copied = append(o.copied, b...)
	return len(b), nil
}

// add takes bytes that stay unchanged until flush.
func (o *outgoing) add(b []byte) {
	if len(b) < 4<<10 {
		o.copied = append(o.copied, b...)
		return
	}
	o.pieces, o.loose = append(o.pieces, o.copied[o.loose:], b), len(o.copied)
}

func (w *wire) flush() (int64, error) {
	o := &w.out
	defer func() { *o = outgoing{copied: o.copied[:0], pieces: o.pieces[:0]} }()
	if len(o.pieces) == 0 {
		n, err := w.Write(o.copied)
		return int64(n), err
	}
	o.pieces = append(o.pieces, o.copied[o.loose:])
	pieces := o.pieces
	if w.Conn == w.socket {
		return pieces.WriteTo(w.socket.Conn) // which takes them in one call
	}
	return pieces.WriteTo(w.Conn)
}
