package analyzer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
)

// A verdict is how one level went.
type verdict struct{ stable, withinLimit bool }

func (v verdict) passed() bool { return v.stable && v.withinLimit }

// search measures the levels that the flags ask for.
func (t *test) search(ctx context.Context) error {
	levels := t.levels()
	try := func(level float64) (verdict, error) {
		if ctx.Err() != nil {
			return verdict{}, ctx.Err()
		}
		return t.level(ctx, level)
	}
	switch {
	case t.gaps != nil:
		levels.start = float64(len(t.gaps)) / totalSeconds(t.gaps)
		levels.end = levels.start
	case t.binarySearch:
		return bisect(levels, !t.paced(), try)
	case levels.end == 0 && !t.paced():
		levels.end = float64(t.highestConcurrency())
	}
	return sweep(levels, try)
}

// highestConcurrency is where a range without an end stops, if the latency limit has not stopped it.
func (o *Options) highestConcurrency() int {
	switch {
	case o.concurrency.end != 0:
		return int(max(o.concurrency.start, o.concurrency.end))
	case o.async:
		return maxInFlight
	case o.given("max-threads"):
		return o.maxThreads
	}
	return 16
}

var errUnstable = exitError{errors.New("Failed to obtain stable measurement."), exitUnstable}

// sweep rises by steps until a level does not pass.
func sweep(levels span, try func(float64) (verdict, error)) error {
	for n := 0.0; n == 0 || levels.end == 0 || levels.start+n*levels.step <= levels.end*(1+1e-12); n++ {
		v, err := try(levels.start + n*levels.step)
		if err == nil && n == 0 && !v.stable {
			return errUnstable
		}
		if err != nil || !v.passed() {
			return err
		}
	}
	return nil
}

// bisect finds, to within a step, the highest level that passes.
func bisect(levels span, whole bool, try func(float64) (verdict, error)) error {
	low, high := levels.start, levels.end
	if v, err := try(low); err != nil || !v.passed() || high == low {
		return err
	}
	if v, err := try(high); err != nil || v.passed() {
		return err
	}
	for high-low > levels.step {
		middle := (low + high) / 2
		if whole {
			middle = math.Floor(middle)
		}
		v, err := try(middle)
		if err != nil {
			return err
		}
		if v.passed() {
			low = middle
		} else {
			high = middle
		}
	}
	return nil
}

// level measures one level of load, and keeps and prints its result if it passes.
func (t *test) level(ctx context.Context, level float64) (verdict, error) {
	t.printHeading(level)
	windows, stable, err := t.measure(ctx, level)
	if len(windows) == 0 {
		return verdict{}, cmp.Or(err, ctx.Err())
	}
	r := t.pool(level, windows)
	v := verdict{stable, t.limitMillis == 0 || t.judged(r.Window) < t.limit()}
	switch {
	case err != nil:
		t.printFailures(t.stderr, r)
		return v, err
	case ctx.Err() != nil && r.Latency.Count() == 0:
		return v, ctx.Err()
	case ctx.Err() != nil: // what there is gets reported, stable or not
	case hasEmpty(windows):
		t.printFailures(t.stderr, r)
		return v, exitError{errors.New("No valid requests recorded within time interval. Please use a larger time window."), exitEmpty}
	case !v.withinLimit:
		fmt.Fprintf(t.stderr, "Measured latency went over the set limit of %d msec. \n", t.limitMillis)
		return v, nil
	case !stable:
		fmt.Fprintf(t.stderr, "Failed to obtain stable measurement within %d measurement windows for %s. Please try to increase the %s.\n",
			t.maxTrials, strings.ToLower(t.levelTitle())+" "+sig(level), pick(t.countWindows, "--measurement-request-count", "--measurement-interval"))
		if t.paced() {
			t.printDelay(t.stderr, r)
		}
		return v, nil
	}
	t.results = append(t.results, r)
	t.printResult(r)
	return v, ctx.Err()
}
