package observe

import (
	"cmp"
	"errors"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
)

// A Status is what the status page shows. Its counts are totals: the page takes their differences.
type Status struct {
	UptimeSeconds float64       `json:"uptime_seconds"`
	Devices       []Load        `json:"devices"`
	Models        []ModelStatus `json:"models"`
	// LatencyBoundsMS are the upper bounds of all but the last of a model's Latencies.
	LatencyBoundsMS []float64 `json:"latency_bounds_ms"`
}

// A ModelStatus describes a loaded version.
type ModelStatus struct {
	Name         string           `json:"name"`
	Version      string           `json:"version"`
	Backend      string           `json:"backend"`
	MaxBatchSize int32            `json:"max_batch_size"`
	Pending      int              `json:"pending"`
	Succeeded    uint64           `json:"succeeded"`
	Failed       uint64           `json:"failed"` // invalid requests too
	Batches      uint64           `json:"batches"`
	BatchRows    uint64           `json:"batch_rows"`
	QueueMS      float64          `json:"queue_ms"`
	Latencies    latencies        `json:"latencies"`
	Instances    []InstanceStatus `json:"instances"`
}

// An InstanceStatus describes one of a model's instances.
type InstanceStatus struct {
	Name        string  `json:"name"`
	Device      string  `json:"device"`
	PinnedTo    string  `json:"pinned_to"`
	State       string  `json:"state"`
	Reason      string  `json:"reason,omitempty"`
	BusySeconds float64 `json:"busy_seconds"`
}

var states = map[backends.State]string{backends.Up: "up", backends.Draining: "draining", backends.Restarting: "restarting", backends.Failed: "failed"}

// Status describes the server as it is now.
func (o *Observer) Status() Status {
	status := Status{UptimeSeconds: time.Since(o.started).Seconds(), Devices: []Load{}, Models: []ModelStatus{}}
	for _, bound := range latencyBounds {
		status.LatencyBoundsMS = append(status.LatencyBoundsMS, bound.Seconds()*1000)
	}
	if o.host != nil {
		if load, err := o.host.read(); err == nil {
			status.Devices = append(status.Devices, load)
		}
	}
	status.Devices = append(status.Devices, o.gpus.read()...)
	for _, r := range o.readings() {
		m := ModelStatus{
			Name: r.Config.Name, Version: r.Version, Backend: cmp.Or(r.Config.Backend, r.Config.Platform), MaxBatchSize: r.Config.MaxBatchSize,
			Pending: r.pending, Succeeded: r.success.count, Failed: r.fail.count + r.invalid, Batches: r.executions, BatchRows: r.batchRows,
			QueueMS: milliseconds(r.queue.total), Latencies: r.requestTimes, Instances: []InstanceStatus{},
		}
		for i, instance := range r.Instances {
			state, cause := instance.Health.Get()
			if errors.Is(cause, backends.ErrVacant) {
				continue
			}
			s := InstanceStatus{instance.Name, instance.Device, device.FormatCPUs(instance.CPUs), states[state], "", r.busy[i].Seconds()}
			if cause != nil {
				s.Reason = cause.Error()
			}
			m.Instances = append(m.Instances, s)
		}
		status.Models = append(status.Models, m)
	}
	return status
}
