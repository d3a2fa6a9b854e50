package rpc

import (
	"context"

	"github.com/neso/neso/gateway/shm"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// SystemSharedMemoryRegister implements the RPC.
func (s *Service) SystemSharedMemoryRegister(_ context.Context, req *pb.SystemSharedMemoryRegisterRequest) (*pb.SystemSharedMemoryRegisterResponse, error) {
	if !s.AllowSharedMemory {
		return nil, protocol.Unsupported.Errorf("clients may not register shared memory: start the server with --allow-client-shm=true")
	}
	return &pb.SystemSharedMemoryRegisterResponse{}, s.regions.Register(shm.Info{Name: req.Name, Key: req.Key, Offset: req.Offset, Size: req.ByteSize})
}

// SystemSharedMemoryUnregister implements the RPC.
func (s *Service) SystemSharedMemoryUnregister(_ context.Context, req *pb.SystemSharedMemoryUnregisterRequest) (*pb.SystemSharedMemoryUnregisterResponse, error) {
	s.regions.Unregister(req.Name)
	return &pb.SystemSharedMemoryUnregisterResponse{}, nil
}

// SystemSharedMemoryStatus implements the RPC.
func (s *Service) SystemSharedMemoryStatus(_ context.Context, req *pb.SystemSharedMemoryStatusRequest) (*pb.SystemSharedMemoryStatusResponse, error) {
	list, err := s.regions.Status(req.Name)
	regions := map[string]*pb.SystemSharedMemoryStatusResponse_RegionStatus{}
	for _, r := range list {
		regions[r.Name] = &pb.SystemSharedMemoryStatusResponse_RegionStatus{Name: r.Name, Key: r.Key, Offset: r.Offset, ByteSize: r.Size}
	}
	return &pb.SystemSharedMemoryStatusResponse{Regions: regions}, err
}

// CudaSharedMemoryRegister implements the RPC, by refusing.
func (s *Service) CudaSharedMemoryRegister(context.Context, *pb.CudaSharedMemoryRegisterRequest) (*pb.CudaSharedMemoryRegisterResponse, error) {
	return nil, protocol.Unsupported.Errorf("CUDA shared memory is not supported: use system shared memory")
}

// CudaSharedMemoryUnregister implements the RPC. It succeeds, because clients call it at start-up whatever memory they use.
func (s *Service) CudaSharedMemoryUnregister(context.Context, *pb.CudaSharedMemoryUnregisterRequest) (*pb.CudaSharedMemoryUnregisterResponse, error) {
	return &pb.CudaSharedMemoryUnregisterResponse{}, nil
}

// CudaSharedMemoryStatus implements the RPC. There are never any regions.
func (s *Service) CudaSharedMemoryStatus(_ context.Context, req *pb.CudaSharedMemoryStatusRequest) (*pb.CudaSharedMemoryStatusResponse, error) {
	if req.Name != "" {
		return nil, protocol.NotFound.Errorf("Unable to find cuda shared memory region: '%s'", req.Name)
	}
	return &pb.CudaSharedMemoryStatusResponse{}, nil
}
