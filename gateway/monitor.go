package gateway

import (
	"net/http"
	"time"

	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/gateway/pages"
	"github.com/neso/neso/gateway/repository"
	"github.com/neso/neso/gateway/rpc"
)

// monitor returns the transports of the metrics port.
func monitor(o observe.Options, service *rpc.Service) []transport {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", service.Observer.ServeMetrics)
	if !o.NoStatusPage {
		mux.Handle("GET /", pages.Handler(service.Version, func() any { return describe(service, o.HideReasons) }))
	}
	server := &http.Server{Handler: service.Guard.Site(o.Address).Handler(mux), ReadTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
	return []transport{{"metrics", o.Address, server.Serve, func() { _ = server.Close() }}}
}

// serverStatus is status.json.
type serverStatus struct {
	observe.Status
	Version  string    `json:"version"`
	Ready    bool      `json:"ready"`
	Problems []problem `json:"problems"`
}

// A problem is a model that is not serving, or whose reload failed.
type problem struct {
	Name   string `json:"name"`
	State  string `json:"state"`
	Reason string `json:"reason"`
}

func describe(service *rpc.Service, hideReasons bool) serverStatus {
	status := serverStatus{service.Observer.Status(), service.Version, service.Repository.Ready(), []problem{}}
	withhold := func(reason *string) {
		if hideReasons && *reason != "" {
			*reason = "The reason is in the server's log."
		}
	}
	for _, s := range service.Repository.Statuses() {
		if s.State == repository.Loading || (s.Reason != "" && s.Reason != "unloaded") {
			withhold(&s.Reason)
			status.Problems = append(status.Problems, problem{s.Name, s.State, s.Reason})
		}
	}
	for _, m := range status.Models {
		for i := range m.Instances {
			withhold(&m.Instances[i].Reason)
		}
	}
	return status
}
