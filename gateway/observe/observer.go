// Package observe keeps the server's statistics, metrics, traces and log.
//
// A request costs one lock and no allocation, unless a trace or the access log is on.
// Metrics are built when they are scraped, and nothing runs while the server is idle.
package observe

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol/pb"
)

// Options configure an Observer. The zero value logs to stderr and keeps statistics.
type Options struct {
	Address      string // of the metrics port; empty for none
	NoStatusPage bool
	// HideReasons keeps the text of errors off the status page, which asks for no credentials.
	HideReasons bool
	Log         LogOptions
	Metrics     MetricsOptions
	Trace       TraceOptions
	AccessLog   string // a file, or "-" for stdout
	Timeline    string // a file for Perfetto
}

// An Observer watches one server.
type Observer struct {
	Log      *slog.Logger
	Logging  *Logging
	Tracing  *Tracing
	Registry *prometheus.Registry

	metrics  MetricsOptions
	started  time.Time
	host     *host
	gpus     gpus
	access   *accessLog // nil if off
	timeline *timeline  // nil if off

	mu      sync.Mutex
	watched []*Stats // by name and version, and then oldest first
}

// New returns an observer, whose log becomes slog's default.
func New(options Options) (_ *Observer, err error) {
	o := &Observer{Registry: prometheus.NewRegistry(), metrics: options.Metrics, started: time.Now()}
	if o.Logging, err = newLogging(options.Log); err != nil {
		return nil, err
	}
	o.Log = slog.New(o.Logging.handler())
	slog.SetDefault(o.Log)
	if o.Tracing, err = newTracing(options.Trace, o.Log); err != nil {
		return nil, err
	}
	if o.access, err = openAccessLog(options.AccessLog, o.Log); err != nil {
		return nil, err
	}
	if o.timeline, err = openTimeline(options.Timeline, o.Log); err != nil {
		return nil, err
	}
	o.Registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		unchecked(o.collectModels),
	)
	if options.Address != "" && !options.Metrics.NoCPU {
		o.host = newHost(options.Metrics.Interval)
		o.Registry.MustRegister(unchecked(o.host.collect))
	}
	if options.Address != "" && !options.Metrics.NoGPU {
		o.gpus = findGPUs(o.Log)
		o.Registry.MustRegister(unchecked(o.gpus.collect))
	}
	return o, nil
}

// Close flushes whatever is still to be written.
func (o *Observer) Close() {
	o.Tracing.close()
	if o.access != nil {
		o.access.out.close()
	}
	if o.timeline != nil {
		o.timeline.out.close()
	}
}

// A Subject is a model version that has just loaded. During a reload, two may have one name and version.
type Subject struct {
	Config    *pb.ModelConfig
	Version   string
	LoadTime  time.Duration
	Instances []*backends.Instance
	// Pending returns how many requests are waiting for an instance.
	Pending func() int
}

// Watch starts the statistics of a model version. One that replaces another carries on its totals.
func (o *Observer) Watch(subject Subject) *Stats {
	s := newStats(o, subject)
	o.mu.Lock()
	defer o.mu.Unlock()
	at, reloaded := slices.BinarySearchFunc(o.watched, s, compareStats)
	if reloaded {
		s.ledger = o.watched[at].ledger
	}
	for at < len(o.watched) && compareStats(o.watched[at], s) == 0 {
		at++
	}
	o.watched = slices.Insert(o.watched, at, s)
	return s
}

func compareStats(a, b *Stats) int {
	x, y := &a.subject, &b.subject
	return cmp.Or(cmp.Compare(x.Config.Name, y.Config.Name), cmp.Compare(len(x.Version), len(y.Version)), cmp.Compare(x.Version, y.Version))
}

// Close is called when the model has been unloaded.
func (s *Stats) Close() {
	o := s.observer
	o.mu.Lock()
	defer o.mu.Unlock()
	o.watched = slices.DeleteFunc(o.watched, func(other *Stats) bool { return other == s })
}

// readings returns one for each name and version, in order.
func (o *Observer) readings() (readings []reading) {
	o.mu.Lock()
	watched := slices.Clone(o.watched)
	o.mu.Unlock()
	pending := 0
	for i, s := range watched {
		pending += s.subject.Pending()
		if i+1 == len(watched) || watched[i+1].ledger != s.ledger {
			readings, pending = append(readings, s.read(pending)), 0
		}
	}
	return readings
}
