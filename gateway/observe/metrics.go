package observe

import (
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/neso/neso/backends"
)

// An unchecked collector declares nothing in advance, so that each model can have labels of its own.
type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc) {}

func (collect unchecked) Collect(out chan<- prometheus.Metric) { collect(out) }

// A series sends metrics that share their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// with adds labels, given as names and values in turn.
func (s series) with(pairs ...string) series {
	labels := prometheus.Labels{}
	maps.Copy(labels, s.labels)
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = strings.ToValidUTF8(pairs[i+1], "\uFFFD")
	}
	return series{s.out, labels}
}

func (s series) desc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, nil, s.labels)
}

func (s series) send(metric prometheus.Metric, err error) {
	if err != nil {
		metric = prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
	s.out <- metric
}

func (s series) counter(name, help string, value float64) {
	s.send(prometheus.NewConstMetric(s.desc(name, help), prometheus.CounterValue, value))
}

func (s series) gauge(name, help string, value float64) {
	s.send(prometheus.NewConstMetric(s.desc(name, help), prometheus.GaugeValue, value))
}

func (s series) histogram(name, help string, count uint64, sum float64, buckets map[float64]uint64) {
	s.send(prometheus.NewConstHistogram(s.desc(name, help), count, sum, buckets))
}

// modelLabels are Triton's: each of the config's metric_tags gets an underscore in front.
func modelLabels(subject Subject) prometheus.Labels {
	s := series{}.with("model", subject.Config.Name, "version", subject.Version)
	for tag, value := range subject.Config.MetricTags {
		s = s.with("_"+strings.TrimLeft(tag, "_"), value) // Prometheus keeps names with two for itself
	}
	return s.labels
}

// phases are the parts of a request that Triton times, in the order of Sample.phases.
var phases = [...]string{"request", "queue", "compute_input", "compute_infer", "compute_output"}

func (s *Sample) phases() [len(phases)]time.Duration {
	return [...]time.Duration{s.End.Sub(s.Start), s.Queue, s.Compute.Input, s.Compute.Infer, s.Compute.Output}
}

func microseconds(d time.Duration) float64 { return float64(d.Microseconds()) }

func (o *Observer) collectModels(out chan<- prometheus.Metric) {
	for _, r := range o.readings() {
		s := series{out, modelLabels(r.Subject)}
		r.collectTriton(s, !o.metrics.NoCounters)
		r.collectOurs(s)
		if r.optional != nil {
			r.optional.collect(out)
		}
	}
}

func (r *reading) collectTriton(s series, latencies bool) {
	s.counter("nv_inference_request_success", "Requests that succeeded.", float64(r.success.count))
	for i, reason := range reasons {
		s.with("reason", reason).counter("nv_inference_request_failure", "Valid requests that failed.", float64(r.failures[i]))
	}
	s.counter("nv_inference_count", "Rows computed, which leaves out cache hits.", float64(r.rows))
	s.counter("nv_inference_exec_count", "Batches run.", float64(r.executions))
	s.gauge("nv_inference_pending_request_count", "Requests that are waiting for an instance.", float64(r.pending))
	s.gauge("nv_model_load_duration_secs", "How long the model took to load.", r.LoadTime.Seconds())
	if !latencies {
		return
	}
	for i, t := range [len(phases)]tally{r.success, r.queue, r.compute.input, r.compute.infer, r.compute.output} {
		s.counter("nv_inference_"+phases[i]+"_duration_us", "Microseconds in the "+phases[i]+" phase, summed over successful requests.", microseconds(t.total))
	}
	if r.Config.GetResponseCache().GetEnable() {
		s.counter("nv_cache_num_hits_per_model", "Requests answered from the cache.", float64(r.cacheHit.count))
		s.counter("nv_cache_num_misses_per_model", "Requests that the cache could not answer.", float64(r.cacheMiss.count))
		s.counter("nv_cache_hit_duration_per_model", "Microseconds in the cache, summed over hits.", microseconds(r.cacheHit.total))
		s.counter("nv_cache_miss_duration_per_model", "Microseconds in the cache, summed over misses.", microseconds(r.cacheMiss.total))
	}
}

func (r *reading) collectOurs(s series) {
	s.counter("neso_invalid_requests_total", "Requests that did not fit the model's config.", float64(r.invalid))
	s.histogram("neso_request_duration_seconds", "A successful request's time in the model, queue included.", r.success.count, r.success.total.Seconds(), r.requestTimes.buckets())
	s.histogram("neso_queue_duration_seconds", "A successful request's wait for its batch.", r.queue.count, r.queue.total.Seconds(), r.queueTimes.buckets())
	s.histogram("neso_compute_duration_seconds", "A successful request's time in the backend.", r.compute.infer.count, r.compute.total().Seconds(), r.computeTimes.buckets())
	s.histogram("neso_batch_size", "Rows in a batch.", r.executions, float64(r.batchRows), r.batchSizes.buckets())
	for i, instance := range r.Instances {
		state, cause := instance.Health.Get()
		if errors.Is(cause, backends.ErrVacant) {
			continue
		}
		s, up := s.with("instance_name", instance.Name, "device", instance.Device), 0.0
		if state == backends.Up {
			up = 1
		}
		s.gauge("neso_instance_up", "1 if the instance can take work.", up)
		s.counter("neso_instance_busy_seconds_total", "The time that the instance's batches took.", r.busy[i].Seconds())
	}
}
