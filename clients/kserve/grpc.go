package kserve

import (
	"context"
	"errors"
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/grpcwire"
	"github.com/neso/neso/protocol/pb"
)

type grpcTransport struct {
	*grpc.ClientConn
	settings
	direct *dedicated
}

func newGRPC(u *url.URL, s settings) (*grpcTransport, error) {
	security := insecure.NewCredentials()
	if s.tls != nil {
		security = credentials.NewTLS(s.tls)
	}
	defaults := []grpc.CallOption{grpc.ForceCodecV2(codec{grpcwire.Codec{Pool: s.pool}, s.constantInputs}), grpc.MaxCallRecvMsgSize(maxResponse)}
	if s.compression != "" {
		defaults = append(defaults, grpc.UseCompressor(s.compression))
	}
	conn, err := grpc.NewClient(u.Host, append([]grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithDisableServiceConfig(),
		// gRPC's default would leave a restarted server unused for up to two minutes.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithStaticStreamWindowSize(grpcwire.Window),
		grpc.WithStaticConnWindowSize(grpcwire.Window),
		grpc.WithReadBufferSize(grpcwire.SocketBuffer),
		grpc.WithWriteBufferSize(grpcwire.SocketBuffer),
		grpc.WithDefaultCallOptions(defaults...),
	}, s.dial...)...)
	return &grpcTransport{conn, s, newDedicated(u, s)}, err
}

func (t *grpcTransport) Close() error { return errors.Join(t.direct.Close(), t.ClientConn.Close()) }

func (t *grpcTransport) infer(ctx context.Context, req *protocol.Request) (*protocol.Response, Timing, error) {
	if t.direct.busy.Add(1) <= int64(t.dedicated) && t.compression == "" {
		defer t.direct.busy.Add(-1)
		return t.direct.infer(ctx, req)
	}
	t.direct.busy.Add(-1)
	call := &struct {
		in, out timed
		resp    protocol.Response
	}{in: timed{value: req}}
	call.out.value = &call.resp
	if err := t.invoke(ctx, pb.GRPCInferenceService_ModelInfer_FullMethodName, &call.in, &call.out); err != nil {
		call.resp.Release()
		return nil, Timing{}, err
	}
	return &call.resp, Timing{call.in.took, call.out.took}, nil
}

func (t *grpcTransport) call(ctx context.Context, m method, in, out proto.Message) error {
	return t.invoke(ctx, m.grpc, in, out)
}

func (t *grpcTransport) invoke(ctx context.Context, name string, in, out any) error {
	ctx, err := t.outgoing(ctx)
	if err != nil {
		return err
	}
	if t.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.timeout)
		defer cancel()
	}
	var server peer.Peer // stays empty unless the call got as far as a connection
	if err = t.Invoke(ctx, name, in, out, grpc.Peer(&server)); err == nil {
		return nil
	}
	if err = interrupted(ctx, protocol.FromGRPC(err)); server.Addr == nil {
		return notSent{err}
	}
	return err
}

func (t *grpcTransport) outgoing(ctx context.Context) (context.Context, error) {
	headers, err := t.headersFor(ctx)
	if len(headers) > 0 {
		ctx = metadata.AppendToOutgoingContext(ctx, headers...)
	}
	return ctx, err
}

// A timed value records how long the codec took over it.
type timed struct {
	value any
	took  time.Duration
}

type codec struct {
	grpcwire.Codec
	constantInputs bool
}

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	t, ok := v.(*timed)
	if !ok {
		return c.Codec.Marshal(v)
	}
	start := time.Now()
	pieces, err := c.Codec.Marshal(t.value)
	// gRPC may go on reading a message after its call has failed, so it must not hold the caller's own bytes.
	for i, piece := range pieces {
		if borrowed, ok := piece.(mem.SliceBuffer); ok && len(pieces) > 1 && !c.constantInputs {
			pieces[i] = mem.Copy(borrowed, mem.DefaultBufferPool())
		}
	}
	t.took = time.Since(start)
	return pieces, err
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	t, ok := v.(*timed)
	if !ok {
		return c.Codec.Unmarshal(data, v)
	}
	start := time.Now()
	err := c.Codec.Unmarshal(data, t.value)
	t.took = time.Since(start)
	return err
}
