package gateway

import (
	"github.com/neso/neso/gateway/rest"
	"github.com/neso/neso/gateway/rpc"
	"github.com/neso/neso/protocol/slab"
)

// Network configures the transports that carry the protocol. An empty address turns one off.
type Network struct {
	HTTPAddress, GRPCAddress string
	HTTPMaxBody              int
}

func (n Network) transports(service *rpc.Service, pool *slab.Pool) ([]transport, error) {
	grpcServer := rpc.NewServer(service, pool)
	app, err := rest.New(rest.Options{Service: service, Pool: pool, MaxBody: n.HTTPMaxBody})
	if err != nil {
		return nil, err
	}
	return []transport{
		{"gRPC", n.GRPCAddress, grpcServer.Serve, grpcServer.GracefulStop},
		{"HTTP", n.HTTPAddress, app.Listener, func() { _ = app.Shutdown() }},
	}, nil
}
