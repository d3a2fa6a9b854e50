package socket

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/net/nettest"
	"google.golang.org/grpc/mem"
)

func pair() (a, b net.Conn, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer listener.Close()
	if a, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, nil, err
	}
	b, err = Listener{listener}.Accept()
	return Wrap(a), b, func() { a.Close(); b.Close() }, err
}

func TestItKeepsTheContractOfAConn(t *testing.T) { nettest.TestConn(t, pair) }

type countingPool struct {
	mem.NopBufferPool
	out int
}

func (p *countingPool) Get(n int) *[]byte { p.out++; return p.NopBufferPool.Get(n) }
func (p *countingPool) Put(*[]byte)       { p.out-- }

func TestOnlyAReadThatGetsDataKeepsItsBuffer(t *testing.T) {
	a, b, stop, err := pair()
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	go func() {
		_, _ = a.Write([]byte("x"))
		a.Close()
	}()
	var pool countingPool
	if buf, n, err := b.(*Conn).ReadOnReady(8, &pool); err != nil || string((*buf)[:n]) != "x" {
		t.Fatalf("got %d bytes and %v", n, err)
	}
	if buf, _, err := b.(*Conn).ReadOnReady(8, &pool); buf != nil || !errors.Is(err, io.EOF) || pool.out != 1 {
		t.Errorf("at the end: got %v, with %d buffers out", err, pool.out)
	}
}

func TestBytesArriveThoughMoreWereExpected(t *testing.T) {
	a, b, stop, err := pair()
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	_ = b.SetReadDeadline(time.Now().Add(time.Minute))
	for range 3 {
		b.(*Conn).Expect(1 << 30)
		go a.Write([]byte("x")) //nolint:errcheck // the read would fail
		if n, err := b.Read(make([]byte, 8)); n != 1 {
			t.Fatalf("got %d bytes and %v", n, err)
		}
	}
}
