package gateway

import (
	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/gateway/rest"
	"github.com/neso/neso/gateway/rpc"
	"github.com/neso/neso/protocol/slab"
)

// Network configures the transports that carry the protocol. An empty address turns one off.
type Network struct {
	HTTP              rest.Options
	GRPC              rpc.Options
	Guard             guard.Options
	AllowSharedMemory bool
}

// transports completes the service and returns its servers.
func (n Network) transports(service *rpc.Service, pool *slab.Pool) ([]transport, error) {
	service.Pool, service.Guard, service.AllowSharedMemory = pool, &guard.Guard{Options: n.Guard}, n.AllowSharedMemory
	grpcServer := rpc.NewServer(service, n.GRPC)
	httpServer, err := rest.NewServer(service, n.HTTP)
	if err != nil {
		return nil, err
	}
	return []transport{
		{"gRPC", n.GRPC.Address, grpcServer.Serve, grpcServer.Drain},
		{"HTTP", n.HTTP.Address, httpServer.Serve, httpServer.Drain},
	}, nil
}
