package analyzer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/neso/neso/perf/load"
)

// stableWindows is how many windows in a row must agree, and are pooled in a result.
const stableWindows = 3

// Requests in flight at the end of a level get grace to finish, or after a failure, a stall or Ctrl-C, only a moment.
const (
	grace  = 30 * time.Second
	moment = time.Second
)

// A window is a load.Window and what else was counted during it.
type window struct {
	*load.Window
	sums
	before, after snapshot
	gpus          gpuReadings
}

// A result pools the last windows of a level.
type result struct {
	window
	level    float64
	inFlight int
	server   *serverStats // nil without statistics
}

func (t *test) pool(level float64, windows []window) *result {
	r := &result{level: level, inFlight: t.inFlight(level)}
	var loads []*load.Window
	r.gpus = gpuReadings{}
	for _, w := range windows {
		loads = append(loads, w.Window)
		r.sums.add(w.sums)
		r.gpus.merge(w.gpus)
	}
	if r.Window = load.Merge(loads...); t.hasStats {
		r.server = between(t.model, windows[0].before, windows[len(windows)-1].after)
	}
	return r
}

func (t *test) inFlight(level float64) int {
	switch {
	case !t.paced():
		return int(level)
	case t.model.Sequences && t.async:
		return t.openSequences
	case t.model.Sequences:
		return min(t.openSequences, t.maxThreads)
	case t.async:
		return asyncInFlight
	}
	return t.maxThreads
}

func (t *test) plan(level float64, requests int) load.Plan {
	plan := load.Plan{InFlight: t.inFlight(level), Requests: requests, Classify: classify}
	switch {
	case t.gaps != nil:
		plan.Pacer = load.Intervals(t.gaps)
	case t.paced() && t.distribution == "poisson":
		plan.Pacer = load.Poisson(level, 1)
	case t.paced():
		plan.Pacer = load.Constant(level)
	}
	return plan
}

// measure runs a level until it is stable or has had its trials, and returns its last windows.
func (t *test) measure(ctx context.Context, level float64) (windows []window, stable bool, err error) {
	if t.model.Sequences && t.endID-t.firstID < uint64(t.inFlight(level)) {
		return nil, false, fmt.Errorf("--sequence-id-range has fewer IDs than the %d sequences that are open at once", t.inFlight(level))
	}
	if t.warmup > 0 {
		if _, _, err = t.drive(ctx, t.plan(level, t.warmup), nil); err != nil || ctx.Err() != nil {
			return nil, false, err
		}
	}
	if t.export != nil {
		t.export.begin(t.paced(), level)
		defer t.export.end()
	}
	return t.drive(ctx, t.plan(level, t.requests), t.export)
}

func (t *test) drive(ctx context.Context, plan load.Plan, export *exporter) (windows []window, stable bool, err error) {
	lasting := context.WithoutCancel(ctx) // Ctrl-C lets what is in flight finish
	edge, err := t.snapshot(lasting)
	if err != nil {
		return nil, false, err
	}
	t.gpus.cut()
	sender, start := t.newSender(plan.InFlight, export), time.Now()
	run := load.Start(lasting, plan, sender.request)
	early := false
	for trial, over := 1, false; !over; trial++ {
		early = t.await(ctx, run, plan, trial, start)
		w := window{Window: run.Cut(), sums: sender.cut(), before: edge, gpus: t.gpus.cut()}
		t.note(w.Window)
		export.mark(w.Window)
		if start = w.End; w.Failed() > w.Latency.Count() {
			err = fmt.Errorf("%w (%d of the last %d): %w", load.ErrFailing, w.Failed(), w.Failed()+w.Latency.Count(), w.Failures[0].First)
		}
		if next, statsErr := t.snapshot(lasting); statsErr == nil {
			edge = next
		} else {
			err = cmp.Or(err, statsErr)
		}
		w.after = edge
		windows = append(windows[max(0, len(windows)+1-stableWindows):], w)
		t.printPass(trial, w)
		stable = plan.Requests > 0 || t.stable(windows, true)
		over = stable || early || err != nil || trial == t.maxTrials || t.overLimit(windows)
	}
	if !stable && t.async && err == nil && ctx.Err() == nil && t.stable(windows, false) {
		fmt.Fprintln(t.stderr, "Warning: Request latency is not stabilizing. Please try lowering the request rate.")
		stable = true
	}
	healthy := err == nil && !hasEmpty(windows) && (!early || plan.Requests > 0)
	return windows, stable, cmp.Or(t.stop(ctx, run, sender, pick(healthy, grace, 0)), err)
}

// note counts a window's failures, even if the window is later dropped.
func (t *test) note(w *load.Window) {
	if t.failed += w.Failed(); t.cause == nil && w.Failed() > 0 {
		t.cause = w.Failures[0].First
	}
}

// stop ends a run, and then its sequences, within patience and a moment more. Ctrl-C ends the patience.
func (t *test) stop(ctx context.Context, run *load.Run, sender *sender, patience time.Duration) error {
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	last, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	context.AfterFunc(patient, func() { time.AfterFunc(moment, abort) })
	err := run.Stop(last)
	t.note(run.Cut())
	sender.close(last)
	return err
}

// await returns at the end of a window, or early if the run or the test is ending.
func (t *test) await(ctx context.Context, run *load.Run, plan load.Plan, trial int, start time.Time) (early bool) {
	var end, poll <-chan time.Time
	switch {
	case plan.Requests > 0:
	case t.countWindows:
		poll = time.Tick(time.Second)
	default:
		end = time.After(time.Until(start.Add(time.Duration(t.windowMillis) * 1200 * time.Microsecond)))
	}
	progress := newProgress(t.stderr)
	defer progress.clear()
	for {
		select {
		case <-ctx.Done():
			return true
		case <-run.Halted():
			return true
		case <-end:
			return false
		case <-poll:
			if run.Count() >= t.windowCount {
				return false
			}
		case <-progress.tick:
			progress.show(t.describeProgress(plan, trial, run.Count(), time.Since(start)))
		}
	}
}

// judged returns the latency that stability and the limit go by.
func (o *Options) judged(w *load.Window) time.Duration {
	if o.percentile > 0 {
		return w.Latency.Percentile(float64(o.percentile))
	}
	return w.Latency.Mean()
}

func hasEmpty(windows []window) bool {
	return slices.ContainsFunc(windows, func(w window) bool { return w.Latency.Count() == 0 })
}

// stable reports whether the windows agree in throughput, and if asked, in latency.
func (o *Options) stable(windows []window, latency bool) bool {
	agree := func(value func(window) float64) bool {
		low, high := value(windows[0]), 0.0
		for _, w := range windows {
			low, high = min(low, value(w)), max(high, value(w))
		}
		return high <= low*(1+o.stability/100)
	}
	return len(windows) == stableWindows && !hasEmpty(windows) && agree(window.Rate) &&
		(!latency || agree(func(w window) float64 { return float64(o.judged(w.Window)) }))
}

func (o *Options) overLimit(windows []window) bool {
	return o.limitMillis > 0 && len(windows) == stableWindows &&
		slices.ContainsFunc(windows, func(w window) bool { return o.judged(w.Window) >= o.limit() })
}
