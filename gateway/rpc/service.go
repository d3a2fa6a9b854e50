// Package rpc is the gRPC service. Package rest exposes the same methods over HTTP.
package rpc

import (
	"context"

	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/gateway/model"
	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/gateway/repository"
	"github.com/neso/neso/gateway/shm"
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
	models, err := s.versions(req.Name, req.Version)
	if err != nil {
		return nil, err
	}
	metadata := models[len(models)-1].Metadata()
	for _, m := range models {
		metadata.Versions = append(metadata.Versions, m.Version)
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
func (s *Service) ModelStatistics(_ context.Context, req *pb.ModelStatisticsRequest) (resp *pb.ModelStatisticsResponse, err error) {
	var models []*model.Model
	if req.Name == "" {
		models = s.Repository.Models("")
	} else if models, err = s.versions(req.Name, req.Version); err != nil {
		return nil, err
	}
	resp = &pb.ModelStatisticsResponse{}
	for _, m := range models {
		resp.ModelStats = append(resp.ModelStats, m.Stats.Snapshot(m.Config.Name, m.Version))
	}
	return resp, nil
}

// versions returns the named version or, if that is empty, every loaded one; never none.
func (s *Service) versions(name, version string) ([]*model.Model, error) {
	m, err := s.Repository.Model(name, version)
	if all := s.Repository.Models(name); err == nil && version == "" && len(all) > 0 {
		return all, nil
	}
	return []*model.Model{m}, err
}
