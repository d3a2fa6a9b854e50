package observe

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/neso/neso/backends/device"
)

// gpus are the cards that the server's workers can see.
type gpus struct{ cards []card }

type card struct {
	nvml.Device
	name, uuid  string
	startEnergy uint64 // millijoules
}

func findGPUs(log *slog.Logger) *gpus {
	visible, err := device.GPUs()
	if err != nil {
		log.Debug("no GPU metrics", "reason", err)
		return &gpus{}
	}
	return openGPUs(nvml.New(), visible, log)
}

func openGPUs(library nvml.Interface, visible []device.GPU, log *slog.Logger) *gpus {
	g := &gpus{}
	if status := library.Init(); status != nvml.SUCCESS {
		log.Warn("no GPU metrics: NVML did not start", "error", status)
		return g
	}
	for i, gpu := range visible {
		if slices.Contains(visible[:i], gpu) {
			continue // another MIG slice of the same card
		}
		var c card
		var status nvml.Return
		if c.Device, status = library.DeviceGetHandleByPciBusId(gpu.PCI); status == nvml.SUCCESS {
			c.uuid, status = c.GetUUID()
		}
		if status != nvml.SUCCESS {
			log.Warn("no metrics for a GPU", "gpu", i, "error", status)
			continue
		}
		name, _ := c.GetName()
		c.name = fmt.Sprintf("gpu%d %s", i, name)
		c.startEnergy, _ = c.GetTotalEnergyConsumption()
		g.cards = append(g.cards, c)
	}
	return g
}

// collect leaves out what a card cannot measure, as utilization under MIG.
func (g *gpus) collect(out chan<- prometheus.Metric) {
	for _, c := range g.cards {
		s := series{out: out}.with("gpu_uuid", c.uuid)
		if rates, status := c.GetUtilizationRates(); status == nvml.SUCCESS {
			s.gauge("nv_gpu_utilization", "The GPU's use, from 0 to 1.", float64(rates.Gpu)/100)
		}
		if memory, status := c.GetMemoryInfo(); status == nvml.SUCCESS {
			s.gauge("nv_gpu_memory_total_bytes", "The GPU's memory.", float64(memory.Total))
			s.gauge("nv_gpu_memory_used_bytes", "The GPU's memory that is in use.", float64(memory.Used))
		}
		if milliwatts, status := c.GetPowerUsage(); status == nvml.SUCCESS {
			s.gauge("nv_gpu_power_usage", "The watts that the GPU draws.", float64(milliwatts)/1000)
		}
		if milliwatts, status := c.GetPowerManagementLimit(); status == nvml.SUCCESS {
			s.gauge("nv_gpu_power_limit", "The watts that the GPU may draw.", float64(milliwatts)/1000)
		}
		if millijoules, status := c.GetTotalEnergyConsumption(); status == nvml.SUCCESS && millijoules >= c.startEnergy {
			s.counter("nv_energy_consumption", "The joules that the GPU has used since the server started.", float64(millijoules-c.startEnergy)/1000)
		}
	}
}

func (g *gpus) read() (loads []Load) {
	for _, c := range g.cards {
		rates, _ := c.GetUtilizationRates()
		memory, _ := c.GetMemoryInfo()
		loads = append(loads, Load{c.name, float64(rates.Gpu) / 100, memory.Used, memory.Total})
	}
	return loads
}
