package rpc

import (
	"context"
	"path"
	"strings"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/tap"

	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/protocol/pb"
)

// APIOf returns the API that a method belongs to, given its full name.
func APIOf(method string) guard.API {
	switch name := path.Base(method); {
	case probe(method), name == "ModelReady":
		return guard.Health
	case strings.HasSuffix(name, "Infer"):
		return guard.Inference
	case strings.Contains(name, "SharedMemory"):
		return guard.SharedMemory
	case strings.HasPrefix(name, "Repository"):
		return guard.ModelRepository
	case name == "ModelConfig":
		return guard.ModelConfig
	case name == "ModelStatistics":
		return guard.Statistics
	case name == "TraceSetting":
		return guard.Trace
	case name == "LogSettings":
		return guard.Logging
	}
	return guard.Metadata
}

// probe reports whether a method is one of the health checks, which orchestrators call with no API key.
func probe(method string) bool {
	return method == pb.GRPCInferenceService_ServerLive_FullMethodName || method == pb.GRPCInferenceService_ServerReady_FullMethodName ||
		method == grpc_health_v1.Health_Check_FullMethodName
}

// authorize sees a call's headers before gRPC buffers any of its messages.
func (s *Server) authorize(ctx context.Context, call *tap.Info) (context.Context, error) {
	header := func(name string) string { return strings.Join(call.Header[name], ",") }
	if !probe(call.FullMethodName) {
		if err := s.service.Guard.Keys.Check(header); err != nil {
			return ctx, err
		}
	}
	return ctx, s.options.Restricted.Check(APIOf(call.FullMethodName), header)
}
