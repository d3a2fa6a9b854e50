// Package rpc is the gRPC service. Package rest exposes the same methods over HTTP.
package rpc

import (
	"context"
	"strings"

	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/gateway/repository"
	"github.com/neso/neso/gateway/shm"
	"github.com/neso/neso/internal/procs"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/protocol/slab"
)

// A Service answers the protocol's calls. Its errors have a protocol.Kind, which each transport maps.
type Service struct {
	pb.UnimplementedGRPCInferenceServiceServer
	Repository    *repository.Repository
	Observer      *observe.Observer
	Name, Version string

	Guard             *guard.Guard
	Pool              *slab.Pool // holds requests' tensors
	AllowSharedMemory bool
	regions           shm.Registry
	governor          procs.Governor
}

var extensions = []string{
	"classification", "sequence", "model_repository", "model_repository(unload_dependents)", "schedule_policy", "model_configuration",
	"system_shared_memory", "binary_tensor_data", "parameters", "statistics", "trace", "logging",
}

// ServerLive implements the RPC.
func (s *Service) ServerLive(context.Context, *pb.ServerLiveRequest) (*pb.ServerLiveResponse, error) {
	return &pb.ServerLiveResponse{Live: true}, nil
}

// ServerReady implements the RPC.
func (s *Service) ServerReady(context.Context, *pb.ServerReadyRequest) (*pb.ServerReadyResponse, error) {
	return &pb.ServerReadyResponse{Ready: s.Repository.Ready()}, nil
}

// ModelReady implements the RPC.
func (s *Service) ModelReady(_ context.Context, req *pb.ModelReadyRequest) (*pb.ModelReadyResponse, error) {
	return &pb.ModelReadyResponse{Ready: s.Repository.ModelReady(req.Name, req.Version)}, nil
}

// ServerMetadata implements the RPC.
func (s *Service) ServerMetadata(context.Context, *pb.ServerMetadataRequest) (*pb.ServerMetadataResponse, error) {
	return &pb.ServerMetadataResponse{Name: s.Name, Version: s.Version, Extensions: extensions}, nil
}

// ModelMetadata implements the RPC.
func (s *Service) ModelMetadata(_ context.Context, req *pb.ModelMetadataRequest) (*pb.ModelMetadataResponse, error) {
	m, err := s.Repository.Model(req.Name, req.Version)
	if err != nil {
		return nil, err
	}
	metadata := m.Metadata()
	for _, loaded := range s.Repository.Models(req.Name) {
		if req.Version == "" || loaded.Version == m.Version {
			metadata.Versions = append(metadata.Versions, loaded.Version)
		}
	}
	return metadata, nil
}

// ModelConfig implements the RPC.
func (s *Service) ModelConfig(_ context.Context, req *pb.ModelConfigRequest) (*pb.ModelConfigResponse, error) {
	m, err := s.Repository.Model(req.Name, req.Version)
	if err != nil {
		return nil, err
	}
	return &pb.ModelConfigResponse{Config: m.Config}, nil
}

// ModelStatistics implements the RPC.
func (s *Service) ModelStatistics(_ context.Context, req *pb.ModelStatisticsRequest) (*pb.ModelStatisticsResponse, error) {
	resp := &pb.ModelStatisticsResponse{}
	for _, m := range s.Repository.Models(req.Name) {
		if req.Version == "" || req.Version == m.Version {
			resp.ModelStats = append(resp.ModelStats, m.Stats.Snapshot(m.Config.Name, m.Version))
		}
	}
	if req.Name != "" && resp.ModelStats == nil {
		return nil, protocol.InvalidArgument.Errorf("requested model '%s' is not available", strings.TrimSuffix(req.Name+":"+req.Version, ":"))
	}
	return resp, nil
}
