package rpc

import (
	"context"
	"strings"

	"github.com/neso/neso/gateway/repository"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

var errRepositoryName = protocol.Unsupported.Errorf("'repository_name' specification is not supported")

// RepositoryIndex implements the RPC.
func (s *Service) RepositoryIndex(ctx context.Context, req *pb.RepositoryIndexRequest) (*pb.RepositoryIndexResponse, error) {
	if req.RepositoryName != "" {
		return nil, errRepositoryName
	}
	statuses, err := s.Repository.Index(ctx)
	if err != nil {
		return nil, err
	}
	resp := &pb.RepositoryIndexResponse{}
	for _, m := range statuses {
		if !req.Ready || m.State == repository.Ready {
			resp.Models = append(resp.Models, &pb.RepositoryIndexResponse_ModelIndex{Name: m.Name, Version: m.Version, State: m.State, Reason: m.Reason})
		}
	}
	return resp, nil
}

// RepositoryModelLoad implements the RPC.
func (s *Service) RepositoryModelLoad(ctx context.Context, req *pb.RepositoryModelLoadRequest) (*pb.RepositoryModelLoadResponse, error) {
	if req.RepositoryName != "" {
		return nil, errRepositoryName
	}
	config, files := "", map[string][]byte{}
	for key, value := range req.Parameters {
		file, isFile := strings.CutPrefix(key, "file:")
		_, isBytes := value.GetParameterChoice().(*pb.ModelRepositoryParameter_BytesParam)
		switch {
		case isFile && isBytes:
			files[file] = value.GetBytesParam()
		case key == "config" && value.GetStringParam() != "":
			config = value.GetStringParam()
		default:
			return nil, protocol.InvalidArgument.Errorf("unrecognized load parameter '%s': expected 'config' with JSON text, or 'file:PATH' with bytes", key)
		}
	}
	return &pb.RepositoryModelLoadResponse{}, s.Repository.Load(ctx, req.ModelName, config, files)
}

// RepositoryModelUnload implements the RPC.
func (s *Service) RepositoryModelUnload(ctx context.Context, req *pb.RepositoryModelUnloadRequest) (*pb.RepositoryModelUnloadResponse, error) {
	if req.RepositoryName != "" {
		return nil, errRepositoryName
	}
	dependents := req.Parameters["unload_dependents"]
	if _, isBool := dependents.GetParameterChoice().(*pb.ModelRepositoryParameter_BoolParam); dependents != nil && !isBool {
		return nil, protocol.InvalidArgument.Errorf("invalid value type for 'unload_dependents' parameter, expected bool_param")
	}
	return &pb.RepositoryModelUnloadResponse{}, s.Repository.Unload(ctx, req.ModelName, dependents.GetBoolParam())
}
