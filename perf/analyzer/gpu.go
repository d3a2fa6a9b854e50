package analyzer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

type gauge struct {
	metric, title, unit string
	scale               float64 // on the console
	highest             bool    // rather than the mean
}

var gauges = []gauge{
	{"nv_gpu_utilization", "Avg GPU Utilization", "%", 100, false},
	{"nv_gpu_power_usage", "Avg GPU Power Usage", " watts", 1, false},
	{"nv_gpu_memory_used_bytes", "Max GPU Memory Usage", " bytes", 1, true},
	{"nv_gpu_memory_total_bytes", "Total GPU Memory", " bytes", 1, true},
}

// gpuReadings sums up each gauge of each GPU.
type gpuReadings map[gaugeOf]reading

type gaugeOf struct{ metric, uuid string }

type reading struct{ count, sum, max float64 }

func (g gpuReadings) merge(other gpuReadings) {
	for key, r := range other {
		g[key] = reading{g[key].count + r.count, g[key].sum + r.sum, max(g[key].max, r.max)}
	}
}

// each visits a gauge's value, times scale, on each GPU in order.
func (g gpuReadings) each(of gauge, scale float64, visit func(uuid, value string)) {
	for _, key := range slices.SortedFunc(maps.Keys(g), func(a, b gaugeOf) int { return strings.Compare(a.uuid, b.uuid) }) {
		if r := g[key]; key.metric == of.metric {
			visit(key.uuid, pick(of.highest, strconv.FormatFloat(r.max, 'f', 0, 64), sig(scale*r.sum/r.count)))
		}
	}
}

func (g gpuReadings) print(out io.Writer) {
	for _, of := range gauges {
		fmt.Fprintf(out, "    %s:\n", of.title)
		g.each(of, of.scale, func(uuid, value string) { fmt.Fprintf(out, "      %s : %s%s\n", uuid, value, of.unit) })
	}
}

func (g gpuReadings) cells() (cells []cell) {
	for _, of := range gauges {
		var text strings.Builder
		g.each(of, 1, func(uuid, value string) { text.WriteString(uuid + ":" + value + ";") })
		cells = append(cells, cell{of.title, text.String()})
	}
	return cells
}

// A gpuMonitor reads a server's Prometheus page at intervals. The nil one has no readings.
type gpuMonitor struct {
	stop context.CancelFunc

	mu               sync.Mutex
	latest, readings gpuReadings
}

func watchGPUs(ctx context.Context, o *Options, warn func(string, ...any)) (*gpuMonitor, error) {
	address := cmp.Or(o.metricsURL, net.JoinHostPort(o.host(), "8002")+"/metrics")
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	first, err := readGPUs(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("--collect-metrics: %w", err)
	}
	if len(first) == 0 {
		warn("%s has no GPU metrics.", address)
	}
	m := &gpuMonitor{latest: first, readings: gpuReadings{}}
	ctx, m.stop = context.WithCancel(ctx)
	go func() {
		for tick := time.Tick(time.Duration(o.metricsMillis) * time.Millisecond); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			latest, _ := readGPUs(ctx, address) // a missed reading leaves the others
			m.mu.Lock()
			m.latest = latest
			m.readings.merge(latest)
			m.mu.Unlock()
		}
	}()
	return m, nil
}

// cut returns the readings since the last cut, or if it was too recent, the one before.
func (m *gpuMonitor) cut() (since gpuReadings) {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	since, m.readings = m.readings, gpuReadings{}
	return pick(len(since) > 0, since, m.latest)
}

func readGPUs(ctx context.Context, address string) (gpuReadings, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Client{Timeout: controlTimeout}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", address, resp.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(io.LimitReader(resp.Body, 64<<20))
	readings := gpuReadings{}
	for _, of := range gauges {
		for _, metric := range families[of.metric].GetMetric() {
			value := metric.GetGauge().GetValue() + metric.GetUntyped().GetValue()
			for _, label := range metric.Label {
				if label.GetName() == "gpu_uuid" {
					readings[gaugeOf{of.metric, label.GetValue()}] = reading{1, value, value}
				}
			}
		}
	}
	return readings, err
}
