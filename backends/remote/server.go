package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/stats"

	"github.com/neso/neso/clients/kserve"
)

// A server is a connection to one IP address and port.
type server struct {
	address string
	client  *kserve.Client
	retire  context.CancelFunc // ends its health checks; it closes once its calls are over
	calls   atomic.Int64
	open    sync.RWMutex // each call holds it for reading
}

// dial connects to at, one of the places that a stands for.
func dial(a address, at string, options []kserve.Option) (*server, error) {
	client, err := kserve.Dial(a.scheme+"://"+at, append(slices.Clip(options), kserve.WithDialOptions(
		grpc.WithAuthority(a.String()), // the name that its certificate must have
		grpc.WithNoProxy(),
		grpc.WithStatsHandler(tracker{}),
		// This ends the calls on a host that has gone silent. Answers to health checks keep a sound one from being pinged.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second, Timeout: 10 * time.Second}),
	))...)
	return &server{address: at, client: client}, err
}

// close waits for the calls in flight, and admits no more.
func (s *server) close() {
	s.open.Lock()
	_ = s.client.Close()
}

var errNotReady = errors.New("not ready")

func (s *server) ready(ctx context.Context, name, version string) error {
	ready, err := s.client.ModelReady(ctx, name, version)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", s.address, err)
	case !ready && version != "":
		return fmt.Errorf("%s: version %s of '%s' is %w; without the folder %[2]s/ here, its highest version serves", s.address, version, name, errNotReady)
	case !ready:
		return fmt.Errorf("%s: model '%s' is %w", s.address, name, errNotReady)
	}
	return nil
}

// A delivery says how far the last attempt at a call got. kserve.ErrNotSent would
// miss a call that a draining server turned away unread, and that gRPC then tried again in vain.
type delivery struct{ sent, answered atomic.Bool }

type deliveryKey struct{}

func (d *delivery) track(ctx context.Context) context.Context {
	return context.WithValue(ctx, deliveryKey{}, d)
}

// A tracker is the stats.Handler that fills in deliveries.
type tracker struct{}

func (tracker) HandleRPC(ctx context.Context, event stats.RPCStats) {
	d, ok := ctx.Value(deliveryKey{}).(*delivery)
	if !ok {
		return
	}
	switch event.(type) {
	case *stats.Begin: // gRPC begins again only if the server did not take the attempt before
		d.sent.Store(false)
	case *stats.OutHeader:
		d.sent.Store(true)
	case *stats.InTrailer:
		d.answered.Store(true)
	}
}

func (tracker) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (tracker) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (tracker) HandleConn(context.Context, stats.ConnStats)                       {}
