package observe

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/neso/neso/backends/device"
)

// gpus are the cards that the server's workers can see.
type gpus []card

type card struct {
	*device.Meter
	id          int
	startEnergy float64
}

func findGPUs(log *slog.Logger) (cards gpus) {
	visible, _ := device.GPUs() // a model that needs one says why there is none
	for id, gpu := range visible {
		if slices.Contains(visible[:id], gpu) {
			continue // another MIG slice of the same card
		}
		meter, err := gpu.Meter()
		if err != nil {
			log.Warn("no metrics for a GPU", "gpu", id, "error", err)
			continue
		}
		energy, _ := meter.Energy()
		cards = append(cards, card{meter, id, energy})
	}
	return cards
}

func (g gpus) collect(out chan<- prometheus.Metric) {
	for _, c := range g {
		s := series{out: out}.with("gpu_uuid", c.UUID)
		if share, ok := c.Utilization(); ok {
			s.gauge("nv_gpu_utilization", "The GPU's use, from 0 to 1.", share)
		}
		if used, total, ok := c.Memory(); ok {
			s.gauge("nv_gpu_memory_total_bytes", "The GPU's memory.", float64(total))
			s.gauge("nv_gpu_memory_used_bytes", "The GPU's memory that is in use.", float64(used))
		}
		if watts, ok := c.Power(); ok {
			s.gauge("nv_gpu_power_usage", "The watts that the GPU draws.", watts)
		}
		if watts, ok := c.PowerLimit(); ok {
			s.gauge("nv_gpu_power_limit", "The watts that the GPU may draw.", watts)
		}
		if joules, ok := c.Energy(); ok {
			s.counter("nv_energy_consumption", "The joules that the GPU has used since the server started.", max(0, joules-c.startEnergy))
		}
	}
}

func (g gpus) read() (loads []Load) {
	for _, c := range g {
		share, _ := c.Utilization()
		used, total, _ := c.Memory()
		loads = append(loads, Load{fmt.Sprintf("gpu%d %s", c.id, c.Name), share, used, total})
	}
	return loads
}
