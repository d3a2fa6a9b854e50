package backends

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// Env is what the server lends to every backend.
type Env struct {
	Pool *slab.Pool
	// Inferer runs the server's other models.
	Inferer protocol.Inferer
	Log     *slog.Logger
	// Metrics takes the metrics that models define.
	Metrics prometheus.Registerer
	Devices device.Options
	// LibraryDir is searched first for runtimes' shared libraries.
	LibraryDir string
	// AutoComplete lets a loader fill in a config from the model itself.
	AutoComplete bool
}
