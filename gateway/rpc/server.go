package rpc

import (
	"context"
	"math"
	"runtime"
	"slices"

	"google.golang.org/grpc"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/grpcwire"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/protocol/slab"
)

// NewServer returns a gRPC server for the service, which receives tensors into pool.
func NewServer(s *Service, pool *slab.Pool) *grpc.Server {
	server := grpc.NewServer(
		grpc.ForceServerCodecV2(grpcwire.Codec{Pool: pool}),
		grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.StaticStreamWindowSize(grpcwire.Window),
		grpc.StaticConnWindowSize(grpcwire.Window),
		grpc.ReadBufferSize(grpcwire.SocketBuffer),
		grpc.WriteBufferSize(grpcwire.SocketBuffer),
		grpc.NumStreamWorkers(uint32(32*runtime.GOMAXPROCS(0))), // reusing goroutines saves growing their stacks
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			resp, err := handler(ctx, req)
			return resp, protocol.ToGRPC(err)
		}),
	)
	// Inference skips the generated messages. As a stream handler, it can release its response once that is sent.
	service := pb.GRPCInferenceService_ServiceDesc
	service.Methods = slices.DeleteFunc(slices.Clone(service.Methods), func(m grpc.MethodDesc) bool { return m.MethodName == "ModelInfer" })
	service.Streams = append(slices.Clone(service.Streams), grpc.StreamDesc{StreamName: "ModelInfer", Handler: s.modelInfer})
	server.RegisterService(&service, s)
	return server
}

func (s *Service) modelInfer(_ any, stream grpc.ServerStream) error {
	var in grpcwire.Incoming
	defer in.Release()
	if err := stream.RecvMsg(&in); err != nil {
		return err
	}
	if in.Err != nil {
		return protocol.ToGRPC(in.Err)
	}
	resp, err := s.InferOnce(stream.Context(), &in.Request)
	if err != nil {
		return protocol.ToGRPC(err)
	}
	defer resp.Release()
	return stream.SendMsg(resp)
}
