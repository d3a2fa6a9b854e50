package gateway

import (
	"net/http"

	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/gateway/rpc"
)

// monitor returns the transports of the metrics port.
func monitor(o observe.Options, service *rpc.Service) []transport {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", service.Observer.ServeMetrics)
	server := &http.Server{Handler: mux}
	return []transport{{"metrics", o.Address, server.Serve, func() { _ = server.Close() }}}
}
