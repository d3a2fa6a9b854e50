package gateway

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/gateway/rpc"
)

// monitor returns the transports of the metrics port.
func monitor(o observe.Options, service *rpc.Service) []transport {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(service.Observer.Registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux}
	return []transport{{"metrics", o.Address, server.Serve, func() { _ = server.Close() }}}
}
