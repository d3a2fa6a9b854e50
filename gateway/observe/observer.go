// Package observe keeps the server's statistics, metrics, traces and log.
package observe

import (
	"log/slog"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol/pb"
)

// Options configure an Observer.
type Options struct {
	Address string // of the metrics port; empty for none
}

// An Observer watches one server.
type Observer struct {
	Log      *slog.Logger
	Registry *prometheus.Registry
}

// New returns an observer.
func New(Options) (*Observer, error) {
	return &Observer{Log: slog.New(slog.NewTextHandler(os.Stderr, nil)), Registry: prometheus.NewRegistry()}, nil
}

// Close flushes whatever is still to be written.
func (o *Observer) Close() {}

// A Subject is a model version that has just loaded. During a reload, two may have one name and version.
type Subject struct {
	Config    *pb.ModelConfig
	Version   string
	LoadTime  time.Duration
	Instances []*backends.Instance
	// Pending returns how many requests are waiting for an instance.
	Pending func() int
}

// Watch starts the statistics of a model version.
func (o *Observer) Watch(Subject) *Stats { return &Stats{} }
