package observe

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/procfs"
)

// A Load says how much of the processor or of a GPU is in use.
type Load struct {
	Name        string  `json:"name"`
	Utilization float64 `json:"utilization"` // from 0 to 1
	UsedBytes   uint64  `json:"used_bytes"`
	TotalBytes  uint64  `json:"total_bytes"`
}

// A host measures the whole machine's processor between one reading and the next.
type host struct {
	interval time.Duration

	mu          sync.Mutex
	at          time.Time
	busy, total float64 // seconds, at that time
	utilization float64
}

func newHost(interval time.Duration) *host {
	h := &host{interval: interval}
	_, _ = h.read() // the first scrape reports the error
	return h
}

func (h *host) read() (Load, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return Load{}, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return Load{}, err
	}
	memory, err := proc.Meminfo()
	if err != nil {
		return Load{}, err
	}
	total := *memory.MemTotalBytes
	return Load{"CPU", h.measure(stat.CPUTotal), total - *memory.MemAvailableBytes, total}, nil
}

func (h *host) measure(c procfs.CPUStat) float64 {
	busy := c.User + c.Nice + c.System + c.IRQ + c.SoftIRQ + c.Steal
	total := busy + c.Idle + c.Iowait
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.at) >= h.interval && total > h.total {
		h.utilization = min(1, max(0, (busy-h.busy)/(total-h.total))) // iowait can run backwards
		h.at, h.busy, h.total = time.Now(), busy, total
	}
	return h.utilization
}

func (h *host) collect(out chan<- prometheus.Metric) {
	s := series{out: out}
	load, err := h.read()
	if err != nil {
		s.send(nil, err)
		return
	}
	s.gauge("nv_cpu_utilization", "The machine's processor use, from 0 to 1.", load.Utilization)
	s.gauge("nv_cpu_memory_total_bytes", "The machine's memory.", float64(load.TotalBytes))
	s.gauge("nv_cpu_memory_used_bytes", "The machine's memory that is in use.", float64(load.UsedBytes))
	s.gauge("nv_pinned_memory_pool_total_bytes", "Always 0: Neso has no pinned pool.", 0)
	s.gauge("nv_pinned_memory_pool_used_bytes", "Always 0: Neso has no pinned pool.", 0)
}
