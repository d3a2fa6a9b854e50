package backends

import (
	"log/slog"
	"time"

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
	// Python is the interpreter of a model that names no environment; empty for python3 on the PATH.
	Python string
	// HangLimit is how long a worker may run a batch with no response before it is restarted; 0 for ever.
	HangLimit time.Duration
	// AutoComplete lets a loader fill in a config from the model itself.
	AutoComplete bool
}
