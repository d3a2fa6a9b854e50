package rpc

import (
	"context"
	"crypto/tls"
	"runtime"
	"slices"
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
	// Timeout bounds a connection's handshake, and how long a stream's client may leave a response unread.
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
		grpc.MaxRecvMsgSize(o.MaxMessage),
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
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			resp, err := handler(ctx, req)
			return resp, protocol.ToGRPC(err)
		}),
	}
	if o.TLS != nil {
		settings = append(settings, grpc.Creds(credentials.NewTLS(o.TLS)))
	}
	if len(service.Guard.Keys) > 0 || len(o.Restricted) > 0 {
		settings = append(settings, grpc.InTapHandle(s.authorize))
	}
	s.Server = grpc.NewServer(settings...)
	// Inference skips the generated messages. As a stream handler, ModelInfer can release its response once that is sent.
	desc := pb.GRPCInferenceService_ServiceDesc
	desc.Methods = slices.DeleteFunc(slices.Clone(desc.Methods), func(m grpc.MethodDesc) bool { return m.MethodName == "ModelInfer" })
	desc.Streams = []grpc.StreamDesc{
		{StreamName: "ModelInfer", Handler: s.modelInfer},
		{StreamName: "ModelStreamInfer", Handler: s.modelStreamInfer, ClientStreams: true, ServerStreams: true},
	}
	s.RegisterService(&desc, service)
	grpc_health_v1.RegisterHealthServer(s, health{service: service})
	reflection.Register(s)
	return s
}

// Drain stops the server once its requests in flight are answered. It may be called once.
func (s *Server) Drain() {
	close(s.stopping)
	s.GracefulStop()
}

func (s *Server) modelInfer(_ any, call grpc.ServerStream) error {
	var in grpcwire.Incoming
	defer in.Release()
	if err := call.RecvMsg(&in); err != nil {
		return err
	}
	ctx := call.Context()
	ticket, err := s.admit(ctx, &in)
	defer ticket.Return()
	if err != nil {
		return protocol.ToGRPC(err)
	}
	resp, err := s.service.InferOnce(s.withCaller(ctx), &in.Request)
	if err != nil {
		return protocol.ToGRPC(err)
	}
	defer resp.Release()
	s.compress(ctx)
	return call.SendMsg(resp)
}

// admit counts a request as in flight and gives it the call's metadata. The caller returns the ticket even after an error.
func (s *Server) admit(ctx context.Context, in *grpcwire.Incoming) (ticket guard.Ticket, err error) {
	if err = in.Err; err == nil {
		ticket, err = s.service.Guard.Admit()
	}
	if err == nil {
		err = ticket.Hold(in.Size)
	}
	if err != nil || s.options.Forward == nil {
		return ticket, err
	}
	md, _ := metadata.FromIncomingContext(ctx)
	return ticket, s.service.Guard.Forward(s.options.HeaderRules, func(yield func(string, string) bool) {
		for name, values := range md {
			if name[0] != ':' && !yield(name, values[len(values)-1]) {
				return
			}
		}
	}, &in.Request)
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
