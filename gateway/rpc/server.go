package rpc

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/coding"
	"github.com/neso/neso/protocol/grpcwire"
	"github.com/neso/neso/protocol/pb"
)

// maxMetadata bounds a call's metadata, in bytes.
const maxMetadata = 64 << 10

// Options configure the gRPC server.
type Options struct {
	Address string
	TLS     *tls.Config // nil for none
	guard.HeaderRules
	// MaxMessage bounds a request in bytes, both as sent and once decompressed.
	MaxMessage int
	// Compress compresses inference responses for every client that can read them,
	// and not only for those that compress their requests.
	Compress  bool
	Keepalive keepalive.ServerParameters
	Pings     keepalive.EnforcementPolicy
	// Timeout is how long a client may take over a handshake, to send a large message, or to read a response.
	Timeout time.Duration
}

// A Server serves a Service over gRPC.
type Server struct {
	*grpc.Server
	service  *Service
	options  Options
	stopping chan struct{}
}

// NewServer returns a server that is ready to Serve.
func NewServer(service *Service, o Options) *Server {
	s := &Server{service: service, options: o, stopping: make(chan struct{})}
	o.Pings.MinTime = max(o.Pings.MinTime, 1) // gRPC takes 0 for five minutes
	settings := []grpc.ServerOption{
		grpc.ForceServerCodecV2(grpcwire.Codec{Pool: service.Pool}),
		grpc.MaxRecvMsgSize(smallMessage), // for health and reflection; call.receive reads the rest
		experimental.BufferPool(grpcwire.Frames),
		grpc.MaxHeaderListSize(maxMetadata),
		grpc.ConnectionTimeout(o.Timeout),
		grpc.KeepaliveParams(o.Keepalive),
		grpc.KeepaliveEnforcementPolicy(o.Pings),
		grpc.StaticStreamWindowSize(grpcwire.Window),
		grpc.StaticConnWindowSize(grpcwire.Window),
		grpc.ReadBufferSize(grpcwire.SocketBuffer),
		grpc.WriteBufferSize(grpcwire.SocketBuffer),
		grpc.NumStreamWorkers(uint32(32 * runtime.GOMAXPROCS(0))), // reusing goroutines saves growing their stacks
	}
	if o.TLS != nil {
		settings = append(settings, grpc.Creds(credentials.NewTLS(o.TLS)))
	}
	if len(service.Guard.Keys) > 0 || len(o.Restricted) > 0 {
		settings = append(settings, grpc.InTapHandle(s.authorize))
	}
	s.Server = grpc.NewServer(settings...)
	s.RegisterService(s.describe(), service)
	grpc_health_v1.RegisterHealthServer(s, health{service: service})
	reflection.Register(s)
	return s
}

// describe makes each method a stream handler, which reads its own request. Inference skips the generated messages.
func (s *Server) describe() *grpc.ServiceDesc {
	desc := pb.GRPCInferenceService_ServiceDesc
	desc.Streams = []grpc.StreamDesc{{StreamName: "ModelStreamInfer", Handler: s.handler(modelStreamInfer), ClientStreams: true, ServerStreams: true}}
	for _, method := range desc.Methods {
		handle := func(c *call) error { return plain(c, method) }
		if method.MethodName == "ModelInfer" {
			handle = modelInfer
		}
		desc.Streams = append(desc.Streams, grpc.StreamDesc{StreamName: method.MethodName, Handler: s.handler(handle)})
	}
	desc.Methods = nil
	return &desc
}

// Serve serves the connections of a socket.Listener until Drain.
func (s *Server) Serve(listener net.Listener) error { return s.Server.Serve(linker{listener}) }

// Drain stops the server once its requests in flight are answered. It may be called once.
func (s *Server) Drain() {
	close(s.stopping)
	s.GracefulStop()
}

// plain runs a method with generated messages.
func plain(c *call, method grpc.MethodDesc) error {
	in := upload{call: c, last: true, free: true}
	defer in.ticket.Return()
	resp, err := method.Handler(c.service, c.Context(), func(req any) error {
		if err := in.receive(func(r *grpcwire.Reader) error { return grpcwire.ReadMessage(r, req.(proto.Message)) }); err != nil {
			return err
		}
		return in.refusal
	}, nil)
	if err != nil {
		return err
	}
	return c.SendMsg(resp)
}

func modelInfer(c *call) error {
	var req protocol.Request
	defer req.Release()
	in := upload{call: c, last: true}
	defer in.ticket.Return()
	if err := cmp.Or(in.request(&req), in.refusal); err != nil {
		return err
	}
	resp, err := c.service.InferOnce(c.withCaller(c.Context()), &req)
	if err != nil {
		return err
	}
	defer resp.Release()
	c.compress(c.Context())
	return c.send(resp, resp.Outputs)
}

// forward turns the call's metadata into parameters.
func (s *Server) forward(ctx context.Context, req *protocol.Request) error {
	if s.options.Forward == nil {
		return nil
	}
	md, _ := metadata.FromIncomingContext(ctx)
	return s.service.Guard.Forward(s.options.HeaderRules, func(yield func(string, string) bool) {
		for name, values := range md {
			if name[0] != ':' && !yield(name, values[len(values)-1]) {
				return
			}
		}
	}, req)
}

// withCaller tells traces and the access log who is calling, if either is on.
func (s *Server) withCaller(ctx context.Context) context.Context {
	if !s.service.Observer.WantsCaller() {
		return ctx
	}
	header := func(name string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",") }
	client, _ := peer.FromContext(ctx) // every call has one
	return observe.WithCaller(ctx, observe.Caller{Protocol: "grpc", Address: client.Addr.String(), TraceParent: header("traceparent"), TraceState: header("tracestate")})
}

func (s *Server) compress(ctx context.Context) {
	if s.options.Compress {
		_ = grpc.SetSendCompressor(ctx, coding.Gzip.Name()) // it fails for a client that cannot read gzip, which gets none
	}
}

// health answers the standard health check with the server's readiness.
type health struct {
	grpc_health_v1.UnimplementedHealthServer
	service *Service
}

func (h health) Check(ctx context.Context, _ *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	state := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if resp, _ := h.service.ServerReady(ctx, &pb.ServerReadyRequest{}); resp.GetReady() {
		state = grpc_health_v1.HealthCheckResponse_SERVING
	}
	return &grpc_health_v1.HealthCheckResponse{Status: state}, nil
}
