package rpc

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/neso/neso/internal/socket"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/grpcwire"
)

// A call is one RPC.
type call struct {
	*Server
	grpc.ServerStream
	transport transport
}

// A transport is what grpc-go's ServerTransportStream can do beyond its interface.
// RecvMsg would buffer a whole message before anyone could count it or refuse it.
type transport interface {
	grpcwire.Source
	ReadMessageHeader([]byte) error
	RecvCompress() string
	// WriteStatus ends the call, from any goroutine.
	WriteStatus(*status.Status) error
}

func (s *Server) handler(handle func(*call) error) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		c := &call{s, stream, grpc.ServerTransportStreamFromContext(stream.Context()).(transport)}
		// At the deadline itself grpc-go resets the call, which Python and C++ clients can take for a cancellation.
		if deadline, ok := stream.Context().Deadline(); ok {
			left := time.Until(deadline)
			defer c.failAfter(left-min(left/20, 2*time.Millisecond), "Deadline Exceeded").Stop()
		}
		return protocol.ToGRPC(handle(c))
	}
}

func (c *call) failAfter(wait time.Duration, text string) *time.Timer {
	return time.AfterFunc(wait, func() { _ = c.transport.WriteStatus(status.New(codes.DeadlineExceeded, text)) }) // it may have ended
}

// send queues a message that holds the given tensors. A large one counts as in flight until it is
// written; if that takes too long, only closing the connection can make gRPC let go of it.
func (c *call) send(message any, tensors []protocol.Tensor) error {
	size := protocol.DataSize(tensors)
	if size <= smallMessage {
		return c.SendMsg(message)
	}
	link := c.link()
	sent := sync.OnceFunc(c.service.Guard.Unsent(size))
	deaf, unwatch := time.AfterFunc(c.options.Timeout, func() { _ = link.Close() }), context.AfterFunc(link.open, sent)
	return c.SendMsg(&grpcwire.Tracked{Value: message, Done: func() {
		deaf.Stop()
		unwatch()
		sent()
	}})
}

func (c *call) link() *link {
	client, _ := peer.FromContext(c.Context()) // every call has one
	return client.LocalAddr.(linkAddr).link
}

// A link is a client's connection. Its calls reach it through its local address.
type link struct {
	*socket.Conn
	open   context.Context //nolint:containedctx // it ends with the connection
	closed context.CancelFunc
}

type linkAddr struct {
	net.Addr
	link *link
}

func (l *link) LocalAddr() net.Addr { return linkAddr{l.Conn.LocalAddr(), l} }

func (l *link) Close() error {
	l.closed()
	return l.Conn.Close()
}

type linker struct{ net.Listener }

func (l linker) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	accepted := &link{Conn: conn.(*socket.Conn)}
	accepted.open, accepted.closed = context.WithCancel(context.Background())
	return accepted, nil
}
