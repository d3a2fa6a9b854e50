package observe

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/neso/neso/protocol"
)

// Tracing samples requests, and sends their traces to a file or to OpenTelemetry.
type Tracing struct {
	options TraceOptions
	active  atomic.Bool // some model's level is not OFF
	ids     atomic.Uint64
	file    *traceFile // just one of these two is set
	otel    *exporter

	mu      sync.Mutex
	initial map[string]int64  // what clearing a global setting restores
	scopes  map[string]*scope // of the models with settings of their own, and of all others under ""
}

// A scope holds settings by name. A model's has only those in which it differs from the global one.
type scope struct {
	settings map[string]int64
	seen     int64 // requests, towards the rate
	open     int   // traces that its count paid for and that have not ended
}

func newTracing(options TraceOptions, log *slog.Logger) (t *Tracing, err error) {
	t = &Tracing{options: options, initial: traceDefaults, scopes: map[string]*scope{"": {settings: traceDefaults}}}
	if err := t.update("", options.settings); err != nil {
		return nil, fmt.Errorf("--trace-config: %w", err)
	}
	t.initial = maps.Clone(t.scopes[""].settings)
	if options.openTelemetry {
		t.otel, err = newExporter(options, log)
	} else {
		t.file, err = newTraceFile(options.file, log)
	}
	return t, err
}

func (t *Tracing) close() {
	if t.otel != nil {
		t.otel.close()
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.file.close()
}

// Settings changes a model's settings or, for the empty name, the global ones, and returns them all.
// A setting with no values is cleared. After an error, nothing has changed.
func (t *Tracing) Settings(model string, changes map[string][]string) (map[string][]string, error) {
	if _, ok := changes["trace_file"]; ok {
		return nil, protocol.Unsupported.Errorf("trace file location can not be updated through network protocol")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.update(model, changes); err != nil {
		return nil, err
	}
	settings := map[string][]string{"trace_mode": {"triton"}, "trace_file": {t.options.file}}
	for key := range traceDefaults {
		settings[key] = formatSetting(key, t.get(model, key))
	}
	if t.otel != nil {
		settings["trace_mode"], settings["url"] = []string{"opentelemetry"}, []string{t.otel.url}
		for key, value := range t.options.batching {
			settings[key] = []string{strconv.Itoa(value)}
		}
		delete(settings, "trace_file")
		delete(settings, frequencyKey)
	}
	return settings, nil
}

func (t *Tracing) update(model string, changes map[string][]string) (err error) {
	if t.scopes[model] == nil {
		t.scopes[model] = &scope{}
	}
	s := t.scopes[model]
	before := s.settings
	defer func() {
		if err != nil {
			s.settings = before
		}
		if len(s.settings) == 0 {
			delete(t.scopes, model)
		}
	}()
	s.settings = map[string]int64{}
	maps.Copy(s.settings, before)
	for key := range traceDefaults {
		switch values, changed := changes[key]; {
		case len(values) > 0:
			if s.settings[key], err = parseSetting(key, values); err != nil {
				return err
			}
		case changed && model == "":
			s.settings[key] = t.initial[key]
		case changed:
			delete(s.settings, key)
		}
	}
	active := false
	for name := range t.scopes {
		active = active || t.get(name, levelKey) != 0
	}
	if active && !t.options.openTelemetry && t.options.file == "" {
		return invalid("Attempting to set invalid trace setting :trace file name is not given; start the server with --trace-config triton,file=FILE")
	}
	t.active.Store(active)
	return nil
}

// holder returns the scope that decides one of a model's settings.
func (t *Tracing) holder(model, key string) *scope {
	if s := t.scopes[model]; s != nil {
		if _, ok := s.settings[key]; ok {
			return s
		}
	}
	return t.scopes[""]
}

func (t *Tracing) get(model, key string) int64 { return t.holder(model, key).settings[key] }

// sample starts a trace for every rate-th request until the count runs out, and
// for each whose caller is sampling it with OpenTelemetry. Otherwise the span is nil.
func (t *Tracing) sample(ctx context.Context, caller *Caller, subject *Subject, req *protocol.Request) (context.Context, *span) {
	root := t.decide(subject.Config.Name, t.otel != nil && caller.spanContext().IsSampled())
	if root == nil {
		return ctx, nil
	}
	s := &span{recording: root, id: t.ids.Add(1), subject: subject}
	if t.otel != nil {
		ctx = t.otel.begin(t.otel.receive(ctx, caller, root), s, req)
	}
	return ctx, s
}

func (t *Tracing) decide(model string, forced bool) *recording {
	t.mu.Lock()
	defer t.mu.Unlock()
	level := t.get(model, levelKey)
	if level == 0 {
		return nil
	}
	if t.otel != nil {
		level &^= tensors
	}
	if forced {
		return &recording{level: level}
	}
	pace, budget := t.holder(model, rateKey), t.holder(model, countKey)
	pace.seen++
	rate, count := pace.settings[rateKey], budget.settings[countKey]
	if rate == 0 || pace.seen%rate != 0 || count == 0 {
		return nil
	}
	r := &recording{level: level, frequency: t.get(model, frequencyKey)}
	if count > 0 {
		budget.settings[countKey]--
		budget.open++
		r.budget = budget
	}
	return r
}

// follow adds a call that a traced request makes of another model to its trace.
func (t *Tracing) follow(ctx context.Context, parent *span, subject *Subject, req *protocol.Request) (context.Context, *span) {
	s := &span{recording: parent.recording, id: t.ids.Add(1), parent: parent.id, subject: subject}
	if t.otel != nil {
		ctx = t.otel.begin(ctx, s, req)
	}
	return ctx, s
}

func (t *Tracing) end(s *span, sample *Sample) {
	if t.otel != nil {
		t.otel.end(s, sample)
		return
	}
	s.describe(sample)
	if s.parent != 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	last := false
	if budget := s.budget; budget != nil {
		budget.open--
		last = budget.open == 0 && budget.settings[countKey] == 0
	}
	t.file.add(s.recording, last)
}
