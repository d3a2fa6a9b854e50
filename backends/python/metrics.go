package python

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// A definition asks for a series. Instances and models that give the same name and labels share one.
type definition struct {
	Name, Help, Kind string
	Labels           map[string]string
	Buckets          []float64
}

// An update is done to the series that has the handle.
type update struct {
	Handle        int
	Action, Value string
}

var (
	validName  = regexp.MustCompile(`^[a-zA-Z_:][a-zA-Z0-9_:]*$`)
	validLabel = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
	// A second family with one of the server's own names would break the whole page.
	reservedName = regexp.MustCompile(`^(neso|go|process|nv_(inference|model|cache|gpu|energy|cpu|pinned))_`)
)

// A board collects the series that one server's models define. Unlike a registry,
// it lets a family's series differ in their labels, and a reload change its kind.
type board struct {
	mu       sync.Mutex
	families map[string]*family
}

var boards sync.Map // by prometheus.Registerer

type family struct {
	help, kind string
	series     map[string]*series // by their labels
}

type series struct {
	prometheus.Metric
	board        *board
	name, labels string
	users        int
}

func (*board) Describe(chan<- *prometheus.Desc) {}

func (b *board) Collect(metrics chan<- prometheus.Metric) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, f := range b.families {
		for _, s := range f.series {
			metrics <- s.Metric
		}
	}
}

func (b *board) use(d *definition) (*series, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f := cmp.Or(b.families[d.Name], &family{d.Help, d.Kind, map[string]*series{}})
	if f.kind != d.Kind {
		return nil, fmt.Errorf("metric '%s' is already a %s", d.Name, f.kind)
	}
	for name, other := range b.families {
		if shadows(name, other.kind, d.Name) || shadows(d.Name, d.Kind, name) {
			return nil, fmt.Errorf("metrics '%s' and '%s' would share a name on the page", d.Name, name)
		}
	}
	labels := fmt.Sprintf("%q", d.Labels)
	if f.series[labels] == nil {
		metric, err := d.create(f.help)
		if err != nil {
			return nil, fmt.Errorf("metric '%s': %w", d.Name, err)
		}
		b.families[d.Name], f.series[labels] = f, &series{Metric: metric, board: b, name: d.Name, labels: labels}
	}
	f.series[labels].users++
	return f.series[labels], nil
}

// shadows reports whether a family's own lines have the other name.
func shadows(name, kind, other string) bool {
	return kind == "histogram" && slices.Contains([]string{name + "_bucket", name + "_count", name + "_sum"}, other)
}

func (d *definition) create(help string) (prometheus.Metric, error) {
	if !validName.MatchString(d.Name) || reservedName.MatchString(d.Name) {
		return nil, errors.New("the name is not valid, or is one of the server's own")
	}
	for label := range d.Labels {
		if !validLabel.MatchString(label) || (label == "le" && d.Kind == "histogram") {
			return nil, fmt.Errorf("'%s' is not a valid name for a label", label)
		}
	}
	var metric prometheus.Metric
	switch options := (prometheus.Opts{Name: d.Name, Help: help, ConstLabels: d.Labels}); {
	case d.Kind == "counter":
		metric = prometheus.NewCounter(prometheus.CounterOpts(options))
	case d.Kind == "gauge":
		metric = prometheus.NewGauge(prometheus.GaugeOpts(options))
	case !slices.IsSorted(d.Buckets):
		return nil, fmt.Errorf("buckets %v are not in rising order", d.Buckets)
	default:
		buckets := append(slices.Compact(d.Buckets), math.Inf(1))
		metric = prometheus.NewHistogram(prometheus.HistogramOpts{Name: d.Name, Help: help, ConstLabels: d.Labels, Buckets: buckets})
	}
	return metric, metric.Desc().Err()
}

func (s *series) drop() {
	b := s.board
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.families[s.name]
	if s.users--; s.users == 0 {
		delete(f.series, s.labels)
	}
	if len(f.series) == 0 {
		delete(b.families, s.name)
	}
}

// An owner holds one model's handles. Those of a worker that died stay, so that its counters go on after the restart.
type owner struct {
	mu      sync.Mutex
	last    int
	handles map[int]*series
}

func (o *owner) define(registry prometheus.Registerer, d *definition) (handle int, err error) {
	b, found := boards.LoadOrStore(registry, &board{families: map[string]*family{}})
	if !found {
		registry.MustRegister(b.(*board)) // cannot fail for a collector that describes nothing
	}
	s, err := b.(*board).use(d)
	if err != nil {
		return 0, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.handles == nil {
		o.handles = map[int]*series{}
	}
	o.last++
	o.handles[o.last] = s
	return o.last, nil
}

// apply returns a value as text, since JSON has no NaN.
func (o *owner) apply(u *update) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := o.handles[u.Handle]
	if s == nil {
		return "", fmt.Errorf("no metric has the handle %d", u.Handle)
	}
	value, _ := strconv.ParseFloat(u.Value, 64) // some actions have none
	counter, isCounter := s.Metric.(prometheus.Counter)
	gauge, isGauge := s.Metric.(prometheus.Gauge)
	histogram, isHistogram := s.Metric.(prometheus.Histogram)
	switch {
	case u.Action == "increment" && (isGauge || (isCounter && value >= 0)):
		counter.Add(value)
	case u.Action == "set" && isGauge:
		gauge.Set(value)
	case u.Action == "observe" && isHistogram:
		histogram.Observe(value)
	case u.Action == "value":
		var m dto.Metric
		err := s.Write(&m)
		return fmt.Sprint(m.GetCounter().GetValue() + m.GetGauge().GetValue()), err
	case u.Action == "drop":
		s.drop()
		delete(o.handles, u.Handle)
	default:
		return "", fmt.Errorf("metric '%s' cannot %s %v", s.name, u.Action, value)
	}
	return "", nil
}

func (o *owner) dropAll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.handles {
		s.drop()
	}
	clear(o.handles)
}
