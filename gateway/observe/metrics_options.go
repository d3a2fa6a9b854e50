package observe

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/neso/neso/protocol/config"
)

// MetricsOptions choose among Triton's metrics.
type MetricsOptions struct {
	NoCPU, NoGPU                      bool
	NoCounters, Summaries, Histograms bool                // of latency
	Quantiles                         map[float64]float64 // of the summaries, with their errors; nil for Triton's
	// Interval is the shortest time over which CPU utilization is measured.
	Interval time.Duration
}

// Set takes one value of --metrics-config.
func (o *MetricsOptions) Set(setting string) (err error) {
	switch key, value, _ := strings.Cut(setting, "="); key {
	case "counter_latencies":
		o.NoCounters, err = strconv.ParseBool(value)
		o.NoCounters = !o.NoCounters
	case "summary_latencies":
		o.Summaries, err = strconv.ParseBool(value)
	case "histogram_latencies":
		o.Histograms, err = strconv.ParseBool(value)
	case "summary_quantiles":
		o.Quantiles = map[float64]float64{}
		for pair := range strings.SplitSeq(value, ",") {
			var quantile, within float64
			if _, err := fmt.Sscanf(pair, "%g:%g", &quantile, &within); err != nil || !(quantile > 0 && quantile < 1 && within > 0 && within < 1) {
				return fmt.Errorf("expected QUANTILE:ERROR, both between 0 and 1, got %q", pair)
			}
			o.Quantiles[quantile] = within
		}
	default:
		return fmt.Errorf("unknown setting %q; there are counter_latencies, summary_latencies, histogram_latencies and summary_quantiles", key)
	}
	return err
}

const firstResponseMetric = "nv_inference_first_response_histogram_ms"

// optionalMetrics are those that Triton has only on request. Each has a lock of its own.
type optionalMetrics struct {
	phases        []prometheus.Summary
	cache         map[CacheResult]prometheus.Summary
	firstResponse prometheus.Histogram
	all           []prometheus.Metric
}

func newOptionalMetrics(o MetricsOptions, subject Subject, log *slog.Logger) *optionalMetrics {
	m, labels := &optionalMetrics{}, modelLabels(subject)
	if o.Quantiles == nil {
		o.Quantiles = map[float64]float64{0.5: 0.05, 0.9: 0.01, 0.95: 0.001, 0.99: 0.001, 0.999: 0.001}
	}
	summary := func(name, help string) prometheus.Summary {
		s := prometheus.NewSummary(prometheus.SummaryOpts{Name: name, Help: help, ConstLabels: labels, Objectives: o.Quantiles, MaxAge: time.Minute})
		m.all = append(m.all, s)
		return s
	}
	if o.Summaries {
		for _, phase := range phases {
			m.phases = append(m.phases, summary("nv_inference_"+phase+"_summary_us", "Microseconds in the "+phase+" phase of a successful request."))
		}
	}
	if o.Summaries && subject.Config.GetResponseCache().GetEnable() {
		m.cache = map[CacheResult]prometheus.Summary{
			CacheHit:  summary("nv_cache_hit_summary_per_model", "Microseconds in the cache for a hit."),
			CacheMiss: summary("nv_cache_miss_summary_per_model", "Microseconds in the cache for a miss."),
		}
	}
	buckets := []float64{100, 500, 2000, 5000}
	for _, control := range subject.Config.GetModelMetrics().GetMetricControl() {
		if family := control.GetMetricIdentifier().GetFamily(); family != firstResponseMetric {
			log.Warn("model_metrics can set the buckets of "+firstResponseMetric+" alone", "model", subject.Config.Name, "ignored", family)
			continue
		}
		buckets = slices.Compact(slices.Sorted(slices.Values(control.GetHistogramOptions().GetBuckets())))
	}
	if o.Histograms && config.Decoupled(subject.Config) {
		m.firstResponse = prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: firstResponseMetric, Help: "Milliseconds from a request to its first response.", ConstLabels: labels, Buckets: buckets,
		})
		m.all = append(m.all, m.firstResponse)
	}
	if len(m.all) == 0 {
		return nil
	}
	return m
}

func (m *optionalMetrics) add(sample *Sample) {
	times := sample.phases()
	for i, summary := range m.phases {
		if sample.Cache != CacheHit || !strings.HasPrefix(phases[i], "compute") {
			summary.Observe(microseconds(times[i]))
		}
	}
	if summary := m.cache[sample.Cache]; summary != nil {
		summary.Observe(microseconds(sample.CacheTime))
	}
	if m.firstResponse != nil && len(sample.Responses) > 0 {
		m.firstResponse.Observe(milliseconds(sample.Responses[0].At.Sub(sample.Start)))
	}
}

func (m *optionalMetrics) collect(out chan<- prometheus.Metric) {
	for _, metric := range m.all {
		out <- metric
	}
}

func milliseconds(d time.Duration) float64 { return microseconds(d) / 1000 }
