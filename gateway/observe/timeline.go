package observe

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"
)

// maxTimeline is about the largest JSON trace that Perfetto opens in a browser.
const maxTimeline = 512 << 20

// A timeline writes every request in Chrome's trace-event format, which Perfetto reads
// even without its closing bracket. Each model version is a process, and each kind of slice a track.
type timeline struct {
	out            *spool
	processes, ids atomic.Uint64
	full           atomic.Bool
}

type event struct {
	Phase    string  `json:"ph"`
	Name     string  `json:"name"`
	Category string  `json:"cat,omitempty"`
	Process  int     `json:"pid"`
	Time     float64 `json:"ts"` // microseconds
	ID       object  `json:"id2,omitempty"`
	Args     object  `json:"args,omitempty"`
	// Events with one Flow are joined by an arrow.
	Flow    uint64 `json:"bind_id,omitempty"`
	FlowOut bool   `json:"flow_out,omitempty"`
	FlowIn  bool   `json:"flow_in,omitempty"`
}

func openTimeline(path string, log *slog.Logger) (*timeline, error) {
	if path == "" {
		return nil, nil
	}
	out, err := createArray(path, log)
	if err != nil {
		return nil, fmt.Errorf("create the timeline: %w", err)
	}
	return &timeline{out: out}, nil
}

// addModel returns the number of a new process.
func (t *timeline) addModel(subject Subject) int {
	process := int(t.processes.Add(1))
	t.write([]event{{Phase: "M", Name: "process_name", Process: process, Args: object{"name": subject.Config.Name + " v" + subject.Version}}})
	return process
}

func (t *timeline) add(process int, s *Sample, pending int) {
	if t.full.Load() {
		return
	}
	at := func(moment time.Time) float64 { return float64(moment.Sub(epoch)) / 1e3 }
	events := []event{{Phase: "C", Name: "waiting", Process: process, Time: at(s.End), Args: object{"requests": pending}}}
	// The slices are asynchronous ones, the only kind that may overlap, as requests and a decoupled model's batches do.
	slice := func(category, name string, from, to time.Time, args object) (begin int) {
		e := event{Phase: "b", Name: name, Category: category, Process: process, Time: at(from), ID: object{"local": fmt.Sprintf("%#x", t.ids.Add(1))}}
		end := e
		e.Args, end.Phase, end.Time = args, "e", at(to)
		events = append(events, e, end)
		return len(events) - 2
	}
	args := object{"id": clip(s.Request.ID), "rows": s.Rows, "batch": s.Batch}
	if s.Err != nil {
		args["error"] = clip(s.Err.Error())
	}
	if s.Cache != NotCached {
		args["cache"] = cacheResults[s.Cache]
	}
	slice("request", "request", s.Start, s.End, args)
	start := s.computeStart()
	if s.Instance != "" {
		slice("queue", "queue", s.Start, start, args)
	}
	if s.Instance != "" && s.BatchRows > 0 {
		c := s.Compute
		args := object{"batch": s.Batch, "rows": s.BatchRows, "input_ms": milliseconds(c.Input), "infer_ms": milliseconds(c.Infer), "output_ms": milliseconds(c.Output)}
		formed := slice("batching", "batching", s.Start, start, args)
		ran := slice("compute", s.Instance+" on "+s.Device, start, start.Add(c.total()), args)
		flow := t.ids.Add(1)
		events[formed].Flow, events[formed].FlowOut = flow, true
		events[ran].Flow, events[ran].FlowIn = flow, true
	}
	t.write(events)
}

func (t *timeline) write(events []event) {
	text, _ := json.Marshal(events) // they hold nothing that JSON cannot
	if t.out.write(bytes.Trim(text, "[]")) > maxTimeline && !t.full.Swap(true) {
		t.out.log.Warn("the timeline is full, and takes no more requests", "bytes", maxTimeline)
		t.out.close()
	}
}
